package queue_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// lockedRow blocks each renewal that names message 3, as a row lock would.
type lockedRow struct{ *spy }

func (l lockedRow) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	// The pause lets the renewals that fall due together form a batch.
	time.Sleep(time.Millisecond)
	if slices.ContainsFunc(req.Leases, func(l driver.Lease) bool { return l.ID == 3 }) {
		<-ctx.Done()
		return driver.SettleResult{}, ctx.Err()
	}
	return l.spy.SetVisibility(ctx, req)
}

// work takes d, or less if its context ends.
func work(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func TestOneLockedRowCostsNoOtherHandlerItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q := open(t, lockedRow{newSpy()})
		send(t, q, "a", "b", "locked", "d", "e", "f")
		drain(t, q, queue.ConsumeOptions{Concurrency: 6}, func(ctx context.Context, m queue.Message) error {
			if err := work(ctx, time.Minute); (err != nil) != (m.ID == 3) {
				t.Errorf("message %d: %v", m.ID, err)
			}
			return nil
		})
	})
}

func TestOneHungRenewalDoublesNothing(t *testing.T) {
	for _, takes := range []time.Duration{11 * time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			s := newSpy()
			_, q := open(t, s)
			send(t, q, "a")
			s.on("SetVisibility", func(ctx context.Context) error {
				s.on("SetVisibility", nil)
				return work(ctx, time.Hour)
			})
			s.on("Delete", func(ctx context.Context) error { return work(ctx, time.Second) })
			var runs atomic.Int32
			drain(t, q, queue.ConsumeOptions{Concurrency: 2}, func(ctx context.Context, _ queue.Message) error {
				runs.Add(1)
				return work(ctx, takes)
			})
			equal(t, "runs", runs.Load(), 1)
		})
	}
}

func TestAHandlerThatIsSlowToStopKeepsItsLeaseAndIsSettled(t *testing.T) {
	for result, left := range map[error]int{nil: 0, errHandler: 1} {
		synctest.Test(t, func(t *testing.T) {
			_, q := open(t, newSpy())
			send(t, q, "a")
			abort := make(chan struct{})
			done := consumeLater(t.Context(), q, queue.ConsumeOptions{Abort: abort}, func(context.Context, queue.Message) error {
				time.Sleep(2 * time.Minute)
				return result
			})
			close(abort)
			time.Sleep(time.Minute)
			same(t, "read while it runs", bodies(read(t, q, 1)))
			ok(t, done())
			equal(t, "visible afterwards", len(read(t, q, 1)), left)
			equal(t, "stored", len(peek(t, q)), left)
		})
	}
}

func TestWithoutAnAtomicMoveAFailingDeleteMakesOneDeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		s.features.Move = false
		c, q := open(t, s)
		send(t, q, "a")
		s.on("Delete", failWith(errOutage))
		done := consumeLater(t.Context(), q, queue.ConsumeOptions{MaxAttempts: 1, UntilEmpty: true}, func(context.Context, queue.Message) error { return errHandler })
		time.Sleep(3 * time.Second)
		s.on("Delete", nil)
		ok(t, done())
		same(t, "dead letters", bodies(peek(t, c.Queue("jobs_dead"))), "a")
	})
}
