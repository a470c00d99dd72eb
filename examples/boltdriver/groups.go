package boltdriver

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/oneq-go/queue/driver"
)

// A group is the list of its members in ID order: its heads, its followers, and the deleted
// heads that left a hold. bbolt has one writer, so IDs commit in order, and the heads and
// holds are always at the front. A store with several writers cannot rely on that.

func memberKey(group string, id int64) []byte { return append([]byte(group+"\x00"), idKey(id)...) }

// memberIDs yields the IDs of a group's members, lowest first.
func (q *queue) memberIDs(group string) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		prefix := []byte(group + "\x00")
		c := q.members.Cursor()
		for key, _ := c.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = c.Next() {
			id, _, err := cutInt(key[len(prefix):])
			if err != nil || !yield(id) {
				return
			}
		}
	}
}

// groupAfter returns the first group whose name is above name, or "" if there is none.
func (q *queue) groupAfter(name string) string {
	key, _ := q.members.Cursor().Seek(after(name))
	group, _, _ := bytes.Cut(key, []byte{0})
	return string(group)
}

func (q *queue) isFollower(id int64) bool { return q.followers.Get(idKey(id)) != nil }

// joinGroup queues a new message as a follower, and promotes it if its group has room.
func (q *queue) joinGroup(group string, m state, now time.Time) error {
	id, name := idKey(m.ID), []byte(group)
	err := errors.Join(q.members.Put(memberKey(group, m.ID), nil), q.groupOf.Put(id, name), q.followers.Put(id, name), q.link(m))
	if err != nil {
		return err
	}
	return q.advance(group, now)
}

// leaveGroup takes an ID out of its group, if it has one, and advances the group.
func (q *queue) leaveGroup(id int64, now time.Time) error {
	group := string(q.groupOf.Get(idKey(id)))
	if group == "" {
		return nil
	}
	if err := errors.Join(q.members.Delete(memberKey(group, id)), q.groupOf.Delete(idKey(id)), q.followers.Delete(idKey(id))); err != nil {
		return err
	}
	return q.advance(group, now)
}

// advance promotes the followers among a group's first members, as many as the concurrency.
func (q *queue) advance(group string, now time.Time) error {
	settings, err := q.record(driver.SettingsRecord)
	if err != nil {
		return err
	}
	places := driver.GroupConcurrency(settings.Value)
	for id := range q.memberIDs(group) {
		if q.isFollower(id) {
			if err := q.promote(id, now); err != nil {
				return err
			}
		}
		if places--; places == 0 {
			break
		}
	}
	return nil
}

// promote makes a follower a head. It becomes visible no sooner than now, which puts its
// group behind the others.
func (q *queue) promote(id int64, now time.Time) error {
	m, err := decode[state](q.queued.Get(idKey(id)))
	if err != nil {
		return err
	}
	m.VisibleAt = max(m.VisibleAt, now.UnixNano())
	return errors.Join(q.followers.Delete(idKey(id)), q.link(m))
}

// advanceAll advances every group, after the concurrency was raised.
func (q *queue) advanceAll(now time.Time) error {
	for group := q.groupAfter(""); group != ""; group = q.groupAfter(group) {
		if err := q.advance(group, now); err != nil {
			return err
		}
	}
	return nil
}

// listGroups takes the write lock, because it first ends holds as a Read would.
func (s *store) listGroups(ctx context.Context, req driver.PeekRequest) (res driver.PeekResult, err error) {
	err = s.update(ctx, inQueue(req.Queue, func(q *queue, now time.Time) error {
		res.Now = now
		ended, err := q.endHolds(now)
		if err != nil {
			return err
		}
		name := q.groupAfter(req.AfterName)
		for n := 0; name != "" && n < req.Max; n++ {
			if group := q.describeGroup(name); group.Length > 0 {
				res.Groups = append(res.Groups, group)
			}
			res.Next, name = name, q.groupAfter(name)
		}
		if name == "" {
			res.Next = ""
		}
		if !ended {
			return errUnchanged
		}
		return nil
	}))
	return res, err
}

func (q *queue) describeGroup(name string) driver.Group {
	group := driver.Group{Name: name}
	for id := range q.memberIDs(name) {
		if q.queued.Get(idKey(id)) == nil {
			continue // A hold is no message.
		}
		if group.HeadID == 0 && !q.isFollower(id) {
			group.HeadID = id
		}
		if group.Length++; group.Length == driver.MaxGroupLength {
			break
		}
	}
	return group
}
