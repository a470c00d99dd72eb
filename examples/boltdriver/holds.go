package boltdriver

import (
	"errors"
	"time"
)

// holdGroup is leaveGroup, except that a hidden head stays a member until its visibility time.
// Its handler may still be running, so the next message must wait.
func (q *queue) holdGroup(m state, now time.Time) error {
	if q.groupOf.Get(idKey(m.ID)) == nil || q.isFollower(m.ID) || m.VisibleAt <= now.UnixNano() {
		return q.leaveGroup(m.ID, now)
	}
	return q.holds.Put(encode(hold{End: m.VisibleAt, ID: m.ID}), nil)
}

// endHolds removes the holds whose time is up, and reports whether there were any.
func (q *queue) endHolds(now time.Time) (ended bool, err error) {
	for {
		key, _ := q.holds.Cursor().First()
		if key == nil {
			return ended, nil
		}
		h, err := decode[hold](key)
		if err != nil || h.End > now.UnixNano() {
			return ended, err
		}
		if err := errors.Join(q.holds.Delete(key), q.leaveGroup(h.ID, now)); err != nil {
			return ended, err
		}
		ended = true
	}
}
