package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A promise is a sentence of the contract that the ledger can test.
type promise string

const (
	noLoss      promise = "every acknowledged message is delivered until it is settled"
	unchanged   promise = "a message comes back unchanged"
	onlyItsOwn  promise = "a queue gets only what was sent to it or selected for it"
	storedOnce  promise = "a message is stored once, under an ID of its own"
	wholeBatch  promise = "a batch is stored whole or not at all"
	notStored   promise = "ErrNotStored means that nothing was stored"
	noTrace     promise = "a send that is rolled back stores nothing"
	heldAlone   promise = "a message that an open transaction holds goes to no other reader"
	settledOnce promise = "a receipt removes its message once"
	oneLease    promise = "no two leases of a message are live at once"
	countRises  promise = "each delivery raises the read count"
	staysGone   promise = "an acknowledged delete or archive is never undone"
	trueArchive promise = "the archive holds what was archived, and nothing else"
)

// rounding is the slack for a store that keeps its times in milliseconds.
const rounding = int64(time.Millisecond / time.Microsecond)

// check returns the broken promises. complete says that the queues were drained and
// audited. If it is false, a message that was never seen does not count as lost.
func (l *ledger) check(complete bool) violations {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.newChecker(complete)
	for number := range l.batches {
		c.checkBatch(number)
	}
	return c.finish()
}

func (l *ledger) newChecker(complete bool) *checker {
	return &checker{
		ledger: l, complete: complete, unclaimed: maps.Clone(l.copies),
		owners: map[queueID]key{}, keys: map[label][]sentCopy{}, groups: map[label][]sentCopy{},
	}
}

// finish makes the checks that span batches, and returns all the violations.
func (c *checker) finish() violations {
	for _, sent := range c.keys {
		c.checkKey(sent)
	}
	for _, members := range c.groups {
		c.checkGroup(members)
	}
	c.checkTicks()
	for at, h := range c.unclaimed {
		c.addViolation(onlyItsOwn, at, "%+v", *h)
	}
	return c.violations
}

type checker struct {
	*ledger
	complete     bool
	unclaimed    map[messageCopy]*history
	owners       map[queueID]key
	keys, groups map[label][]sentCopy
	violations   violations
}

type queueID struct {
	queue string
	id    int64
}

func (c *checker) addViolation(p promise, at messageCopy, format string, args ...any) {
	c.violations = append(c.violations, violation{p, at, fmt.Sprintf(format, args...)})
}

func (c *checker) checkBatch(number int) {
	sent, b := c.batches[number], c.workload.batch(number)
	var seen, missing []messageCopy
	for i, out := range b.messages {
		for _, queue := range b.queues[i] {
			at := messageCopy{queue, keyOf(number, i)}
			m := sentCopy{at: at, out: out, send: sent, duplicate: sent.duplicates != nil && sent.duplicates[i]}
			if i < len(sent.ids) {
				m.id = sent.ids[i]
			}
			if c.checkSent(m) {
				seen = append(seen, at)
			} else if out.Key == "" { // checkKey looks for a keyed message
				missing = append(missing, at)
			}
		}
	}
	switch {
	case sent.outcome == refused && len(seen) > 0:
		c.addViolation(notStored, seen[0], "it turned up")
	case sent.outcome == rolledBack && len(seen) > 0:
		c.addViolation(noTrace, seen[0], "it turned up")
	case !c.complete:
	case sent.outcome == succeeded:
		for _, at := range missing {
			c.addViolation(noLoss, at, "it never turned up")
		}
	case len(seen) > 0 && len(missing) > 0:
		c.addViolation(wholeBatch, missing[0], "it and %d more never turned up, but %d did", len(missing)-1, len(seen))
	}
}

// checkSent checks one copy, files it under its key and its group, and reports whether it turned up.
func (c *checker) checkSent(m sentCopy) bool {
	if m.history = c.copies[m.at]; m.history != nil {
		c.checkCopy(m)
	}
	if l := (label{m.at.queue, m.out.Key}); l.name != "" {
		c.keys[l] = append(c.keys[l], m)
	}
	if l := (label{m.at.queue, m.out.Group}); l.name != "" {
		c.groups[l] = append(c.groups[l], m)
	}
	return m.history != nil
}

// checkCopy checks the history of a copy that turned up.
func (c *checker) checkCopy(m sentCopy) {
	delete(c.unclaimed, m.at)
	// Workers' reports arrive in any order.
	slices.SortStableFunc(m.deliveries, func(a, b delivery) int {
		return cmp.Or(cmp.Compare(c.claimedAfter(m.at, a), c.claimedAfter(m.at, b)), cmp.Compare(a.Count, b.Count))
	})
	c.checkIdentity(m)
	c.checkLeases(m.at, m.history)
	c.checkHolds(m.at, m.deliveries)
	c.checkCancel(m)
	c.checkExpiry(m)
	if c.complete {
		c.checkEnd(m)
	}
}

// checkIdentity checks that a message always had the same content and ID, and that no
// other message has that ID.
func (c *checker) checkIdentity(m sentCopy) {
	at, id, digest := m.at, m.id, digest(m.out.Body, m.out.Headers, m.out.Priority)
	once := storedOnce
	if m.out.Key != "" {
		once = keyOnce
	}
	for _, s := range m.observations() {
		if s.Digest != digest {
			c.addViolation(unchanged, at, "its body, headers or priority differ at read count %d", s.Count)
		}
		if id == 0 {
			id = s.ID
		}
		if s.ID != id {
			c.addViolation(once, at, "it has IDs %d and %d", id, s.ID)
			return
		}
	}
	if other, taken := c.owners[queueID{at.queue, id}]; taken {
		c.addViolation(storedOnce, at, "message %v has ID %d too", other, id)
	}
	c.owners[queueID{at.queue, id}] = at.key
}

// checkLeases checks the read counts of a message's deliveries, and that their leases
// did not overlap. It compares the store's timestamps with the workers', which is
// valid because all run on one machine.
func (c *checker) checkLeases(at messageCopy, h *history) {
	count, deliveries := 0, h.deliveries
	for i, d := range deliveries {
		if d.Count <= count {
			c.addViolation(countRises, at, "%+v", deliveries)
		}
		if count = d.Count; d.settleCall == callSnooze && d.outcome != refused {
			count--
		}
		if d.claimedAt < d.readStart-rounding {
			c.addViolation(oneLease, at, "a lease was shorter than asked: %+v", d)
		}
		canceled := h.canceledFrom > 0 && h.canceledFrom <= d.settledAt
		if d.outcome == refused && d.settledAt < d.VisibleAt-rounding && !canceled {
			c.addViolation(oneLease, at, "a receipt was stale during its lease: %+v", d)
		}
		if d.settledTwice {
			c.addViolation(settledOnce, at, "two calls succeeded: %+v", d)
		}
		if i == 0 {
			continue
		}
		before := deliveries[i-1]
		if before.removed() {
			c.addViolation(staysGone, at, "it was delivered again: %+v", deliveries)
		}
		released := (before.settleCall == callRelease || before.settleCall == callSnooze) && before.outcome != refused && before.settleStart <= d.readEnd
		if began := min(c.claimedAfter(at, d), d.readEnd); !released && began < before.VisibleAt-rounding {
			c.addViolation(oneLease, at, "they overlap by %d µs: %+v", before.VisibleAt-began, deliveries)
		}
	}
}

// checkHolds reports any Read that delivered the message entirely while a transaction
// held it. That is a violation even after the transaction's own lease has expired.
func (c *checker) checkHolds(at messageCopy, deliveries []delivery) {
	for _, held := range c.holds[at] {
		for _, d := range deliveries {
			if d.readStart > held.start && d.readEnd < held.end {
				c.addViolation(heldAlone, at, "it was held during %+v: %+v", held, d)
			}
		}
	}
}

// claimedAfter returns the earliest time at which the delivery's row can have been
// claimed. That may be later than the lease's start: a slow Read may read the clock,
// and reach the row only after another Read has claimed it and been undone by Unread.
func (c *checker) claimedAfter(at messageCopy, d delivery) int64 {
	after := d.claimedAt
	for _, undone := range c.undone[leaseID{queueID{at.queue, d.ID}, d.Count}] {
		if undone <= d.readEnd {
			after = max(after, undone)
		}
	}
	return after
}

// checkEnd checks that a message's final location (queue, archive or deleted) matches
// the result of the last call that settled it.
func (c *checker) checkEnd(m sentCopy) {
	at, h, last, acknowledged := m.at, m.history, m.last(), m.send.outcome == succeeded
	queued, archived := len(h.queued) > 0, len(h.archived) > 0
	switch {
	case queued && last.removed():
		c.addViolation(staysGone, at, "it is in the queue: %+v", *h)
	case queued && h.canceledBy > 0: // checkCancel reports it
	case queued && acknowledged && m.out.Group != "":
		c.addViolation(groupGoesOn, at, "it is stuck in %s: %+v", m.out.Group, *h)
	case queued && acknowledged:
		// An unacknowledged send may still commit after the drain, but an acknowledged
		// message should have been drained.
		c.addViolation(noLoss, at, "it is stuck in its queue: %+v", *h)
	case !queued && !last.removed() && len(h.archived) == 1 && h.expiredAt() > 0: // checkExpiry has checked it
	case !queued && !last.removed() && !archived && h.canceledFrom > 0:
	case archived && (queued || last.settleCall != callArchive || !last.mayBeRemoved() || len(h.archived) > 1):
		c.addViolation(trueArchive, at, "it should not be there: %+v", *h)
	case !archived && !queued && last.settleCall == callArchive && last.mayBeRemoved():
		c.addViolation(trueArchive, at, "it is in neither the queue nor the archive: %+v", *h)
	case !queued && !last.mayBeRemoved():
		c.addViolation(noLoss, at, "it is gone, and nobody settled it: %+v", *h)
	}
}
