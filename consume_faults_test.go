package queue_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func logHas(t *testing.T, log *storetest.Log, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !log.Has(text) {
			t.Errorf("the log lacks %q:\n%s", text, log)
		}
	}
}

// noCreate is a driver whose role may not create the dead-letter queue until it is allowed.
type noCreate struct {
	*spy
	allowed *atomic.Bool
}

func (n noCreate) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	switch {
	case strings.HasSuffix(req.Queue, "_dead") && !n.allowed.Load():
		return driver.CreateResult{}, errors.New("permission denied: run GRANT")
	case req.DryRun:
		return driver.CreateResult{}, nil
	}
	return n.spy.Create(ctx, req)
}

func TestAConsumerThatCannotDeadLetterSaysSoAndGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := noCreate{newSpy(), &atomic.Bool{}}
		d.features.DryRun = true
		c, q := open(t, d)
		var log storetest.Log
		ctx, stop := context.WithCancel(t.Context())
		done := consumeLater(ctx, q, queue.ConsumeOptions{Concurrency: 2, MaxAttempts: 3, Logger: log.Logger()}, func(_ context.Context, m queue.Message) error {
			if string(m.Body) == "bad" {
				return queue.Permanent(errHandler)
			}
			return nil
		})
		logHas(t, &log, "cannot use the dead-letter queue", "jobs_dead", "run GRANT")

		send(t, q, slices.Concat(slices.Repeat([]string{"bad"}, 4), slices.Repeat([]string{"good"}, 20))...)
		synctest.Wait()
		same(t, "left at once", bodies(peek(t, q)), "bad", "bad", "bad", "bad")
		logHas(t, &log, "it stays in its queue")

		d.allowed.Store(true)
		time.Sleep(time.Minute)
		equal(t, "dead letters once it may", len(peek(t, c.Queue("jobs_dead"))), 4)
		stop()
		ok(t, done())
	})
}

func TestTheLogNamesBothIDsOfADeadLetter(t *testing.T) {
	for _, atomicMove := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			s := newSpy()
			s.features.Move = atomicMove
			_, q := open(t, s)
			send(t, q, "good", "bad")
			var log storetest.Log
			drain(t, q, queue.ConsumeOptions{Logger: log.Logger()}, func(_ context.Context, m queue.Message) error {
				if string(m.Body) == "bad" {
					return queue.Permanent(errHandler)
				}
				return nil
			})
			logHas(t, &log, " id=2 ", " dead_letter=jobs_dead dead_letter_id=1")
		})
	}
}

func TestALeaseCountsFromBeforeTheRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		_, q := open(t, s)
		send(t, q, "a")
		s.onceDone("Read", func(ctx context.Context) error { return work(ctx, 400*time.Millisecond) })
		s.on("SetVisibility", failWith(errOutage))
		drain(t, q, queue.ConsumeOptions{Visibility: 2 * time.Second}, func(ctx context.Context, m queue.Message) error {
			<-ctx.Done()
			equal(t, "time from the lease's end until the cancellation", time.Since(m.VisibleAt), 0)
			is(t, context.Cause(ctx), errOutage)
			return nil
		})
	})
}

func TestALeaseCountsFromBeforeItsRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		_, q := open(t, s)
		send(t, q, "a")
		s.onceDone("SetVisibility", func(ctx context.Context) error {
			s.on("SetVisibility", failWith(errOutage))
			return work(ctx, 400*time.Millisecond)
		})
		drain(t, q, queue.ConsumeOptions{Visibility: 3 * time.Second}, func(ctx context.Context, _ queue.Message) error {
			<-ctx.Done()
			equal(t, "time from the lease's end until the cancellation", time.Since(peek(t, q)[0].VisibleAt), 0)
			return nil
		})
	})
}

func TestNoHandlerStartsOnALeaseThatASlowReadUsedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		_, q := open(t, s)
		send(t, q, "taken by another", "still ours")
		s.onceDone("Read", func(ctx context.Context) error {
			s.onceDone("Read", nil)
			time.Sleep(2 * time.Second)
			res, err := s.Driver.Read(ctx, driver.ReadRequest{Queue: "jobs", Max: 1, Visibility: time.Hour})
			ok(t, err)
			_, err = s.Driver.Delete(ctx, driver.SettleRequest{Queue: "jobs", Leases: []driver.Lease{res.Messages[0].Lease}})
			return err
		})
		var ran []string
		drain(t, q, queue.ConsumeOptions{Concurrency: 2, Visibility: time.Second}, func(ctx context.Context, m queue.Message) error {
			ran = append(ran, string(m.Body))
			return work(ctx, 5*time.Second)
		})
		same(t, "ran", ran, "still ours")
	})
}

func TestStopTimeoutHoldsAgainstAHandlerThatIgnoresItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q := open(t, newSpy())
		send(t, q, "a")
		var log storetest.Log
		ctx, stop := context.WithCancel(t.Context())
		done := consumeLater(ctx, q, queue.ConsumeOptions{StopTimeout: time.Second, Logger: log.Logger()}, func(context.Context, queue.Message) error {
			time.Sleep(time.Hour)
			return nil
		})
		start := time.Now()
		stop()
		is(t, done(), context.DeadlineExceeded)
		equal(t, "time to stop", time.Since(start), 6*time.Second)
		logHas(t, &log, "handler ignores its cancelled context", "id=1")

		// The next reader has the same receipt, which the first handler's success must not use.
		msgs, err := q.Read(t.Context(), queue.ReadOptions{Visibility: 2 * time.Hour})
		ok(t, err)
		equal(t, "read count", msgs[0].ReadCount, 1)
		time.Sleep(90 * time.Minute)
		equal(t, "end of the next reader's lease", peek(t, q)[0].VisibleAt, msgs[0].VisibleAt)
	})
}

// uncounted is a driver that must not be asked to count.
type uncounted struct{ *spy }

func (uncounted) Metrics(context.Context, driver.MetricsRequest) (driver.MetricsResult, error) {
	panic("Metrics scans the whole queue")
}

func TestUntilEmptyDoesNotCountTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q := open(t, uncounted{newSpy()})
		_, err := q.Send(t.Context(), queue.Outgoing{Delay: time.Minute})
		ok(t, err)
		drain(t, q, queue.ConsumeOptions{}, func(context.Context, queue.Message) error { return nil })
		equal(t, "messages left", len(peek(t, q)), 0)
	})
}

func TestAFailedUndoIsLoggedToTheDriversLogger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log storetest.Log
		s := noUnread{newSpy()}
		s.features.Logger = log.Logger()
		_, q := open(t, s)
		send(t, q, "a")
		hook, release := hold()
		s.onceDone("Read", hook)
		ctx, leave := context.WithCancel(t.Context())
		left := readLater(ctx, q, queue.ReadOptions{})
		leave()
		_, err := left()
		is(t, err, context.Canceled)
		release()
		synctest.Wait()
		logHas(t, &log, "cannot undo a cancelled Read", errOutage.Error())
	})
}

type noUnread struct{ *spy }

func (noUnread) Unread(context.Context, driver.SettleRequest) (driver.SettleResult, error) {
	return driver.SettleResult{}, errOutage
}
