package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

func (s *sequence) read(q *modelQueue) { s.readUpTo(q, oneOf(s, 1, 1, 2, 3, 20), s.randomDuration()) }

// afterRead makes an action that often reads first, so that it meets messages which were read again.
func afterRead(do func(*sequence, *modelQueue)) func(*sequence, *modelQueue) {
	return func(s *sequence, q *modelQueue) {
		if s.chance(50) && len(q.visible()) > 0 {
			s.readUpTo(q, oneOf(s, 1, 3, 20), forever)
		}
		do(s, q)
	}
}

func (s *sequence) readUpTo(q *modelQueue, limit int, visibility time.Duration) {
	req := driver.ReadRequest{Queue: q.name, Max: limit, Visibility: visibility, Tx: s.tx}
	res := mustCall(s, q, fmt.Sprintf("Read at most %d for %v", limit, visibility), s.t.d.Read, req)
	s.expectDelivered(q, res.Messages, visibility, len(res.Messages) < limit && !res.More)
	for _, got := range res.Messages {
		if m := s.withID(q.queued, got.ID); s.features.Notes {
			s.expectTime(fmt.Sprintf("ReadyAt of message %d", got.ID), got.ReadyAt, new(*m.readyAt))
		}
	}
}

// expectDelivered applies a Read that gave these messages. With exhausted, it found no more.
func (s *sequence) expectDelivered(q *modelQueue, msgs []driver.Message, visibility time.Duration, exhausted bool) {
	visible := q.visible()
	for _, got := range msgs {
		m := s.withID(visible, got.ID)
		s.t.check(m != nil, "Read gave message %d, which is not visible", got.ID)
		visible = slices.DeleteFunc(visible, func(other *modelMessage) bool { return other == m })
		for _, other := range visible {
			s.t.check(!other.precedes(m), "Read gave message %d before message %d", got.ID, s.ids[other.serial])
		}
		m.reads++
		m.readyAt = new(m.visibleAt)
		s.hideFor(m, visibility)
		s.expectMessage("Read", q, got, m)
		s.learnLease(m, got.Lease)
	}
	s.t.check(!exhausted || len(visible) == 0, "Read gave %d messages and did not set More, though %d more are visible", len(msgs), len(visible))
}

func (s *sequence) withID(msgs []*modelMessage, id int64) *modelMessage {
	if i := slices.IndexFunc(msgs, func(m *modelMessage) bool { return s.ids[m.serial] == id }); i >= 0 {
		return msgs[i]
	}
	return nil
}

func (s *sequence) learnLease(m *modelMessage, l driver.Lease) {
	if m.lease != l {
		m.lease, s.leases = l, append(s.leases, modelLease{l, m.serial})
	}
}

func anyMessage(*modelMessage) bool { return true }

// canUndo reports whether the message's lease is that of a Read, and not just one from Peek.
func canUndo(m *modelMessage) bool { return m.readyAt != nil }

// settleable reports whether Archive and SetVisibility must take the message's lease.
func (s *sequence) settleable(m *modelMessage) bool { return s.features.Notes || canUndo(m) }

func (s *sequence) settleRequest(q *modelQueue, picked []modelLease) driver.SettleRequest {
	return driver.SettleRequest{Queue: q.name, Tx: s.tx, NoWait: s.randomNoWait(), Leases: each(picked, func(l modelLease) driver.Lease { return l.Lease })}
}

// settleLeases makes a call with the picked leases, and applies change for each one that holds.
func settleLeases[Request any](s *sequence, q *modelQueue, picked []modelLease, text string,
	method func(context.Context, Request) (driver.SettleResult, error), req Request, change func(i int, m *modelMessage),
) (res driver.SettleResult) {
	if len(picked) == 0 {
		return res
	}
	text += ": " + strings.Join(each(picked, func(l modelLease) string {
		if q.leased(l) == nil {
			return fmt.Sprintf("message %d (stale)", l.ID)
		}
		return fmt.Sprint("message ", l.ID)
	}), ", ")
	res = mustCall(s, q, text, method, req)
	for i, l := range picked {
		m := q.leased(l)
		if expectSame(s, fmt.Sprintf("Held, for message %d,", l.ID), res.Held[i], m != nil); m != nil {
			change(i, m)
		}
	}
	return res
}

func (s *sequence) remove(q *modelQueue) { s.removeLeases(q, s.randomLeases(q, anyMessage), false) }

func (s *sequence) removeLeases(q *modelQueue, picked []modelLease, holdGroup bool) {
	req, text := s.settleRequest(q, picked), "Delete"
	if req.HoldGroup = holdGroup; holdGroup {
		text += " with HoldGroup"
	}
	settleLeases(s, q, picked, text, s.t.d.Delete, req, func(_ int, m *modelMessage) {
		switch q.remove(m); {
		case !holdGroup || m.Group == "" || m.blocked:
		case m.hidden():
			q.holds[m.Group]++
		default:
			// The driver may store a hold that has ended.
			s.promotions = promoteAtNextRead
		}
	})
}

func (s *sequence) removeHoldingGroup(q *modelQueue) {
	picked := s.randomLeases(q, anyMessage)
	// If one call deletes a visible head and its delayed follower, the follower may or may not be a
	// head by its turn, and leave a hold.
	s.removeLeases(q, where(picked, func(l modelLease) bool {
		m := q.leased(l)
		return m == nil || !m.blocked || !m.visibleAt.distant() || !slices.ContainsFunc(picked, func(other modelLease) bool {
			head := q.leased(other)
			return head != nil && head.Group == m.Group && !head.hidden()
		})
	}), true)
}

// holdGroupBriefly leaves holds that end within the step. On a slow store they end before the
// Delete, which comes to the same.
func (s *sequence) holdGroupBriefly(q *modelQueue) {
	picked := s.randomLeases(q, func(m *modelMessage) bool { return m.Group != "" && !m.blocked })
	s.hideLeases(q, picked, s.brief(15*tick))
	s.removeLeases(q, picked, true)
}

func (s *sequence) archive(q *modelQueue) {
	picked := s.randomLeases(q, s.settleable)
	settleLeases(s, q, picked, "Archive", s.t.d.Archive, s.settleRequest(q, picked), func(_ int, m *modelMessage) { s.moveToArchive(q, m) })
}

func (s *sequence) setVisibility(q *modelQueue) {
	var visibility time.Duration
	if s.chance(45) {
		visibility = s.randomDuration()
	}
	s.hideLeases(q, s.randomLeases(q, s.settleable), visibility)
}

func (s *sequence) hideLeases(q *modelQueue, picked []modelLease, visibility time.Duration) {
	base := s.settleRequest(q, picked)
	req := driver.SetVisibilityRequest{Queue: q.name, Leases: base.Leases, Tx: s.tx, NoWait: base.NoWait, Visibility: visibility, Note: s.randomNote()}
	req.Peeked = s.features.Groups && (s.chance(20) || slices.ContainsFunc(picked, func(l modelLease) bool {
		m := q.leased(l)
		return m != nil && !canUndo(m)
	}))
	text := fmt.Sprintf("SetVisibility to %v%s, Peeked %v", visibility, noteText(req.Note), req.Peeked)
	settleLeases(s, q, picked, text, s.t.d.SetVisibility, req, func(_ int, m *modelMessage) {
		s.hideFor(m, visibility)
		m.setNote(req.Note)
	})
}

func (s *sequence) unread(q *modelQueue) {
	if s.tx != nil && !s.features.Notes {
		return
	}
	picked := s.randomLeases(q, canUndo)
	req := s.settleRequest(q, picked)
	if req.Note = s.randomNote(); s.features.Notes && s.chance(40) {
		req.Delay = s.randomDuration()
	}
	text := fmt.Sprintf("Unread with the delay %v%s", req.Delay, noteText(req.Note))
	settleLeases(s, q, picked, text, s.t.d.Unread, req, func(_ int, m *modelMessage) {
		s.undoRead(m, req.Delay)
		m.setNote(req.Note)
	})
}

func (s *sequence) otherQueue(q *modelQueue) *modelQueue {
	return oneOf(s, where(s.queues, func(other *modelQueue) bool { return other != q })...)
}

func (s *sequence) moveRequest(from, to *modelQueue, picked []modelLease) driver.MoveRequest {
	base := s.settleRequest(from, picked)
	return driver.MoveRequest{Queue: from.name, To: to.name, Leases: base.Leases, NoWait: base.NoWait, Messages: s.randomMessages(len(picked), 100)}
}

func (s *sequence) move(q *modelQueue) {
	to, picked := s.otherQueue(q), s.randomLeases(q, anyMessage)
	req, serials := s.moveRequest(q, to, picked), make([]int, len(picked))
	msgs := req.Messages
	lent, takeBack := s.lend(msgs)
	req.Messages, to.touched = lent, true
	res := settleLeases(s, q, picked, fmt.Sprintf("Move to %s as %s", to.label, outgoingText(msgs...)), s.t.d.Move, req, func(i int, m *modelMessage) {
		q.remove(m)
		serials[i], _ = s.add(to, msgs[i])
	})
	takeBack()
	s.t.check(len(res.IDs) == 0 || len(res.IDs) == len(picked), "Move gave %d IDs for %d leases", len(res.IDs), len(picked))
	for i, id := range res.IDs {
		if serials[i] == 0 {
			expectSame(s, "the new ID for a stale lease", id, 0)
		} else {
			s.expectID(to, serials[i], id)
		}
	}
}

// drain takes one step toward an empty queue. It reads and deletes what is visible. If nothing is,
// it releases the hidden messages, and deletes those that still cannot be read.
func (s *sequence) drain(q *modelQueue) {
	leasesOf := func(keep func(*modelMessage) bool) []modelLease {
		return each(where(q.queued, keep), func(m *modelMessage) modelLease { return modelLease{m.lease, m.serial} })
	}
	hidden := leasesOf(func(m *modelMessage) bool { return !m.blocked && s.settleable(m) })
	switch {
	case len(q.visible()) > 0:
		s.readUpTo(q, 100, forever)
		s.removeLeases(q, leasesOf(canUndo), false)
	case len(hidden) > 0:
		s.hideLeases(q, hidden, 0)
	default:
		s.removeLeases(q, leasesOf(anyMessage), false)
	}
}
