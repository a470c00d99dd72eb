package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/memory"
	"github.com/oneq-go/queue/internal/wait"
)

// demoQueue is made-up traffic on one queue.
type demoQueue struct {
	name string
	// perSecond is the mean rate of sends, and backlog how many there are at the start.
	perSecond float64
	backlog   int
	message   func(n int) queue.Outgoing
	settings  queue.Settings
	// workers each take about work for a message, and then return the result of fail if that is set.
	workers int
	work    time.Duration
	fail    func(queue.Message) error
}

// demoLimit is the length at which a demo queue or its dead-letter queue gets no more messages, so
// that a demo which is left running does not fill the memory.
const demoLimit = 20_000

var demoTenants = []string{"acme", "globex", "initech", "umbrella", "hooli", "stark", "wayne"}

func demoJSON(n int, format string, args ...any) queue.Outgoing {
	return queue.Outgoing{Body: fmt.Appendf(nil, format, args...), Headers: map[string]string{"tenant": demoTenants[n%len(demoTenants)]}}
}

var demoQueues = []demoQueue{
	{
		name: "emails", perSecond: 40, workers: 8, work: 150 * time.Millisecond, settings: queue.Settings{ArchiveFor: 2 * time.Minute},
		message: func(n int) queue.Outgoing {
			m := demoJSON(n, `{"to":"user%d@example.com","template":"receipt","order":{"id":%d,"total":%d.50,"paid":true}}`, n%977, 48000+n, 9+n%180)
			if n%20 == 0 {
				m.Delay = time.Minute
			}
			return m
		},
	},
	{
		name: "webhooks", perSecond: 12, backlog: 120, workers: 6, work: 200 * time.Millisecond,
		message: func(n int) queue.Outgoing {
			return demoJSON(n, `{"event":"invoice.paid","url":"https://hooks.example.com/%d","invoice":{"id":%d,"lines":[1,2]}}`, n%40, 7100+n)
		},
		fail: func(m queue.Message) error {
			switch {
			case m.ID%23 == 0:
				return queue.Permanent(fmt.Errorf("POST https://hooks.example.com/%d: 410 Gone", m.ID%40))
			case m.ID%9 == 0:
				return fmt.Errorf("POST https://hooks.example.com/%d: 503 Service Unavailable", m.ID%40)
			case m.ID%14 == 0:
				return fmt.Errorf("dial tcp 192.0.2.%d:443: i/o timeout", m.ID%200)
			}
			return nil
		},
	},
	{
		name: "thumbnails", perSecond: 14, backlog: 2400, workers: 4, work: 350 * time.Millisecond,
		message: func(n int) queue.Outgoing {
			return queue.Outgoing{Body: fmt.Appendf(nil, "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x01\x00\x00\x00\x01\x00\x08\x06 photo-%06d", n), Headers: map[string]string{"content-type": "image/png"}}
		},
	},
	{
		name: "billing", perSecond: 6, backlog: 60, workers: 4, work: 400 * time.Millisecond,
		message: func(n int) queue.Outgoing {
			m := demoJSON(n, `{"charge":%d,"amount":%d,"currency":"EUR"}`, 90000+n, 500+n%7*250)
			m.Group, m.Key = m.Headers["tenant"], fmt.Sprint("charge-", 90000+n)
			return m
		},
		fail: func(m queue.Message) error {
			if m.Group == "initech" {
				return errors.New("card declined: insufficient funds")
			}
			return nil
		},
	},
	{
		name: "search_index", perSecond: 90, workers: 8, work: 40 * time.Millisecond,
		message: func(n int) queue.Outgoing { return demoJSON(n, `{"reindex":"product","id":%d}`, n%5000) },
	},
	{
		name: "exports", perSecond: 0.3, backlog: 37, workers: 2, work: time.Second, settings: queue.Settings{Paused: true},
		message: func(n int) queue.Outgoing { return demoJSON(n, `{"export":"orders","format":"csv","page":%d}`, n) },
	},
	{name: "reports", workers: 1, work: time.Second},
}

// withDemo runs work on a store in memory that has made-up traffic.
func (a *app) withDemo(work func(*queue.Client) error) error {
	c := queue.New(memory.New())
	defer c.Close()
	if err := createDemo(a.stopping, c); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(a.stopping)
	var traffic sync.WaitGroup
	for _, d := range demoQueues {
		for _, run := range []func(context.Context, *queue.Client) error{d.produce, d.consume} {
			traffic.Go(func() {
				// A viewer may drop the queue, which ends its traffic.
				if err := run(ctx, c); err != nil && ctx.Err() == nil && !errors.Is(err, queue.ErrNoQueue) {
					a.stderr.report(err)
				}
			})
		}
	}
	defer traffic.Wait()
	defer stop()
	a.stderr.notef("this is a demo: its traffic is made up, and nothing is stored")
	return work(c)
}

func createDemo(ctx context.Context, c *queue.Client) error {
	var errs []error
	for _, d := range demoQueues {
		q, err := c.Create(ctx, d.name)
		if err != nil {
			return err
		}
		errs = append(errs, q.Configure(ctx, func(s *queue.Settings) { *s = d.settings }), d.send(ctx, q, 0, d.backlog))
	}
	for _, s := range []queue.Schedule{
		{Name: "daily-revenue", Cron: "0 3 * * *", Zone: "UTC", Message: queue.Outgoing{Body: []byte(`{"report":"revenue"}`)}},
		{Name: "usage", Cron: "@every 45s", Message: queue.Outgoing{Body: []byte(`{"report":"usage"}`)}},
	} {
		errs = append(errs, c.Queue("reports").Schedule(ctx, s))
	}
	for _, s := range []queue.Subscription{
		{Topic: "orders", Queue: "emails", ClientID: "mailer"},
		{Topic: "orders", Queue: "billing", Selector: "total > 0"},
		{Topic: "products", Queue: "search_index"},
	} {
		_, err := c.Subscribe(ctx, s)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (d demoQueue) send(ctx context.Context, q *queue.Queue, from, to int) error {
	var msgs []queue.Outgoing
	for n := from; n < to; n++ {
		msgs = append(msgs, d.message(n))
	}
	_, err := q.SendBatch(ctx, msgs)
	return err
}

// produce sends at a rate that rises and falls.
func (d demoQueue) produce(ctx context.Context, c *queue.Client) error {
	const step = 250 * time.Millisecond
	q, due, phase := c.Queue(d.name), float64(d.backlog), 2*math.Pi*rand.Float64()
	for ; wait.For(ctx, step) == nil; phase += 0.025 {
		m, err := q.Metrics(ctx)
		if err != nil {
			return err
		}
		dead, err := c.Queue(queue.DeadLetterName(d.name)).Metrics(ctx)
		if err != nil && !errors.Is(err, queue.ErrNoQueue) {
			return err
		}
		if max(m.Length, dead.Length) >= demoLimit {
			continue
		}
		sent := int(due)
		due += d.perSecond * step.Seconds() * (0.75 + 0.5*math.Sin(phase) + 0.5*rand.Float64())
		if err := d.send(ctx, q, sent, int(due)); err != nil {
			return err
		}
	}
	return nil
}

func (d demoQueue) consume(ctx context.Context, c *queue.Client) error {
	return c.Queue(d.name).Consume(ctx, func(ctx context.Context, m queue.Message) error {
		if err := wait.For(ctx, d.work/2+rand.N(d.work)); err != nil || d.fail == nil {
			return err
		}
		return d.fail(m)
	}, queue.ConsumeOptions{
		Concurrency: d.workers, MaxAttempts: 3, MinBackoff: 15 * time.Second, Archive: d.settings.ArchiveFor > 0,
		Abort: ctx.Done(), Logger: slog.New(slog.DiscardHandler),
	})
}
