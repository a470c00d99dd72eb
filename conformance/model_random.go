package conformance

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

// Keys and groups have the same few names, so that they meet often. The names differ only in
// what a careless comparison ignores.
var modelNames = []string{"a", "a ", "A", "ab", "\u00e1"}

// crowded is the length from which a queue gets more Deletes than Sends, which keeps its inspection cheap.
const crowded = 14

// mix is how often one sequence makes each choice. It differs between sequences, because a state
// that is rare under an even mix is common under a skewed one.
type mix struct {
	actions []action
	// names is how many of modelNames are in use. The other fields are percentages.
	names                                       int
	keys, groups, delays, priorities, reopening int
	// unseen is the percentage of steps that no inspection follows.
	unseen int
}

func (s *sequence) randomMix() mix {
	m := mix{names: oneOf(s, 1, 2, 2, 3, 5), delays: oneOf(s, 5, 15, 40), priorities: oneOf(s, 0, 30, 80), reopening: oneOf(s, 1, 2, 6)}
	m.unseen = oneOf(s, 10, 25, 60)
	actions := driverActions
	switch s.focus {
	case anyCalls:
		m.keys, m.groups = oneOf(s, 0, 20, 80), oneOf(s, 0, 0, 40)
	case keysAndGroups:
		m.keys, m.groups = oneOf(s, 15, 50, 80), oneOf(s, 60, 90)
	case operations:
		actions = slices.Concat(basicActions, operationActions)
	}
	for _, a := range actions {
		if a.needs.lacking(s.t.store, s.features) == "" {
			m.actions = append(m.actions, slices.Repeat([]action{a}, a.weight*oneOf(s, 1, 2, 2, 5))...)
		}
	}
	return m
}

func (s *sequence) chance(percent int) bool { return s.rng.IntN(100) < percent }

func oneOf[T any](s *sequence, choices ...T) T { return choices[s.rng.IntN(len(choices))] }

func (s *sequence) randomAction(q *modelQueue) action {
	switch {
	case len(q.queued) < 3 && s.chance(40):
		return sendAction
	case len(q.queued) > crowded && s.chance(40):
		return deleteAction
	}
	return oneOf(s, s.mix.actions...)
}

func (s *sequence) randomName() string { return oneOf(s, modelNames[:s.mix.names]...) }

// randomDuration returns a time that outlasts the run or, now and then, one that ends within the step.
func (s *sequence) randomDuration() time.Duration {
	if s.tx == nil && s.chance(15) {
		return s.brief(oneOf(s, tick, 4*tick))
	}
	return oneOf(s, forever, 2*forever, 3*forever)
}

func (s *sequence) randomNote() *driver.Note {
	if !s.features.Notes || s.chance(50) {
		return nil
	}
	return &driver.Note{Text: oneOf(s, "", fmt.Sprint("error ", s.stepNumber), fmt.Sprint("\u00e9chec ", s.stepNumber))}
}

func (s *sequence) randomNoWait() bool { return s.features.NoWait && s.tx == nil && s.chance(50) }

// randomMessages returns n messages. optional is the percentage of their keys that are Optional.
func (s *sequence) randomMessages(n, optional int) []driver.Outgoing {
	msgs := make([]driver.Outgoing, n)
	for i := range msgs {
		m, label := &msgs[i], fmt.Sprintf("%d.%d", s.stepNumber, 10*s.txCalls+i)
		m.Body, m.Headers = []byte(oneOf(s, "m"+label, `["`+label+`"]`, "\xff"+label)), map[string]string{}
		if s.chance(5) {
			m.Body = nil
		}
		if s.chance(30) {
			m.Headers["label"] = label
		}
		if s.chance(s.mix.priorities) {
			m.Priority = driver.Lowest + driver.Priority(s.rng.IntN(5))
		}
		if s.chance(s.mix.delays) {
			m.Delay = s.randomDuration()
		}
		if s.focus == operations {
			s.addRandomDeadline(m)
		}
		// As on a dead letter, the header of a key or group at times comes alone.
		if s.features.Keys && s.chance(s.mix.keys) {
			if m.Headers[driver.KeyHeader] = s.randomName(); s.chance(92) {
				m.Key = s.randomKey(m.Headers[driver.KeyHeader], optional, i == n-1)
			}
		}
		if s.features.Groups && s.chance(s.mix.groups) {
			if m.Headers[driver.GroupHeader] = s.randomName(); s.chance(92) {
				m.Group = m.Headers[driver.GroupHeader]
			}
		}
	}
	return msgs
}

// randomKey gives a brief window only to the last message of a call. A later message could find
// such a key held or free.
func (s *sequence) randomKey(name string, optional int, last bool) *driver.Key {
	key := &driver.Key{Name: name, Optional: s.chance(optional)}
	switch {
	case s.chance(60):
		key.Replace = true
	case last && s.tx == nil && s.chance(25):
		key.Window = s.brief(tick)
	case s.chance(15):
		key.Window = oneOf(s, forever, 2*forever)
	}
	return key
}

func hasKey(msgs []driver.Outgoing) bool {
	return slices.ContainsFunc(msgs, func(m driver.Outgoing) bool { return m.Key != nil })
}

func outgoingText(msgs ...driver.Outgoing) string {
	return strings.Join(each(msgs, func(m driver.Outgoing) string {
		text := fmt.Sprintf("{%q", m.Body)
		if m.Priority != driver.Normal {
			text += ", " + m.Priority.String()
		}
		if m.Delay > 0 {
			text += fmt.Sprint(", delay ", m.Delay)
		}
		if m.Key != nil {
			text += fmt.Sprintf(", key %q (window %v, Replace %v, Optional %v)", m.Key.Name, m.Key.Window, m.Key.Replace, m.Key.Optional)
		}
		if m.Group != "" {
			text += fmt.Sprintf(", group %q", m.Group)
		}
		if hasExpired(m) {
			text += ", expired"
		}
		return text + "}"
	}), " ")
}

// randomLeases returns leases of distinct IDs: current ones, earlier ones of any queue, and
// altered ones. Those that hold are of messages that eligible accepts.
func (s *sequence) randomLeases(q *modelQueue, eligible func(*modelMessage) bool) (picked []modelLease) {
	// After a transaction's first call, it is up to the driver whether a follower is a head yet.
	allowed := func(m *modelMessage) bool {
		return m.lease.ID != 0 && eligible(m) && (s.txCalls == 0 || !m.blocked)
	}
	candidates := where(q.queued, allowed)
	if running := where(candidates, func(m *modelMessage) bool { return m.reads > 0 }); len(running) > 0 && s.chance(50) {
		candidates = running
	}
	for range oneOf(s, 1, 1, 2, 3, 5) {
		var l modelLease
		switch {
		case len(candidates) > 0 && s.chance(80):
			m := slices.MaxFunc([]*modelMessage{oneOf(s, candidates...), oneOf(s, candidates...)}, func(a, b *modelMessage) int { return a.rarity() - b.rarity() })
			if l = (modelLease{m.lease, m.serial}); s.chance(8) {
				l.Lease = oneOf(s, driver.Lease{ID: l.ID, ReadCount: l.ReadCount + 1, Token: l.Token},
					driver.Lease{ID: l.ID, ReadCount: l.ReadCount, Token: ^l.Token}, driver.Lease{ID: -l.ID, ReadCount: l.ReadCount, Token: l.Token})
				l.serial = 0
			}
		case len(s.leases) > 0:
			l = oneOf(s, s.leases[max(0, len(s.leases)-oneOf(s, 8, 40)):]...)
		default:
			continue
		}
		if m := q.leased(l); (m == nil || allowed(m)) && !slices.ContainsFunc(picked, func(p modelLease) bool { return p.ID == l.ID }) {
			picked = append(picked, l)
		}
	}
	return picked
}

// rarity is higher for a message in a state that takes more steps to reach.
func (m *modelMessage) rarity() int {
	n := min(m.reads, 3)
	for _, has := range []bool{m.note != nil, m.retrying(), m.blocked, m.Key != nil} {
		if has {
			n++
		}
	}
	return n
}

func where[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(v T) bool { return !keep(v) })
}
