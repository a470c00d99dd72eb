package queue_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/poll"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

// polling is a driver that polls for all its waiting queues, as the SQL drivers do.
type polling struct {
	*spy
	poller *poll.Poller
	polls  atomic.Int64
}

func newPolling(logger *slog.Logger) *polling {
	p := &polling{spy: newSpy()}
	p.features.Watch = true
	p.poller = poll.New(logger, func(ctx context.Context, queues []string) ([]string, error) {
		p.polls.Add(1)
		return spied(ctx, p.spy, "poll", len(queues), func(ctx context.Context, queues []string) (due []string, _ error) {
			for _, name := range queues {
				if m, err := p.Metrics(ctx, driver.MetricsRequest{Queue: name}); err != nil || m.Visible > 0 {
					due = append(due, name)
				}
			}
			return due, nil
		}, queues)
	})
	return p
}

func (p *polling) Watch(_ context.Context, req driver.WatchRequest) (driver.WatchResult, error) {
	return p.poller.Watch(req), nil
}

func (p *polling) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	res, err := p.spy.Read(ctx, req)
	res.PollID = p.poller.ID(req.Queue)
	return res, err
}

func (p *polling) Close() error {
	p.poller.Close()
	return nil
}

func TestIdleConsumersShareOnePollAndSeeAMessageWithinIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPolling(slog.Default())
		c, _ := open(t, p)
		ctx, stop := context.WithCancel(t.Context())
		var runs atomic.Int32
		var consumers []func() error
		for i := range 100 {
			name := fmt.Sprint("jobs", i)
			if i == 0 {
				name = "jobs"
			}
			q, err := c.Create(ctx, name)
			ok(t, err)
			consumers = append(consumers, consumeLater(ctx, q, queue.ConsumeOptions{}, func(context.Context, queue.Message) error {
				runs.Add(1)
				return nil
			}))
		}
		time.Sleep(2*time.Minute + time.Millisecond)
		equal(t, "reads in two minutes", len(p.seen("Read")), 100)
		equal(t, "polls in two minutes", p.polls.Load(), 480)
		sendElsewhere(t, p.spy, 1)
		time.Sleep(250 * time.Millisecond)
		equal(t, "runs", runs.Load(), 1)

		stop()
		for _, done := range consumers {
			ok(t, done())
		}
		polls := p.polls.Load()
		time.Sleep(time.Hour)
		equal(t, "polls with nobody waiting", p.polls.Load(), polls)
	})
}

func TestReadsPollForThemselvesWhileThePollFailsOrStalls(t *testing.T) {
	for _, fault := range []func(context.Context) error{failWith(errOutage), func(ctx context.Context) error { return work(ctx, time.Hour) }} {
		synctest.Test(t, func(t *testing.T) {
			var log storetest.Log
			p := newPolling(log.Logger())
			p.on("poll", fault)
			_, q := open(t, p)
			result := readLater(t.Context(), q, queue.ReadOptions{Wait: time.Hour})
			time.Sleep(time.Minute + time.Millisecond)
			sendElsewhere(t, p.spy, 1)
			if wait := servedAfter(t, time.Now(), result); wait > 2*time.Second {
				t.Errorf("the message was read after %v", wait)
			}
			logHas(t, &log, "cannot poll")
		})
	}
}

func TestASlowPollStartsNoStormOfReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPolling(slog.Default())
		p.on("poll", func(ctx context.Context) error { return work(ctx, 1500*time.Millisecond) })
		c, _ := open(t, p)
		for i := range 500 {
			q, err := c.Create(t.Context(), fmt.Sprint("jobs", i))
			ok(t, err)
			readLater(t.Context(), q, queue.ReadOptions{Wait: time.Hour})
		}
		time.Sleep(2 * time.Second)
		equal(t, "reads after the first 500", len(p.seen("Read"))-500, 50)
	})
}

// prefixed is a wrapper from before its driver had a Watch, which it therefore does not rename.
type prefixed struct{ driver.Driver }

func (p prefixed) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	req.Queue = "jobs"
	return p.Driver.Read(ctx, req)
}

func TestAWrapperThatRenamesReadButNotWatchIsStillPolled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPolling(slog.Default())
		c, _ := open(t, prefixed{p})
		q, err := c.Create(t.Context(), "unprefixed")
		ok(t, err)
		result := readLater(t.Context(), q, queue.ReadOptions{Wait: time.Hour})
		sendElsewhere(t, p.spy, 1)
		equal(t, "wait", servedAfter(t, time.Now(), result), 250*time.Millisecond)
	})
}
