package queue_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// picky is a driver on which the Delete of one message fails, with whatever err holds.
type picky struct {
	*spy
	id  int64
	err *atomic.Pointer[error]
}

func newPicky(id int64, err error) picky {
	p := picky{newSpy(), id, &atomic.Pointer[error]{}}
	p.features.NoWait = true
	p.err.Store(&err)
	return p
}

func (p picky) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	// The pause lets concurrent calls form a batch.
	time.Sleep(time.Millisecond)
	if err := p.err.Load(); err != nil && slices.ContainsFunc(req.Leases, func(l driver.Lease) bool { return l.ID == p.id }) {
		return driver.SettleResult{}, *err
	}
	return p.spy.Delete(ctx, req)
}

func TestALockedOrRefusedDeleteFailsOnlyItsCaller(t *testing.T) {
	for fault, want := range map[error]error{&driver.LockedError{IDs: []int64{20}}: context.DeadlineExceeded, queue.ErrInvalid: queue.ErrInvalid} {
		synctest.Test(t, func(t *testing.T) {
			_, q := open(t, newPicky(20, fault))
			send(t, q, slices.Repeat([]string{"m"}, 41)...)
			var wg sync.WaitGroup
			start := time.Now()
			for _, m := range read(t, q, 41) {
				wg.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
					defer cancel()
					if err := q.Delete(ctx, m.Receipt); m.ID == 20 {
						is(t, err, want)
					} else if err != nil || time.Since(start) > 50*time.Millisecond {
						t.Errorf("the Delete of message %d gave %v after %v", m.ID, err, time.Since(start))
					}
				})
				synctest.Wait()
			}
			wg.Wait()
			equal(t, "messages left", len(peek(t, q)), 1)
		})
	}
}

func TestAMessageThatCannotBeSettledHoldsNoWorker(t *testing.T) {
	for _, fault := range []error{&driver.LockedError{IDs: []int64{1}}, errOutage} {
		synctest.Test(t, func(t *testing.T) {
			p := newPicky(1, fault)
			_, q := open(t, p)
			send(t, q, "stuck", "b", "c")
			var runs atomic.Int32
			done := consumeLater(t.Context(), q, queue.ConsumeOptions{UntilEmpty: true}, func(context.Context, queue.Message) error {
				runs.Add(1)
				return nil
			})
			time.Sleep(time.Second)
			same(t, "left after a second", bodies(peek(t, q)), "stuck")
			p.err.Store(nil)
			ok(t, done())
			equal(t, "runs", runs.Load(), 3)
		})
	}
}

func TestAWaitForALockEndsAtTheStoresOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPicky(1, &driver.LockedError{IDs: []int64{1}})
		p.features.LockTimeout = time.Minute
		_, q := open(t, p)
		send(t, q, "a")
		start := time.Now()
		err := q.Delete(t.Context(), read(t, q, 1)[0].Receipt)
		if _, locked := errors.AsType[*driver.LockedError](err); !locked || time.Since(start).Truncate(time.Second) != time.Minute {
			t.Errorf("Delete gave %v after %v", err, time.Since(start))
		}
	})
}

// losesRace is a driver on which a transaction has kept the lock of a message that another Read won.
type losesRace struct {
	*spy
	id     int64
	locked *atomic.Bool
}

func (r losesRace) settle(ctx context.Context, req driver.SettleRequest, call func(context.Context, driver.SettleRequest) (driver.SettleResult, error)) (driver.SettleResult, error) {
	if r.locked.Load() && slices.ContainsFunc(req.Leases, func(l driver.Lease) bool { return l.ID == r.id }) {
		return driver.SettleResult{}, &driver.LockedError{IDs: []int64{r.id}}
	}
	return call(ctx, req)
}

func (r losesRace) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return r.settle(ctx, req, r.spy.Unread)
}

func (r losesRace) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return r.settle(ctx, req, r.spy.Archive)
}

func TestAReadDoesNotWaitForTheLockOfAMessageThatHasExpired(t *testing.T) {
	for _, notes := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			d := losesRace{newSpy(), 2, &atomic.Bool{}}
			d.features.NoWait, d.features.Notes = true, notes
			d.locked.Store(true)
			_, q := open(t, d)
			expiring := queue.Outgoing{Body: []byte("expired"), TTL: time.Second}
			_, err := q.SendBatch(t.Context(), []queue.Outgoing{expiring, expiring, expiring, {Body: []byte("live")}})
			ok(t, err)
			time.Sleep(time.Second)
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			got, err := q.Read(ctx, queue.ReadOptions{Max: 4})
			ok(t, err)
			same(t, "read", bodies(got), "live")
			ok(t, q.Delete(ctx, got[0].Receipt))
			if left := peek(t, q); len(left) != 1 || left[0].ID != d.id {
				t.Errorf("left in the queue: %v, want only the locked message", left)
			}

			d.locked.Store(false)
			time.Sleep(time.Minute)
			same(t, "read after the lease", bodies(read(t, q, 4)))
			equal(t, "messages left", len(peek(t, q)), 0)
		})
	}
}

func TestAReadDoesNotWaitForTheLockOfAMessageThatIsOverTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := losesRace{newSpy(), 2, &atomic.Bool{}}
		d.features.NoWait, d.features.Records = true, true
		d.locked.Store(true)
		_, q := open(t, d)
		ok(t, q.Configure(t.Context(), func(s *queue.Settings) { s.Rate = queue.Rate{Count: 3, Per: time.Hour} }))
		send(t, q, "allowed", "locked", "released", "a", "b")
		// Another client spends most of the rate between this client's claim and its charge.
		_, other := open(t, d)
		d.onceDone("Read", func(context.Context) error {
			d.onceDone("Read", nil)
			_, err := other.Read(t.Context(), queue.ReadOptions{Max: 2})
			return err
		})
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		got, err := q.Read(ctx, queue.ReadOptions{Max: 3})
		ok(t, err)
		same(t, "read", bodies(got), "allowed")
		ready, err := q.Peek(ctx, queue.PeekOptions{State: queue.Ready})
		ok(t, err)
		same(t, "ready", bodies(ready), "released")
	})
}

// rollsBack is a driver on which a transaction's Delete has no effect but to lock the message.
type rollsBack struct {
	*spy
	locked *atomic.Bool
}

func (rollsBack) Kind() string { return "test" }

func (r rollsBack) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	if req.Tx == nil {
		return r.spy.Delete(ctx, req)
	}
	r.locked.Store(true)
	return driver.SettleResult{Held: []bool{true}}, nil
}

func TestAHandlersTransactionStandsInForItsLease(t *testing.T) {
	for _, commits := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			d := rollsBack{newSpy(), &atomic.Bool{}}
			d.features.Tx, d.features.NoWait = true, true
			d.on("SetVisibility", func(context.Context) error {
				if d.locked.Load() {
					return &driver.LockedError{IDs: []int64{1}}
				}
				return nil
			})
			_, q := open(t, d)
			send(t, q, "a")
			err := consumeLater(t.Context(), q, queue.ConsumeOptions{}, func(ctx context.Context, m queue.Message) error {
				ok(t, q.With(d).Delete(ctx, m.Receipt))
				ok(t, work(ctx, time.Hour))
				if commits {
					ok(t, q.Delete(ctx, m.Receipt))
				} else {
					equal(t, "messages that another reader gets", len(read(t, q, 1)), 1)
				}
				d.locked.Store(false)
				equal(t, "cancelled", work(ctx, time.Second) != nil, !commits)
				return queue.Halt(errHandler)
			})()
			is(t, err, errHandler)
		})
	}
}
