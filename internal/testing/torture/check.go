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
	c := checker{ledger: l, complete: complete, unclaimed: maps.Clone(l.copies), owners: map[queueID]key{}}
	for number := range l.batches {
		c.checkBatch(number)
	}
	for at, h := range c.unclaimed {
		c.addViolation(onlyItsOwn, at, "%+v", *h)
	}
	return c.violations
}

type checker struct {
	*ledger
	complete   bool
	unclaimed  map[messageCopy]*history
	owners     map[queueID]key
	violations violations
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
			h := c.copies[at]
			if h == nil {
				missing = append(missing, at)
				continue
			}
			seen = append(seen, at)
			delete(c.unclaimed, at)
			var id int64
			if i < len(sent.ids) {
				id = sent.ids[i]
			}
			// Workers' reports arrive in any order.
			slices.SortStableFunc(h.deliveries, func(a, b delivery) int {
				return cmp.Or(cmp.Compare(c.claimedAfter(at, a), c.claimedAfter(at, b)), cmp.Compare(a.Count, b.Count))
			})
			c.checkIdentity(at, h, id, digest(out.Body, out.Headers, out.Priority))
			c.checkLeases(at, h.deliveries)
			c.checkHolds(at, h.deliveries)
			if c.complete {
				c.checkEnd(at, h, sent.outcome == succeeded)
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

// checkIdentity checks that a message always had the same content and ID, and that no
// other message has that ID. id is zero if the sender was not told the ID.
func (c *checker) checkIdentity(at messageCopy, h *history, id int64, digest uint64) {
	observations := slices.Concat(h.queued, h.archived)
	for _, d := range h.deliveries {
		observations = append(observations, d.observation)
	}
	for _, s := range observations {
		if s.Digest != digest {
			c.addViolation(unchanged, at, "its body, headers or priority differ at read count %d", s.Count)
		}
		if id == 0 {
			id = s.ID
		}
		if s.ID != id {
			c.addViolation(storedOnce, at, "it has IDs %d and %d", id, s.ID)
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
func (c *checker) checkLeases(at messageCopy, deliveries []delivery) {
	count := 0
	for i, d := range deliveries {
		if d.Count <= count {
			c.addViolation(countRises, at, "%+v", deliveries)
		}
		count = d.Count
		if d.claimedAt < d.readStart-rounding {
			c.addViolation(oneLease, at, "a lease was shorter than asked: %+v", d)
		}
		if d.outcome == refused && d.settledAt < d.VisibleAt-rounding {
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
		released := before.settleCall == callRelease && before.outcome != refused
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
func (c *checker) checkEnd(at messageCopy, h *history, acknowledged bool) {
	var last delivery
	if n := len(h.deliveries); n > 0 {
		last = h.deliveries[n-1]
	}
	queued, archived := len(h.queued) > 0, len(h.archived) > 0
	switch {
	case queued && last.removed():
		c.addViolation(staysGone, at, "it is in the queue: %+v", *h)
	case queued && acknowledged:
		// An unacknowledged send may still commit after the drain, but an acknowledged
		// message should have been drained.
		c.addViolation(noLoss, at, "it is stuck in a queue that counts as empty: %+v", *h)
	case archived && (queued || last.settleCall != callArchive || !last.mayBeRemoved() || len(h.archived) > 1):
		c.addViolation(trueArchive, at, "it should not be there: %+v", *h)
	case !archived && !queued && last.settleCall == callArchive && last.mayBeRemoved():
		c.addViolation(trueArchive, at, "it is in neither the queue nor the archive: %+v", *h)
	case !queued && !last.mayBeRemoved():
		c.addViolation(noLoss, at, "it is gone, and nobody settled it: %+v", *h)
	}
}
