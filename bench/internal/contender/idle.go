package contender

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/wait"
)

// CountReads returns a value for [Oneq.Wrap] that counts the driver's Reads as they return.
func CountReads(reads *atomic.Int64) func(driver.Driver) driver.Driver {
	return func(d driver.Driver) driver.Driver { return countedReads{d, reads} }
}

type countedReads struct {
	driver.Driver
	reads *atomic.Int64
}

func (c countedReads) Read(ctx context.Context, request driver.ReadRequest) (driver.ReadResult, error) {
	defer c.reads.Add(1)
	return c.Driver.Read(ctx, request)
}

// Idle is oneq as a [workload.Idler], with one consumer on each of n other queues.
func Idle(store Store, n int) Contender {
	return Contender{Name: "oneq", Ours: true, Open: func(ctx context.Context, cleanup *workload.Cleanup) (_ workload.Queue, err error) {
		q := &idleQueues{others: make([]*queue.Queue, n)}
		q.OneqQueue, err = Oneq{Store: store, Wrap: CountReads(&q.reads)}.open(ctx, cleanup)
		for i := 0; i < n && err == nil; i++ {
			q.others[i], err = q.Client.Create(ctx, fmt.Sprint("idle_", i))
		}
		return q, err
	}}
}

type idleQueues struct {
	*OneqQueue
	others []*queue.Queue
	reads  atomic.Int64
}

func (q *idleQueues) BesideIdle(ctx context.Context, work func() error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	consumers, ctx := errgroup.WithContext(ctx)
	q.reads.Store(0)
	for _, other := range q.others {
		consumers.Go(func() error {
			return other.Consume(ctx, func(context.Context, queue.Message) error {
				return queue.Halt(errors.New("an idle consumer got a message"))
			}, queue.ConsumeOptions{})
		})
	}
	err := q.awaitIdle(ctx)
	if err == nil {
		err = work()
	}
	stop()
	return errors.Join(err, consumers.Wait())
}

// awaitIdle waits for as many Reads as there are consumers, and then for the rest of their start-up.
func (q *idleQueues) awaitIdle(ctx context.Context) error {
	for q.reads.Load() < int64(len(q.others)) {
		if err := wait.For(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return wait.For(ctx, time.Duration(len(q.others))*time.Millisecond)
}
