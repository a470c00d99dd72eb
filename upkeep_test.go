package queue_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/memory"
)

// sharedStore is one client's view of a memory store that several share. It has every feature,
// with batching on.
type sharedStore struct {
	driver.Driver
	log        bytes.Buffer
	lookups    atomic.Int64
	failLookup atomic.Bool
	// loseReplies is how many of the next sends are stored and then fail.
	loseReplies atomic.Int64
}

func (s *sharedStore) Close() error { return nil }

func (s *sharedStore) Features() driver.Features {
	f := s.Driver.Features()
	f.Ungrouped, f.Logger = false, slog.New(slog.NewTextHandler(&s.log, nil))
	return f
}

func (s *sharedStore) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	if req.List == driver.ListRecords {
		if s.lookups.Add(1); s.failLookup.Load() {
			return driver.PeekResult{}, errOutage
		}
	}
	return s.Driver.Peek(ctx, req)
}

func (s *sharedStore) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	res, err := s.Driver.Send(ctx, req)
	if s.loseReplies.Add(-1) >= 0 {
		return driver.SendResult{}, errOutage
	}
	return res, err
}

func twoClients(t *testing.T) (a, b *queue.Queue, storeOfB *sharedStore) {
	store := memory.New()
	storeOfB = &sharedStore{Driver: store}
	_, a = open(t, &sharedStore{Driver: store})
	_, b = open(t, storeOfB)
	return a, b, storeOfB
}

func TestAFailedLookupKeepsTheLastSettingsAndIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admin, worker, store := twoClients(t)
		send(t, admin, "a")
		ok(t, admin.Pause(t.Context()))
		same(t, "paused", bodies(read(t, worker, 1)))
		store.failLookup.Store(true)
		ok(t, admin.Resume(t.Context()))
		for range 10 {
			time.Sleep(time.Second)
			same(t, "while lookups fail", bodies(read(t, worker, 1)))
		}
		equal(t, "warnings", strings.Count(store.log.String(), "cannot look up"), 1)
		store.failLookup.Store(false)
		time.Sleep(time.Second)
		same(t, "after they work again", bodies(read(t, worker, 1)), "a")
	})
}

func TestReadsShareOneLookup(t *testing.T) {
	for _, failing := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			_, q, store := twoClients(t)
			store.failLookup.Store(failing)
			for range 100 {
				send(t, q, "a")
				same(t, "read", bodies(read(t, q, 1)), "a")
			}
			equal(t, "lookups", store.lookups.Load(), 1)
			time.Sleep(time.Hour)
			equal(t, "lookups of a client that is not in use", store.lookups.Load(), 1)
		})
	}
}

func TestASendWithAWindowOutlastsLostReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q, store := twoClients(t)
		store.loseReplies.Store(5)
		sent, err := q.SendKeyed(t.Context(), queue.Outgoing{Body: []byte("once"), Key: "k", KeyWindow: time.Hour})
		ok(t, err)
		same(t, "sent", sent, queue.Sent{ID: 1, Duplicate: true})

		// A key without a window may be free again by the second try.
		store.loseReplies.Store(1)
		_, err = q.Send(t.Context(), queue.Outgoing{Body: []byte("unknown"), Key: "other"})
		is(t, err, errOutage)

		store.loseReplies.Store(1000)
		began := time.Now()
		_, err = q.Send(t.Context(), queue.Outgoing{Body: []byte("short"), Key: "third", KeyWindow: 4 * time.Second})
		is(t, err, errOutage)
		equal(t, "time spent on retries", time.Since(began), 2*time.Second)
		same(t, "stored", bodies(peek(t, q)), "once", "unknown", "short")
	})
}

func TestSchedulesTickWhileEveryHandlerIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		admin, worker, _ := twoClients(t)
		send(t, admin, "slow")
		ctx, stop := context.WithCancel(t.Context())
		done := later(func() (struct{}, error) {
			return struct{}{}, worker.Consume(ctx, func(context.Context, queue.Message) error { <-ctx.Done(); return nil }, queue.ConsumeOptions{})
		})
		time.Sleep(time.Second)
		ok(t, admin.Schedule(t.Context(), queue.Schedule{Name: "s", Cron: "@every 10s", Message: text("tick")}))
		declared := time.Now()
		time.Sleep(35 * time.Second)
		stop()
		_, err := done()
		ok(t, err)
		var ticks []time.Duration
		for _, m := range peek(t, admin) {
			ticks = append(ticks, m.EnqueuedAt.Sub(declared))
		}
		same(t, "ticks", ticks, 10*time.Second, 20*time.Second, 30*time.Second)
	})
}

func TestUpkeepServesQueuesThatNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := open(t, memory.New())
		ctx, stop := context.WithCancel(t.Context())
		done := later(func() (struct{}, error) { return struct{}{}, c.Upkeep(ctx) })
		time.Sleep(time.Minute)
		q, err := c.Create(ctx, "later")
		ok(t, err)
		ok(t, q.Configure(ctx, func(s *queue.Settings) { s.ArchiveFor = 10 * time.Minute }))
		ok(t, q.Schedule(ctx, queue.Schedule{Name: "s", Cron: "30 0 * * *", Message: queue.Outgoing{TTL: time.Minute}}))
		time.Sleep(time.Until(time.Date(2000, 1, 1, 0, 33, 0, 0, time.UTC)))
		m, err := q.Get(ctx, 1)
		ok(t, err)
		equal(t, "state", m.State, queue.Archived)
		equal(t, "last error", m.LastError, "expired")
		equal(t, "read count", m.ReadCount, 0)
		time.Sleep(12 * time.Minute)
		_, err = q.Get(ctx, 1)
		is(t, err, queue.ErrNoMessage)
		stop()
		_, err = done()
		ok(t, err)
	})
}

func TestAReadGetsPastALongRunOfExpiredMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q, _ := twoClients(t)
		msgs := make([]queue.Outgoing, 3000)
		for i := range msgs {
			msgs[i].TTL = time.Second
		}
		_, err := q.SendBatch(t.Context(), append(msgs, text("a"), text("b"), text("c")))
		ok(t, err)
		time.Sleep(time.Second)
		for _, want := range []string{"a", "b", "c"} {
			got := read(t, q, 1)
			same(t, "read", bodies(got), want)
			equal(t, "read count", got[0].ReadCount, 1)
		}
		n, err := q.ArchiveSize(t.Context())
		ok(t, err)
		equal(t, "archived", n, 3000)
	})
}

func TestTheRateIsReachedByConsumersThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, _ := twoClients(t)
		_, err := a.SendBatch(t.Context(), make([]queue.Outgoing, 2000))
		ok(t, err)
		ok(t, a.Configure(t.Context(), func(s *queue.Settings) { s.Rate = queue.Rate{Count: 100, Per: time.Second} }))
		ctx, stop := context.WithTimeout(t.Context(), 9500*time.Millisecond)
		defer stop()
		var handled atomic.Int64
		consume := func(q *queue.Queue) func() (struct{}, error) {
			return later(func() (struct{}, error) {
				return struct{}{}, q.Consume(ctx, func(_ context.Context, m queue.Message) error {
					handled.Add(int64(m.ReadCount))
					return nil
				}, queue.ConsumeOptions{Concurrency: 7})
			})
		}
		first, second := consume(a), consume(b)
		_, errA := first()
		_, errB := second()
		ok(t, errors.Join(errA, errB))
		equal(t, "deliveries", handled.Load(), 1000)
	})
}

// forgetful is a released wrapper that builds requests of its own, and so drops the newer fields.
type forgetful struct{ driver.Driver }

func (f forgetful) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	return f.Driver.Send(ctx, driver.SendRequest{Queue: req.Queue, Messages: req.Messages})
}

func (f forgetful) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	return f.Driver.Peek(ctx, driver.PeekRequest{Queue: req.Queue, Archived: req.Archived, After: req.After, Max: req.Max})
}

func TestAWrapperThatDropsNewFieldsKeepsWorking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q := open(t, forgetful{memory.New()})
		send(t, q, "a")
		is(t, q.Pause(t.Context()), errors.ErrUnsupported)
		same(t, "read", bodies(read(t, q, 1)), "a")
	})
}

// ownSends is a released wrapper that builds only its SendRequests anew.
type ownSends struct{ driver.Driver }

func (o ownSends) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	return forgetful(o).Send(ctx, req)
}

func TestAWrapperThatDropsSwapsSendsNoTicks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &sharedStore{Driver: memory.New()}
		_, admin := open(t, store)
		_, worker := open(t, ownSends{store})
		ok(t, admin.Schedule(t.Context(), queue.Schedule{Name: "s", Cron: "@every 1h", Message: text("tick")}))
		time.Sleep(time.Hour)
		for range 3 {
			same(t, "read through the wrapper", bodies(read(t, worker, 10)))
			time.Sleep(3 * time.Second)
		}
		equal(t, "warnings", strings.Count(store.log.String(), "a wrapper must pass on"), 1)
		same(t, "read without it", bodies(read(t, admin, 10)), "tick")
	})
}

// anyTx is a store that takes transactions, and commits each call at once.
type anyTx struct{ driver.Driver }

func (anyTx) Kind() string { return "anyTx" }

func (s anyTx) Features() driver.Features {
	f := s.Driver.Features()
	f.Tx = true
	return f
}

func TestReadsInTransactionsDoUpkeepToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q := open(t, anyTx{memory.New()})
		ok(t, q.Schedule(t.Context(), queue.Schedule{Name: "s", Cron: "@every 1h", Message: text("tick")}))
		time.Sleep(time.Hour)
		got := read(t, q.With(anyTx{}), 10)
		time.Sleep(time.Second)
		same(t, "read", bodies(append(got, read(t, q.With(anyTx{}), 10)...)), "tick")
	})
}

// slowArchive is a store whose Archive takes a minute.
type slowArchive struct{ driver.Driver }

func (s slowArchive) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	time.Sleep(time.Minute)
	return s.Driver.Archive(ctx, req)
}

func TestAReadThatIsSlowToArchiveClaimsNoMessageTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q := open(t, slowArchive{memory.New()})
		_, err := q.SendBatch(t.Context(), []queue.Outgoing{{TTL: time.Second}, text("a")})
		ok(t, err)
		time.Sleep(time.Second)
		same(t, "read", bodies(read(t, q, 2)), "a")
	})
}

func TestActionOfTellsWhatAHandlerAskedFor(t *testing.T) {
	for _, c := range []struct {
		err    error
		action queue.Action
		after  time.Duration
	}{
		{nil, queue.ActionSettle, 0},
		{errOutage, queue.ActionRetry, 0},
		{queue.RetryAfter(time.Second, errOutage), queue.ActionRetryAfter, time.Second},
		{errors.Join(queue.Permanent(errOutage)), queue.ActionDeadLetter, 0},
		{queue.Snooze(time.Minute), queue.ActionSnooze, time.Minute},
		{queue.Halt(errOutage), queue.ActionHalt, 0},
	} {
		if action, after := queue.ActionOf(c.err); action != c.action || after != c.after {
			t.Errorf("%v: got %s after %v, want %s after %v", c.err, action, after, c.action, c.after)
		}
	}
}

func TestOnlyAReadOutsideATransactionStartsTheSearchForExpiredMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q := open(t, anyTx{memory.New()})
		live := queue.Outgoing{Body: []byte("live"), TTL: time.Hour}
		_, err := q.SendBatch(t.Context(), []queue.Outgoing{live, live, live, {TTL: time.Second, Priority: queue.Low}})
		ok(t, err)
		time.Sleep(time.Minute)
		for i, reader := range []*queue.Queue{q.With(anyTx{}), q.With(anyTx{}), q} {
			same(t, "read", bodies(read(t, reader, 1)), "live")
			synctest.Wait()
			if n, err := q.ArchiveSize(t.Context()); err != nil || n != int64(i/2) {
				t.Errorf("after Read %d the archive has %d messages (%v)", i+1, n, err)
			}
		}
	})
}
