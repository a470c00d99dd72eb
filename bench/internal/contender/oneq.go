package contender

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/driver"
	_ "github.com/oneq-go/queue/drivers/jeus/mysql"    // jeus+mysql:
	_ "github.com/oneq-go/queue/drivers/jeus/postgres" // jeus+postgres:
	_ "github.com/oneq-go/queue/drivers/jeus/sqlite"   // sqlite:
	_ "github.com/oneq-go/queue/drivers/memory"        // memory:
	_ "github.com/oneq-go/queue/drivers/mysql"         // mysql:
	_ "github.com/oneq-go/queue/drivers/postgres"      // postgres:
)

const queueName = "bench"

// Oneq is oneq on a store, through its public API. The zero options are its defaults.
type Oneq struct {
	Store Store
	// Option is added to the URL.
	Option string
	// Create has the options of the queue.
	Create []queue.CreateOption
	// Wrap, if set, comes between the core and the driver.
	Wrap func(driver.Driver) driver.Driver

	// friendica puts the queue in Friendica's table.
	friendica bool
}

// As returns the contender of that name.
func (o Oneq) As(name string) Contender {
	return Contender{Name: name, Ours: true, Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
		return o.open(ctx, cleanup)
	}}
}

func (o Oneq) open(ctx context.Context, cleanup *workload.Cleanup) (*OneqQueue, error) {
	place, err := o.Store.scratch(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	q := &OneqQueue{options: o, place: place, name: queueName}
	if o.friendica {
		if err := createWorkerQueue(ctx, place); err != nil {
			return nil, err
		}
		q.name = friendicaCommand
	}
	if err := q.Reopen(ctx); err != nil {
		return nil, err
	}
	cleanup.Add(q.Shut)
	if !o.friendica {
		_, err = q.Client.Create(ctx, q.name, o.Create...)
	}
	return q, err
}

// Unbatched turns off the core's batching of concurrent calls.
func Unbatched(d driver.Driver) driver.Driver { return unbatched{d} }

type unbatched struct{ driver.Driver }

func (u unbatched) Features() driver.Features {
	features := u.Driver.Features()
	features.Ungrouped = true
	return features
}

// OneqQueue is the queue that a [Oneq] contender opens.
type OneqQueue struct {
	Client *queue.Client
	Queue  *queue.Queue

	options     Oneq
	place, name string
}

func (q *OneqQueue) url() string {
	url := q.options.Store.url(q.place)
	if q.options.Option != "" {
		url = withOption(url, q.options.Option)
	}
	return url
}

// Reopen implements [workload.Reopener].
func (q *OneqQueue) Reopen(ctx context.Context) error {
	d, err := driver.Open(ctx, q.url())
	if err != nil {
		return err
	}
	if q.options.Wrap != nil {
		d = q.options.Wrap(d)
	}
	q.Client = queue.New(d)
	q.Queue = q.Client.Queue(q.name)
	return nil
}

// Shut implements [workload.Reopener].
func (q *OneqQueue) Shut() error {
	client := q.Client
	if client == nil {
		return nil
	}
	q.Client, q.Queue = nil, nil
	return client.Close()
}

// Outgoing returns a message like the given one for each body.
func Outgoing(like queue.Outgoing, bodies [][]byte) []queue.Outgoing {
	batch := make([]queue.Outgoing, len(bodies))
	for i, body := range bodies {
		batch[i] = like
		batch[i].Body = body
	}
	return batch
}

// Send implements [workload.Queue].
func (q *OneqQueue) Send(ctx context.Context, bodies [][]byte) (err error) {
	if len(bodies) == 1 {
		_, err = q.Queue.Send(ctx, queue.Outgoing{Body: bodies[0]})
	} else {
		_, err = q.Queue.SendBatch(ctx, Outgoing(queue.Outgoing{}, bodies))
	}
	return err
}

// Forever is a delay or lease that is longer than any run.
const Forever = 24 * time.Hour

// SendDelayed implements [workload.Delayer].
func (q *OneqQueue) SendDelayed(ctx context.Context, bodies [][]byte) error {
	_, err := q.Queue.SendBatch(ctx, Outgoing(queue.Outgoing{Delay: Forever}, bodies))
	return err
}

// Take implements [workload.Taker].
func (q *OneqQueue) Take(ctx context.Context, limit int, got func([]byte)) (int, error) {
	messages, err := q.Queue.Read(ctx, queue.ReadOptions{Max: limit})
	if err != nil || len(messages) == 0 {
		return 0, err
	}
	receipts := make([]queue.Receipt, len(messages))
	for i := range messages {
		got(messages[i].Body)
		receipts[i] = messages[i].Receipt
	}
	return len(messages), q.Queue.Delete(ctx, receipts...)
}

// Lease implements [workload.Leaser].
func (q *OneqQueue) Lease(ctx context.Context, limit int, got func([]byte)) (int, error) {
	messages, err := q.Queue.Read(ctx, queue.ReadOptions{Max: limit, Visibility: Forever})
	for i := range messages {
		got(messages[i].Body)
	}
	return len(messages), err
}

// Sibling creates another queue in the same store, through the same client.
func (q *OneqQueue) Sibling(ctx context.Context, name string) (*OneqQueue, error) {
	created, err := q.Client.Create(ctx, name)
	return &OneqQueue{Client: q.Client, Queue: created, options: q.options, place: q.place, name: name}, err
}

// Consume implements [workload.Consumer].
func (q *OneqQueue) Consume(ctx context.Context, workers int, got func([]byte)) error {
	return q.Queue.Consume(ctx, func(_ context.Context, m queue.Message) error {
		got(m.Body)
		return nil
	}, queue.ConsumeOptions{Concurrency: workers})
}

// List implements [workload.Lister].
func (q *OneqQueue) List(ctx context.Context, got func([]byte)) error {
	for options := (queue.PeekOptions{Max: 2000}); ; {
		page, err := q.Queue.Peek(ctx, options)
		if err != nil || len(page) == 0 {
			return err
		}
		for i := range page {
			got(page[i].Body)
		}
		options.After = page[len(page)-1].ID
	}
}

// Analyze implements [workload.Analyzer]. Only Postgres needs it.
func (q *OneqQueue) Analyze(ctx context.Context) error {
	if q.options.Store.server != postgresServer {
		return nil
	}
	return postgresDB{url: q.place}.Analyze(ctx)
}

// Pin implements [workload.Pinner], on Postgres.
func (q *OneqQueue) Pin(ctx context.Context, cleanup *workload.Cleanup) error {
	return postgresDB{url: q.place}.Pin(ctx, cleanup)
}

// Address implements [workload.Sharer].
func (q *OneqQueue) Address() string { return "oneq " + q.url() }

// DiskUse returns the size of the store in bytes.
func (q *OneqQueue) DiskUse(ctx context.Context) (int64, error) {
	return q.options.Store.diskUse(ctx, q.place)
}

// Topic is oneq publishing to a topic with that many subscriptions.
func Topic(store Store, subscriptions int) Contender {
	open := func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
		first, err := Oneq{Store: store}.open(ctx, cleanup)
		if err != nil {
			return nil, err
		}
		t := &topic{first: first}
		for i := range subscriptions {
			name := queueName
			if i > 0 {
				name = fmt.Sprint(queueName, i)
			}
			q, err := first.Client.Subscribe(ctx, queue.Subscription{Topic: queueName, Queue: name})
			if err != nil {
				return nil, err
			}
			t.queues = append(t.queues, q)
		}
		return t, nil
	}
	return Contender{Name: fmt.Sprint(subscriptions, " subscribed"), Ours: true, Open: open}
}

type topic struct {
	first  *OneqQueue
	queues []*queue.Queue
}

func (t *topic) Send(ctx context.Context, bodies [][]byte) error {
	return t.first.Client.Publish(ctx, queueName, Outgoing(queue.Outgoing{}, bodies)...)
}

// List shows the first subscription's messages, and checks that the others have as many.
func (t *topic) List(ctx context.Context, got func([]byte)) error {
	var listed int64
	if err := t.first.List(ctx, func(body []byte) { listed++; got(body) }); err != nil {
		return err
	}
	for _, q := range t.queues {
		if m, err := q.Metrics(ctx); err != nil || m.Length != listed {
			return cmp.Or(err, fmt.Errorf("subscription %s has %d of %d messages", q.Name(), m.Length, listed))
		}
	}
	return nil
}
