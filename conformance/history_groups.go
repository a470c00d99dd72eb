package conformance

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/oneq-go/queue"
)

// keysPerGroup bounds a group's backlog, and with it the number of orders that the check has to try.
const keysPerGroup = 3

var groupHistoryRules = []rule{{
	name:      "history/keys_and_groups_are_linearizable",
	statement: "What concurrent clients see of a group and its keys fits one order of their calls, with one holder of a key, and one message out at a time, in order.",
	needs:     canKeys | canGroups,
	run: func(t *ruleRun) {
		const clients, rounds = 6, 20
		h := &groupHistory{start: time.Now(), ops: map[string][]porcupine.Operation{}}
		q, seed := t.queue(), t.seeds(1)[0]
		queues := []*fixture{q, q.via(t.peer()), q.via(t.peer())}
		t.concurrently(clients, func(i int) {
			rng, own := rand.New(rand.NewPCG(seed, uint64(i))), queues[i%len(queues)]
			for range rounds {
				h.send(i, own, rng)
				for _, m := range h.read(i, own) {
					h.send(i, own, rng)
					h.settle(i, own, m, []eventKind{wasDeleted, wasArchived, wasReleased}[rng.IntN(3)])
				}
			}
		})
		t.eventually("every group to be delivered to its end", func() bool {
			for _, m := range h.read(0, q) {
				h.settle(0, q, m, wasDeleted)
			}
			return q.metrics().Length == 0
		})
		for group, ops := range h.ops {
			switch porcupine.CheckOperationsTimeout(groupModel, ops, t.limit()) {
			case porcupine.Illegal:
				t.fatalf("no order of these calls on the group %q keeps the contract:%s", group, describeGroupHistory(ops))
			case porcupine.Unknown:
				t.timeout("the history of the group %q could not be checked in time", group)
			}
		}
	},
}}

const (
	wasStored    eventKind = "Send"
	wasDuplicate eventKind = "duplicate Send"
)

// groupMember is a queued message, or the holder that a duplicate named.
type groupMember struct {
	id  int64
	key string
}

type groupEvent struct {
	kind eventKind
	groupMember
}

type groupState struct {
	// members are the group's messages in order, and then zeros.
	members [keysPerGroup]groupMember
	// out says that the first member is leased.
	out bool
}

// groupModel is the contract for one group whose messages all have keys. It does not check empty Reads.
var groupModel = porcupine.Model{
	Init: func() any { return groupState{} },
	Step: func(state, input, _ any) (bool, any) { return state.(groupState).after(input.(groupEvent)) },
}

func (g groupState) after(e groupEvent) (bool, groupState) {
	isHead := g.members[0] == e.groupMember
	switch e.kind {
	case wasStored:
		if slices.ContainsFunc(g.members[:], func(m groupMember) bool { return m.key == e.key }) {
			return false, g
		}
		g.members[slices.Index(g.members[:], groupMember{})] = e.groupMember
		return true, g
	case wasDuplicate:
		return slices.Contains(g.members[:], e.groupMember), g
	case wasRead:
		return isHead && !g.out, groupState{g.members, true}
	case wasReleased:
		return isHead && g.out, groupState{g.members, false}
	}
	var next groupState
	copy(next.members[:], g.members[1:])
	return isHead && g.out, next
}

// groupHistory records the calls on each group.
type groupHistory struct {
	start time.Time

	mu  sync.Mutex
	ops map[string][]porcupine.Operation
}

func (h *groupHistory) record(client int, group string, began time.Time, e groupEvent) {
	op := porcupine.Operation{ClientId: client, Input: e, Call: int64(began.Sub(h.start)), Return: int64(time.Since(h.start))}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops[group] = append(h.ops[group], op)
}

func (h *groupHistory) send(client int, q *fixture, rng *rand.Rand) {
	group := fmt.Sprint("g", rng.IntN(3))
	key, kind, began := fmt.Sprint(group, "-k", rng.IntN(keysPerGroup)), wasStored, time.Now()
	sent := q.sendKeyed(queue.Outgoing{Key: key, Group: group})[0]
	if sent.Duplicate {
		kind = wasDuplicate
	}
	h.record(client, group, began, groupEvent{kind, groupMember{sent.ID, key}})
}

func (h *groupHistory) read(client int, q *fixture) []queue.Message {
	began := time.Now()
	msgs := q.read(2, forever)
	for _, m := range msgs {
		h.record(client, m.Group, began, groupEvent{wasRead, groupMember{m.ID, m.Key}})
	}
	return msgs
}

func (h *groupHistory) settle(client int, q *fixture, m queue.Message, how eventKind) {
	began := time.Now()
	map[eventKind]func(...queue.Message){wasDeleted: q.remove, wasArchived: q.archive, wasReleased: q.release}[how](m)
	h.record(client, m.Group, began, groupEvent{how, groupMember{m.ID, m.Key}})
}

func describeGroupHistory(ops []porcupine.Operation) string {
	slices.SortFunc(ops, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	var b strings.Builder
	for _, op := range ops {
		e := op.Input.(groupEvent)
		fmt.Fprintf(&b, "\n\t%v to %v, client %d: %s of message %d with the key %s", time.Duration(op.Call), time.Duration(op.Return), op.ClientId, e.kind, e.id, e.key)
	}
	return b.String()
}
