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

	"github.com/oneq-go/queue/driver"
)

var historyRules = []rule{{
	name:      "history/concurrent_calls_are_linearizable",
	statement: "What concurrent clients see of each message fits one order of their calls, with one owner at a time, receipts that hold and an atomic archive.",
	run: func(t *ruleRun) {
		const clients, calls = 6, 50
		h := &history{q: t.queue(), start: time.Now(), ops: map[int64][]porcupine.Operation{}}
		sent := h.q.send(numbered("m", 24)...)
		drivers, seed := []driver.Driver{t.d, t.peerDriver()}, t.seeds(1)[0]
		t.concurrently(clients, func(i int) {
			rng := rand.New(rand.NewPCG(seed, uint64(i)))
			for range calls {
				h.randomCall(i, drivers[i%2], rng)
			}
		})
		for _, id := range sent {
			h.peek(0, id, seenInQueue)
			h.peek(0, id, seenInArchive)
			switch porcupine.CheckOperationsTimeout(messageModel, h.ops[id], t.limit()) {
			case porcupine.Illegal:
				t.fatalf("no order of these calls on message %d keeps the contract:%s", id, describeHistory(h.ops[id]))
			case porcupine.Unknown:
				t.timeout("the history of message %d could not be checked in time", id)
			}
		}
	},
}}

// eventKind is what a call did to a message, or where the call looked for it.
type eventKind string

const (
	wasRead       eventKind = "Read"
	wasDeleted    eventKind = "Delete"
	wasArchived   eventKind = "Archive"
	wasReleased   eventKind = "release"
	wasExtended   eventKind = "extend"
	seenInQueue   eventKind = "Peek of the queue"
	seenInArchive eventKind = "Peek of the archive"
)

// event is the effect of one call on one message.
type event struct {
	kind eventKind
	// delivery is the read count of the lease that was given or used.
	delivery int
	// ok says that the lease held, or that the message was seen.
	ok bool
}

type messageState struct {
	reads                  int
	hidden, gone, archived bool
}

// messageModel is the contract for one message. It does not check order or empty
// Reads, since concurrent readers may skip each other's messages.
var messageModel = porcupine.Model{
	Init: func() any { return messageState{} },
	Step: func(state, input, _ any) (bool, any) { return state.(messageState).after(input.(event)) },
}

func (f messageState) after(e event) (bool, messageState) {
	switch e.kind {
	case wasRead:
		return !f.gone && !f.hidden && e.delivery == f.reads+1, messageState{reads: e.delivery, hidden: true}
	case seenInQueue:
		return e.ok == !f.gone, f
	case seenInArchive:
		return e.ok == f.archived, f
	}
	holds := !f.gone && e.delivery == f.reads
	if holds {
		f.hidden = e.kind != wasReleased
		f.archived = e.kind == wasArchived
		f.gone = f.archived || e.kind == wasDeleted
	}
	return e.ok == holds, f
}

// history records the calls on each message. The clients share their leases on
// purpose, so that they race to settle the same message and sometimes use a stale
// lease.
type history struct {
	q     *fixture
	start time.Time

	mu     sync.Mutex
	ops    map[int64][]porcupine.Operation
	leases []driver.Lease
}

func (h *history) now() int64 { return int64(time.Since(h.start)) }

func (h *history) record(client int, id, began int64, e event) {
	op := porcupine.Operation{ClientId: client, Input: e, Call: began, Return: h.now()}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops[id] = append(h.ops[id], op)
}

func (h *history) recentLease(rng *rand.Rand) (driver.Lease, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.leases) == 0 {
		return driver.Lease{}, false
	}
	return h.leases[len(h.leases)-1-rng.IntN(min(len(h.leases), 6))], true
}

var historyEventKinds = []eventKind{
	wasRead, wasRead, wasRead, wasRead, wasReleased, wasReleased, wasReleased, wasReleased, wasReleased,
	wasExtended, wasDeleted, wasArchived, seenInQueue, seenInArchive,
}

func (h *history) randomCall(client int, d driver.Driver, rng *rand.Rand) {
	t, v := h.q.t, historyEventKinds[rng.IntN(len(historyEventKinds))]
	lease, found := h.recentLease(rng)
	if !found {
		v = wasRead
	}
	req, began := driver.SettleRequest{Queue: h.q.Name(), Leases: []driver.Lease{lease}}, h.now()
	var res driver.SettleResult
	var err error
	switch v {
	case wasRead:
		h.read(client, d)
		return
	case seenInQueue, seenInArchive:
		h.peek(client, lease.ID, v)
		return
	case wasDeleted:
		res, err = d.Delete(t.ctx, req)
	case wasArchived:
		res, err = d.Archive(t.ctx, req)
	case wasReleased:
		res, err = d.SetVisibility(t.ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases})
	case wasExtended:
		res, err = d.SetVisibility(t.ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases, Visibility: forever})
	}
	t.ok(err, "a concurrent "+string(v))
	h.record(client, lease.ID, began, event{v, lease.ReadCount, res.Held[0]})
}

func (h *history) read(client int, d driver.Driver) {
	t, began := h.q.t, h.now()
	res, err := d.Read(t.ctx, driver.ReadRequest{Queue: h.q.Name(), Max: 1, Visibility: forever})
	t.ok(err, "a concurrent Read")
	for _, m := range res.Messages {
		h.record(client, m.ID, began, event{wasRead, m.ReadCount, true})
		h.mu.Lock()
		h.leases = append(h.leases, m.Lease)
		h.mu.Unlock()
	}
}

func (h *history) peek(client int, id int64, where eventKind) {
	began := h.now()
	h.record(client, id, began, event{kind: where, ok: h.q.has(id, where == seenInArchive)})
}

func describeHistory(ops []porcupine.Operation) string {
	slices.SortFunc(ops, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	var b strings.Builder
	for _, op := range ops {
		e := op.Input.(event)
		fmt.Fprintf(&b, "\n\t%v to %v, client %d: %s", time.Duration(op.Call), time.Duration(op.Return), op.ClientId, e.kind)
		if e.delivery > 0 {
			fmt.Fprintf(&b, " of delivery %d", e.delivery)
		}
		fmt.Fprintf(&b, ": %v", e.ok)
	}
	return b.String()
}
