package mongodb

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/wait"
)

// A MongoDB transaction never waits for a document. If another transaction has written it, the
// server aborts this one at once, and does not say which document it was. This file has what
// the driver does then.

const (
	// persistent is the number of conflicts in a row that suggests an open transaction.
	persistent = 3
	// groupLockPatience is how long a call tries for a part's group lock.
	groupLockPatience = 500 * time.Millisecond
	// faultPatience is how long a transaction is repeated after faults such as a failover.
	faultPatience = 15 * time.Second
)

// target is what a statement writes.
type target int

const (
	noTarget target = iota
	leasedMessage
	keyDocument
	keyHolder
	groupLock
	groupFollower
	recordDocument
)

// conflict is a WriteConflict of a statement with a known target.
type conflict struct {
	error
	on target
}

func (c conflict) Unwrap() error { return c.error }

// writing marks err with its statement's target, if it is a conflict.
func writing(on target, err error) error {
	if hasCode(err, codeWriteConflict) {
		return conflict{err, on}
	}
	return err
}

func targetOf(err error) target {
	c, _ := errors.AsType[conflict](err)
	return c.on
}

// tactics say how an attempt works.
type tactics struct {
	// deferGroups leaves placeholders for the next Read in place of promoting followers.
	deferGroups bool
	// probeHolders takes a locked holder of a key for read, and so does not replace it. A
	// follower cannot be in a Read, so its lock is waited for.
	probeHolders bool
	// oneSnapshot makes the transaction read every shard at one instant.
	oneSnapshot bool
}

// write describes a call that changes the store.
type write struct {
	// caller is the caller's transaction, or nil.
	caller *txn
	noWait bool
	// leased are the messages that the call settles.
	leased []*message
	tactics
}

// retrier paces the attempts of one call.
type retrier struct {
	s                    *store
	failures             int
	began, faultsBeganAt time.Time
}

func (s *store) newRetrier() *retrier { return &retrier{s: s, began: time.Now()} }

// pause waits before the next attempt. It returns an error if there must be none.
func (r *retrier) pause(ctx context.Context, err error) error {
	if !isTransient(err) {
		return err
	}
	switch {
	case targetOf(err) != noTarget:
		r.faultsBeganAt = time.Time{}
	case r.faultsBeganAt.IsZero():
		r.faultsBeganAt = time.Now()
	case time.Since(r.faultsBeganAt) > faultPatience:
		return err
	}
	if r.failures++; r.failures > persistent {
		r.s.sessions.endAbandoned(ctx)
	}
	// Pauses stay short at first, so that a call that lost is not overtaken again and again.
	return wait.For(ctx, backoff.After((r.failures+1)/2, time.Millisecond, 50*time.Millisecond))
}

// transact runs body once in the caller's transaction, or else in its own until one commits.
func (s *store) transact(ctx context.Context, w write, body func(*txn) error) error {
	if w.caller != nil {
		return body(w.caller)
	}
	conflicts := map[target]int{}
	for retry := s.newRetrier(); ; {
		err := s.attempt(ctx, w.tactics, body)
		if err == nil {
			return nil
		}
		on := targetOf(err)
		if conflicts[on]++; conflicts[on] >= persistent {
			if err := s.avoid(ctx, &w, on, time.Since(retry.began)); err != nil {
				return err
			}
		}
		if err := retry.pause(ctx, err); err != nil {
			return err
		}
	}
}

// avoid changes a call's tactics after persistent conflicts, or fails it with a LockedError.
func (s *store) avoid(ctx context.Context, w *write, on target, waited time.Duration) error {
	switch {
	case on == groupFollower, on == groupLock && waited > groupLockPatience:
		w.deferGroups = true
	case on == keyHolder && !w.probeHolders:
		w.probeHolders = true
	case (on == keyDocument || on == keyHolder) && w.noWait:
		s.sessions.endAbandoned(ctx)
		return &driver.LockedError{}
	case on == leasedMessage && w.noWait:
		locked, err := s.lockedAmong(ctx, w.leased)
		if err != nil || len(locked) == 0 {
			return err
		}
		s.sessions.endAbandoned(ctx)
		ids := make([]int64, len(locked))
		for i, m := range locked {
			ids[i] = m.ID.id()
		}
		return &driver.LockedError{IDs: ids}
	}
	return nil
}

// lockedAmong returns those of the messages that another transaction has locked. It finds them
// by writing to halves of the list, in transactions that it aborts. Among many locked messages
// it may also return some that are free: see bisect.
func (s *store) lockedAmong(ctx context.Context, msgs []*message) (locked []*message, _ error) {
	for _, own := range byPart(msgs) {
		found, err := bisect(own, func(some []*message) (bool, error) { return s.anyLocked(ctx, some) })
		if err != nil {
			return nil, err
		}
		locked = append(locked, found...)
	}
	return locked, nil
}

func (s *store) anyLocked(ctx context.Context, msgs []*message) (bool, error) {
	for retry := s.newRetrier(); ; {
		err := s.attempt(ctx, tactics{}, func(t *txn) error {
			return cmp.Or(t.touch(msgs), errRollBack)
		})
		if locked := hasCode(err, codeWriteConflict); locked || errors.Is(err, errRollBack) {
			return locked, nil
		}
		if err := retry.pause(ctx, err); err != nil {
			return false, err
		}
	}
}

// bisect returns the items that make a test fail. A transaction locks a run of neighbours, so
// a long run whose ends and one random item all fail is taken to fail whole. That keeps the
// number of tests far below the number of locked messages.
func bisect[T any](items []T, fails func([]T) (bool, error)) ([]T, error) {
	const longRun = 16
	if failed, err := fails(items); err != nil || !failed {
		return nil, err
	}
	whole := len(items) == 1
	if len(items) > longRun {
		for _, i := range []int{len(items) - 1, 0, rand.IntN(len(items))} {
			var err error
			if whole, err = fails(items[i : i+1]); err != nil {
				return nil, err
			} else if !whole {
				break
			}
		}
	}
	if whole {
		return items, nil
	}
	first, err := bisect(items[:len(items)/2], fails)
	if err != nil {
		return nil, err
	}
	second, err := bisect(items[len(items)/2:], fails)
	return slices.Concat(first, second), err
}
