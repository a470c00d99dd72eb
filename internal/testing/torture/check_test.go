package main

import (
	"testing"
	"time"
)

const second = int64(time.Second / time.Microsecond)

// A script writes the ledger of one batch by hand. All messages but the first are
// sent, read and deleted correctly.
type script struct {
	*ledger
	messages []observation
}

func newScript(sent outcome) script {
	w := workload{}
	for len(w.batch(0).messages) < 2 {
		w.Seed++
	}
	s := script{ledger: newLedger(w)}
	var ids []int64
	for i, out := range w.batch(s.nextBatch()).messages {
		ids = append(ids, int64(i+1))
		s.messages = append(s.messages, observation{Key: keyOf(0, i), ID: ids[i], Digest: digest(out.Body, out.Headers, out.Priority)})
	}
	s.record(event{Call: callSend, Outcome: sent, IDs: ids})
	for _, m := range s.messages[1:] {
		s.settle(s.read(m, 1, 0), callDelete, succeeded)
	}
	return s
}

func (s script) read(m observation, count int, at int64) observation {
	m.Count, m.VisibleAt = count, at+second
	s.record(event{Call: callRead, Outcome: succeeded, Queue: directQueue, Lease: second, Start: at, End: at, Messages: []observation{m}})
	return m
}

func (s script) settle(m observation, how call, o outcome) {
	s.record(event{Call: how, Outcome: o, Queue: directQueue, Start: m.VisibleAt - second/2, End: m.VisibleAt - second/2, Messages: []observation{m}})
}

func (s script) consume(m observation, count int, at int64) {
	s.settle(s.read(m, count, at), callDelete, succeeded)
}

func (s script) hold(m observation, start, end int64) {
	s.record(event{Call: callHold, Outcome: rolledBack, Queue: directQueue, Start: start, End: end, Messages: []observation{m}})
}

// settledAgain is a message that is deleted, and whose receipt is then used again.
func settledAgain(stale bool) func(script, observation) {
	return func(s script, m observation) {
		m = s.read(m, 1, 0)
		s.settle(m, callDelete, succeeded)
		m.Stale = stale
		s.settle(m, callDelete, succeeded)
	}
}

// released is a message whose release, half way through its lease, has an unknown outcome.
func released(readAgainAt int64) func(script, observation) {
	return func(s script, m observation) {
		s.settle(s.read(m, 1, 0), callRelease, unknown)
		s.consume(m, 2, readAgainAt)
	}
}

// overtaken is a second delivery whose Read looked at the clock during the first
// lease and returned after it, with another Read undone at some time.
func overtaken(undoneAt int64) func(script, observation) {
	return func(s script, m observation) {
		s.read(m, 1, 0)
		m.Count, m.VisibleAt = 2, second/2+second
		s.record(event{Call: callUndo, Outcome: begun, Queue: directQueue, Start: undoneAt, Messages: []observation{m}})
		s.record(event{Call: callRead, Outcome: succeeded, Queue: directQueue, Lease: second, Start: second / 2, End: second + second/4, Messages: []observation{m}})
		s.settle(m, callDelete, succeeded)
	}
}

func TestLedgerNamesEachBrokenPromise(t *testing.T) {
	t.Parallel()
	once := func(s script, m observation) { s.consume(m, 1, 0) }
	for _, c := range []struct {
		name string
		sent outcome
		life func(script, observation)
		want promise
	}{
		{"delivered and deleted", succeeded, once, ""},
		{"stored though the send failed", unknown, once, ""},
		{"worker died while deleting", succeeded, func(s script, m observation) { s.settle(s.read(m, 1, 0), callDelete, begun) }, ""},
		{"lease lapsed", succeeded, func(s script, m observation) { s.read(m, 1, 0); s.consume(m, 2, second) }, ""},
		{"reports out of order", succeeded, func(s script, m observation) { s.consume(m, 2, second); s.read(m, 1, 0) }, ""},
		{"released", succeeded, released(second / 2), ""},
		{"slow Read behind an undone one", succeeded, overtaken(second + 1), ""},
		{"delivered after a rollback", succeeded, func(s script, m observation) { s.hold(m, 0, second); s.consume(m, 1, second) }, ""},
		{"stale after its delete", succeeded, settledAgain(true), ""},
		{"archived", succeeded, func(s script, m observation) {
			s.settle(s.read(m, 1, 0), callArchive, succeeded)
			s.found(directQueue, m, true)
		}, ""},

		{"never delivered", succeeded, func(script, observation) {}, noLoss},
		{"gone while leased", succeeded, func(s script, m observation) { s.read(m, 1, 0) }, noLoss},
		{"stuck", succeeded, func(s script, m observation) { s.found(directQueue, m, false) }, noLoss},
		{"torn batch", unknown, func(script, observation) {}, wholeBatch},
		{"stored though refused", refused, once, notStored},
		{"stored though rolled back", rolledBack, once, noTrace},
		{"delivered while held", succeeded, func(s script, m observation) { s.hold(m, 0, 3*second); s.consume(m, 1, 2*second) }, heldAlone},
		{"delivered again before its release", succeeded, released(second / 4), oneLease},
		{"deleted twice", succeeded, settledAgain(false), settledOnce},
		{"changed", succeeded, func(s script, m observation) { m.Digest++; once(s, m) }, unchanged},
		{"in another queue too", succeeded, func(s script, m observation) { once(s, m); s.found("red", m, false) }, onlyItsOwn},
		{"under another ID", succeeded, func(s script, m observation) { m.ID = 1000; once(s, m) }, storedOnce},
		{"ID used twice", unknown, func(s script, m observation) { m.ID++; once(s, m) }, storedOnce},
		{"leases overlap", succeeded, func(s script, m observation) { s.read(m, 1, 0); s.consume(m, 2, second-2*rounding) }, oneLease},
		{"undone during a lease", succeeded, overtaken(second - 2*rounding), oneLease},
		{"undone too late to explain an overlap", succeeded, overtaken(2 * second), oneLease},
		{"lease cut short", succeeded, func(s script, m observation) {
			m.Count, m.VisibleAt = 1, second/2
			s.record(event{Call: callRead, Outcome: succeeded, Queue: directQueue, Lease: second, Messages: []observation{m}})
			s.settle(m, callDelete, succeeded)
		}, oneLease},
		{"stale during its lease", succeeded, func(s script, m observation) {
			first := s.read(m, 1, 0)
			first.Stale = true
			s.settle(first, callDelete, succeeded)
			s.consume(m, 2, second)
		}, oneLease},
		{"read count forgotten", succeeded, func(s script, m observation) { s.read(m, 1, 0); s.consume(m, 1, second) }, countRises},
		{"delivered after its delete", succeeded, func(s script, m observation) { once(s, m); s.consume(m, 2, second) }, staysGone},
		{"queued after its delete", succeeded, func(s script, m observation) { once(s, m); s.found(directQueue, m, false) }, staysGone},
		{"deleted into the archive", succeeded, func(s script, m observation) { once(s, m); s.found(directQueue, m, true) }, trueArchive},
		{"half archived", succeeded, func(s script, m observation) { s.settle(s.read(m, 1, 0), callArchive, begun) }, trueArchive},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScript(c.sent)
			c.life(s, s.messages[0])
			wantOnly(t, s.check(true), c.want)
		})
	}
}
