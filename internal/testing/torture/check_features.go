package main

import (
	"cmp"
	"math"
	"slices"

	"github.com/oneq-go/queue"
)

const (
	keyOnce       promise = "a key that is held is not stored again"
	trueDuplicate promise = "a message is dropped only for another with its key"
	groupInOrder  promise = "a group's messages are delivered in the order of sending"
	oneOfGroup    promise = "one message of a group is out at a time"
	groupGoesOn   promise = "no group is stranded"
	tickOnce      promise = "each tick sends one message"
	staysCanceled promise = "a cancelled message never returns"
	expiresOnTime promise = "a message expires at its deadline"
)

const never = math.MaxInt64

// A sentCopy is one queue's copy of a message, with the call that sent it.
type sentCopy struct {
	at   messageCopy
	out  queue.Outgoing
	send sendResult
	// id is zero if the sender was not told one. For a duplicate it is the holder's.
	id        int64
	duplicate bool
	// history is nil if the copy never turned up.
	*history
}

// A label is the name of a key or of a group in one queue.
type label struct{ queue, name string }

// sentBefore reports whether m was certainly stored before other.
func (m sentCopy) sentBefore(other sentCopy) bool {
	if m.at.key.batch() == other.at.key.batch() {
		return m.at.key < other.at.key
	}
	return m.send.outcome == succeeded && m.send.end < other.send.start
}

// storedBy returns a time by which the message was certainly stored.
func (m sentCopy) storedBy() int64 {
	if m.send.outcome == succeeded {
		return min(m.send.end, m.deliveredBy())
	}
	return m.deliveredBy()
}

// deliveredBy returns when the first Read that delivered the message ended.
func (h *history) deliveredBy() int64 {
	first := int64(never)
	for _, d := range h.deliveries {
		first = min(first, d.readEnd)
	}
	return first
}

// keptUntil returns a time until which a delivered message certainly kept its key and its place
// at the head of its group. Neither Cancel nor expiry may free a group during a lease.
func (h *history) keptUntil() int64 {
	last := h.last()
	if last.settleCall == "" || last.outcome == refused {
		return last.VisibleAt - rounding
	}
	return min(last.settleStart, last.VisibleAt-rounding)
}

// held returns the time during which the message certainly held its key.
func (m sentCopy) held() interval {
	switch {
	case m.out.KeyWindow > 0:
		return interval{0, never}
	case m.out.Replace:
		// Once it is due, a Read that no worker lived to report may have freed the key.
		return interval{m.storedBy(), m.send.start + m.out.Delay.Microseconds() - rounding}
	}
	return interval{m.storedBy(), m.keptUntil()}
}

func (a interval) overlaps(b interval) bool { return a.start < b.end && b.start < a.end }

// checkKey checks all the copies that were sent to one queue with one key.
func (c *checker) checkKey(sent []sentCopy) {
	stored := slices.DeleteFunc(slices.Clone(sent), func(m sentCopy) bool { return m.history == nil })
	for i, m := range stored {
		for _, other := range stored[:i] {
			if m.at.key.batch() == other.at.key.batch() || m.held().overlaps(other.held()) {
				c.addViolation(keyOnce, m.at, "message %v held its key %q during %v, and it did during %v", other.at.key, m.out.Key, other.held(), m.held())
			}
		}
	}
	for _, m := range sent {
		if c.complete && m.history == nil && m.send.outcome == succeeded && !slices.ContainsFunc(stored, m.mayYieldTo) {
			c.addViolation(trueDuplicate, m.at, "it never turned up, and no message held its key %q (duplicate: %v, ID %d)", m.out.Key, m.duplicate, m.id)
		}
	}
}

// mayYieldTo reports whether a stored message with the same key explains why m is missing.
func (m sentCopy) mayYieldTo(other sentCopy) bool {
	switch {
	case m.out.Replace:
		return !other.sentBefore(m)
	case m.id == 0:
		return !m.sentBefore(other) // Publish does not say which messages were duplicates
	}
	last := other.last()
	freed := m.out.KeyWindow == 0 && last.removed() && last.settledAt < m.send.start
	return m.duplicate && other.observations()[0].ID == m.id && !freed
}

// checkGroup checks the copies of one group in one queue.
func (c *checker) checkGroup(members []sentCopy) {
	members = slices.DeleteFunc(members, func(m sentCopy) bool { return m.history == nil || len(m.deliveries) == 0 })
	slices.SortFunc(members, func(a, b sentCopy) int { return cmp.Compare(a.deliveredBy(), b.deliveredBy()) })
	for i, m := range members {
		out := interval{m.deliveredBy(), m.keptUntil()}
		for _, earlier := range members[:i] {
			switch earlierOut := (interval{earlier.deliveredBy(), earlier.keptUntil()}); {
			case out.overlaps(earlierOut):
				c.addViolation(oneOfGroup, m.at, "in %s it was out beside message %v: %+v and %+v", m.out.Group, earlier.at.key, *m.history, *earlier.history)
			case m.sentBefore(earlier) && earlierOut.start < out.end:
				c.addViolation(groupInOrder, m.at, "in %s message %v overtook it: %+v and %+v", m.out.Group, earlier.at.key, *m.history, *earlier.history)
			}
		}
	}
}

// checkCancel checks that a message is gone once a Cancel of it has succeeded.
func (c *checker) checkCancel(m sentCopy) {
	returned := slices.ContainsFunc(m.deliveries, func(d delivery) bool { return d.readStart > m.canceledBy })
	if m.canceledBy > 0 && (returned || len(m.queued) > 0) {
		c.addViolation(staysCanceled, m.at, "%+v", *m.history)
	}
}

// checkExpiry checks that a message is not delivered after its deadline, and does not
// expire before it. The deadline counts from some moment during the send.
func (c *checker) checkExpiry(m sentCopy) {
	life := (m.out.Delay + m.out.TTL).Microseconds()
	for _, d := range m.deliveries {
		if m.out.TTL > 0 && d.readStart > m.storedBy()+life+rounding {
			c.addViolation(expiresOnTime, m.at, "it was delivered after %d: %+v", m.storedBy()+life, d)
		}
	}
	if at := m.expiredAt(); at > 0 && (m.out.TTL == 0 || at < m.send.start+life-rounding) {
		c.addViolation(expiresOnTime, m.at, "it expired at %d, after a send at %d with a TTL of %v", at, m.send.start, m.out.TTL)
	}
}

// checkTicks checks the messages of the schedules as any others, and that each has a tick of its own.
//
// A message does not name its tick, and a slow commit may store it after the next tick is due.
// But its sender saw the message before it committed, so its tick is no earlier than the last
// one that was due then. Each message gets the earliest such tick that is still free.
func (c *checker) checkTicks() {
	for schedule, first := range c.firstTicks {
		var ticks []sentCopy
		for at, h := range c.unclaimed {
			if at.queue == keyedQueue && at.key.isTick() && at.key.index() == schedule {
				m := sentCopy{at: at, out: queue.Outgoing{Body: tickBody(schedule)}, history: h}
				c.checkCopy(m)
				ticks = append(ticks, m)
			}
		}
		storedAt := func(m sentCopy) int64 { return m.observations()[0].EnqueuedAt }
		slices.SortFunc(ticks, func(a, b sentCopy) int { return cmp.Compare(storedAt(a), storedAt(b)) })
		every, due := tickEvery.Microseconds(), first
		for _, m := range ticks {
			at := storedAt(m)
			if at < due-rounding {
				c.addViolation(tickOnce, m.at, "it was stored at %d, and the next tick was due at %d", at, due)
				continue
			}
			due = max(due+every, first+(at-rounding-first)/every*every)
		}
	}
}
