package boltdriver

import (
	"context"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m state, now time.Time) error {
		if req.HoldGroup {
			return errors.Join(q.erase(m), q.holdGroup(m, now))
		}
		return q.remove(m, now)
	})
}

func (s *store) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m state, now time.Time) error {
		m.ArchivedAt = now.UnixNano()
		return errors.Join(q.unlink(m), q.archive.Put(idKey(m.ID), encode(m)), q.leaveGroup(m.ID, now))
	})
}

func (s *store) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m state, now time.Time) error {
		if err := q.reschedule(&m, now.Add(req.Visibility).UnixNano(), m.ReadCount); err != nil {
			return err
		}
		return q.setNote(m, req.Note)
	})
}

func (s *store) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return s.settle(ctx, req.Queue, req.Leases, func(q *queue, m state, now time.Time) error {
		visibleAt := m.EnqueuedAt
		if req.Delay > 0 {
			visibleAt = now.Add(req.Delay).UnixNano()
		}
		if err := q.reschedule(&m, visibleAt, m.ReadCount-1); err != nil {
			return err
		}
		return q.setNote(m, req.Note)
	})
}

func (s *store) Move(ctx context.Context, req driver.MoveRequest) (res driver.SettleResult, err error) {
	err = s.update(ctx, func(tx *bolt.Tx, now time.Time) error {
		from, err := openQueue(tx, req.Queue)
		if err != nil {
			return err
		}
		to, err := openQueue(tx, req.To)
		if err != nil {
			return err
		}
		res.IDs = make([]int64, len(req.Leases))
		res.Held, err = from.eachHeld(req.Leases, func(i int, m state) (err error) {
			// The keys of a Move are Optional, so no message is a duplicate.
			res.IDs[i], _, err = to.addUnlessDuplicate(req.Messages[i], now)
			return errors.Join(err, from.remove(m, now))
		})
		return err
	})
	return res, err
}

// settle checks leases and changes their messages in one atomic step.
func (s *store) settle(ctx context.Context, name string, leases []driver.Lease, change func(*queue, state, time.Time) error) (res driver.SettleResult, err error) {
	err = s.update(ctx, inQueue(name, func(q *queue, now time.Time) (err error) {
		res.Held, err = q.eachHeld(leases, func(_ int, m state) error { return change(q, m, now) })
		return err
	}))
	return res, err
}

// eachHeld calls f for each lease that is still valid, and reports which leases were.
func (q *queue) eachHeld(leases []driver.Lease, f func(i int, m state) error) ([]bool, error) {
	held := make([]bool, len(leases))
	for i, lease := range leases {
		m, ok, err := q.find(lease.ID)
		if err != nil {
			return nil, err
		}
		if !ok || lease.Token != q.Token || m.ReadCount != int64(lease.ReadCount) {
			continue
		}
		if err := f(i, m); err != nil {
			return nil, err
		}
		held[i] = true
	}
	return held, nil
}
