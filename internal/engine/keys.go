package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/wait"
)

// retryKeyedFor is the longest that a send with an unknown outcome is tried again. It is long
// enough for a failover.
const retryKeyedFor = 30 * time.Second

// sendKeyed stores messages of which some have keys. If all have windows, a second try cannot
// store one twice, so it tries again when the outcome is unknown.
func (s Session) sendKeyed(ctx context.Context, to destination, msgs []driver.Outgoing) (driver.SendResult, error) {
	began := time.Now()
	res, unknown := s.sendWhenKeysAreFree(ctx, to, msgs)
	if unknown == nil || IsPermanent(unknown) || errors.Is(unknown, driver.ErrNotStored) {
		return res, unknown
	}
	// The other half of the window is the margin for a last try that commits late.
	retrying, cancel := context.WithTimeout(ctx, min(retryKeyedFor, shortestWindow(msgs)/2-time.Since(began)))
	defer cancel()
	for failures := 1; retrying.Err() == nil && !s.isClosing(); failures++ {
		if wait.For(retrying, backoff.After(failures, 10*time.Millisecond, time.Second)) != nil {
			break
		}
		res, err := s.sendWhenKeysAreFree(retrying, to, msgs)
		if err == nil {
			return res, nil
		}
		if IsPermanent(err) {
			break
		}
	}
	// A later error may say that nothing was stored, which is not true of the first try.
	return driver.SendResult{}, unknown
}

// shortestWindow is zero unless every message has a window that makes its repeat a duplicate.
func shortestWindow(msgs []driver.Outgoing) time.Duration {
	shortest := limits.Duration
	for i := range msgs {
		if msgs[i].Key == nil || msgs[i].Key.Optional {
			return 0
		}
		shortest = min(shortest, msgs[i].Key.Window)
	}
	return shortest
}

// sendWhenKeysAreFree waits for the open transactions that have taken the messages' keys. If one
// key of a batch is locked, each caller goes on alone, so that only that key's sender waits.
func (s Session) sendWhenKeysAreFree(ctx context.Context, to destination, msgs []driver.Outgoing) (res driver.SendResult, err error) {
	err = s.WhileLocked(ctx, func(wasLocked bool) (err error) {
		s.unbatched = s.unbatched || wasLocked
		res, err = s.submitSend(ctx, to, msgs)
		return err
	})
	if IsLocked(err) && !errors.Is(err, driver.ErrNotStored) {
		err = fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	return res, err
}

func (e *Engine) isClosing() bool { return e.calls.Load() >= closingBit }

// ListPage returns a page of the queue's held keys or of its groups, after the name after. A
// driver that lacks them has none.
func (q *Queue) ListPage(ctx context.Context, list driver.Listing, after string, most int) (driver.PeekResult, error) {
	op, has := "keys", q.HasKeys()
	if list == driver.ListGroups {
		op, has = "groups", q.HasGroups()
	}
	return CallOutsideTx(ctx, q, op, func() (driver.PeekResult, error) {
		if err := cmp.Or(CheckCount("max", most), checkLabel("name to start after", after)); err != nil {
			return driver.PeekResult{}, err
		}
		if !has {
			return driver.PeekResult{}, q.checkExists(ctx)
		}
		return q.driver.Peek(ctx, driver.PeekRequest{Queue: q.Name, List: list, AfterName: after, Max: cmp.Or(most, defaultPage)})
	})
}

// HoldKeys takes those of the keys that are free, each for what remains of its window.
func (q *Queue) HoldKeys(ctx context.Context, keys []driver.HeldKey) error {
	_, err := CallOutsideTx(ctx, q, "hold keys", func() (driver.SendResult, error) {
		if err := Require(q.HasKeys(), "deduplication keys"); err != nil {
			return driver.SendResult{}, err
		}
		return q.driver.Send(ctx, driver.SendRequest{Queue: q.Name, HoldKeys: keys})
	})
	return err
}
