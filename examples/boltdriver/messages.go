package boltdriver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
)

// add stores a new message and returns its ID.
func (q *queue) add(out driver.Outgoing, now time.Time) (int64, error) {
	seq, err := q.root.NextSequence()
	if err != nil {
		return 0, err
	}
	headers, err := json.Marshal(out.Headers)
	if err != nil {
		return 0, err
	}
	m := state{ID: int64(seq), EnqueuedAt: now.UnixNano(), VisibleAt: now.Add(out.Delay).UnixNano(), Priority: out.Priority}
	content := append(append(headers, '\n'), out.Body...)
	if err := q.contents.Put(idKey(m.ID), content); err != nil {
		return 0, err
	}
	if out.Group != "" {
		return m.ID, q.joinGroup(out.Group, m, now)
	}
	return m.ID, q.link(m)
}

// find returns the state of a queued message, and whether there is such a message.
func (q *queue) find(id int64) (state, bool, error) {
	data := q.queued.Get(idKey(id))
	if data == nil {
		return state{}, false, nil
	}
	m, err := decode[state](data)
	return m, err == nil, err
}

// link and unlink are the only writers of queued and index, which keeps the two in step.
// A follower stays out of the index, so that Read never meets it.
func (q *queue) link(m state) error {
	if q.isFollower(m.ID) {
		return q.queued.Put(idKey(m.ID), encode(m))
	}
	return errors.Join(q.queued.Put(idKey(m.ID), encode(m)), q.index.Put(m.indexKey(), nil))
}

func (q *queue) unlink(m state) error {
	return errors.Join(q.queued.Delete(idKey(m.ID)), q.index.Delete(m.indexKey()))
}

// remove deletes a queued message, and lets the next of its group take its place.
func (q *queue) remove(m state, now time.Time) error {
	return errors.Join(q.erase(m), q.leaveGroup(m.ID, now))
}

// erase deletes a queued message with its content and note, and leaves its group alone.
func (q *queue) erase(m state) error {
	return errors.Join(q.unlink(m), q.contents.Delete(idKey(m.ID)), q.notes.Delete(idKey(m.ID)))
}

// reschedule gives a queued message another visibility time and read count.
func (q *queue) reschedule(m *state, visibleAt, readCount int64) error {
	if err := q.unlink(*m); err != nil {
		return err
	}
	m.VisibleAt, m.ReadCount = visibleAt, readCount
	return q.link(*m)
}

// message builds a message from its state and a copy of its content. The copy is
// needed because bbolt's byte slices are valid only during the transaction.
func (q *queue) message(m state) (driver.Message, error) {
	headers, body, ok := bytes.Cut(q.contents.Get(idKey(m.ID)), []byte{'\n'})
	msg := driver.Message{
		Lease:      driver.Lease{ID: m.ID, ReadCount: int(m.ReadCount), Token: q.Token},
		EnqueuedAt: toTime(m.EnqueuedAt),
		VisibleAt:  toTime(m.VisibleAt),
		ArchivedAt: toTime(m.ArchivedAt),
		Priority:   m.Priority,
		Body:       bytes.Clone(body),
		Blocked:    q.isFollower(m.ID),
	}
	if !ok || json.Unmarshal(headers, &msg.Headers) != nil {
		return msg, fmt.Errorf("%w: the content of message %d", errDamaged, m.ID)
	}
	var err error
	msg.Note, err = q.note(m.ID)
	return msg, err
}
