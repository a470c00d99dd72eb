package jeus

import (
	"context"
	"time"

	"github.com/oneq-go/queue/internal/store/sidetable"
)

// inGroup is the dm_archived_at of a queued message that is in a group, so that settling any
// other message costs no lookup. It is Go's zero time, which earlier releases take for "not archived".
var inGroup = time.Time{}.UnixMicro()

func (d delivery) grouped() bool { return d.archivedAt == inGroup }

// archivedAt returns the dm_archived_at of a new delivery.
func (b body) archivedAt() int64 {
	if b.Group != "" {
		return inGroup
	}
	return 0
}

// ownVisibleAt returns a delivery's own visibility time, and whether it is a follower.
func (d delivery) ownVisibleAt(q destination) (_ time.Time, blocked bool) {
	at, parked := sidetable.Unpark(timeOf(d.visibleAt), timeOf(q.now))
	return at, parked && d.version == q.version
}

// leaveGroups takes locked deliveries out of their groups. Call it before removing them, which
// locks the queue's counter: every call locks groups first.
func (s *session) leaveGroups(ctx context.Context, q destination, rows []delivery, hold bool) error {
	var left []sidetable.Departure
	for _, d := range rows {
		if !d.grouped() {
			continue
		}
		departure := sidetable.Departure{ID: d.id}
		if at, blocked := d.ownVisibleAt(q); hold && !blocked && d.visibleAt > q.now {
			departure.HoldUntil = at
		}
		left = append(left, departure)
	}
	if len(left) == 0 {
		return nil
	}
	return s.sideTx(q).Leave(ctx, left)
}
