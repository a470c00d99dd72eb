package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/testing/torture/wrongclock"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// Use several concurrent callers, so that the core batches their calls.
	sendersPerWorker = 4
	readersPerQueue  = 2

	errorPause  = 20 * time.Millisecond
	reopenPause = 100 * time.Millisecond
)

// A worker is the program under test. It uses one client as an ordinary application
// would, and never reopens it.
type worker struct {
	spec
	client *queue.Client
	driver driver.Driver
	// toSnooze maps a deliveryID to its driver.Lease.
	toSnooze sync.Map
	// noDeadlines is set by the order deadlinesOff.
	noDeadlines atomic.Bool
	alarm       alarm

	mu  sync.Mutex
	out *json.Encoder
	rng *rand.Rand
}

func work(encoded string) (err error) {
	w := &worker{out: json.NewEncoder(os.Stdout)}
	if err := json.Unmarshal([]byte(encoded), &w.spec); err != nil {
		return err
	}
	w.rng = rand.New(rand.NewPCG(w.Seed, 0))
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	d, err := w.open(ctx)
	if err != nil {
		return err
	}
	if w.LoseMessage {
		d = lossyDriver{d}
	}
	w.driver, w.client = d, queue.New(watchedDriver{d, w})
	defer func() { err = errors.Join(err, w.client.Close()) }()

	switch w.Role {
	case moves:
		return w.move(ctx)
	case holdsWork:
		return w.hold(ctx)
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	return w.runOrders(ctx, &running)
}

// open opens the store, with the clock and the syncs that the spec asks for.
func (w *worker) open(ctx context.Context) (driver.Driver, error) {
	if w.ClockError != 0 {
		if err := wrongclock.Set(w.ClockError); err != nil {
			return nil, err
		}
	}
	if w.SkipSyncs {
		if err := skipSyncs(); err != nil {
			return nil, err
		}
	}
	for {
		d, err := driver.Open(ctx, w.URL)
		if err == nil || !w.RetriesOpen {
			return d, err
		}
		w.caller(0).finish(event{Call: callOpen}, err)
		time.Sleep(reopenPause)
	}
}

// watchedDriver shows the worker what no caller of the core sees.
type watchedDriver struct {
	driver.Driver
	*worker
}

// Unread reports the core's calls to the ledger.
func (d watchedDriver) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	e := event{Call: callUndo, Outcome: begun, Queue: req.Queue, Start: now()}
	for _, l := range req.Leases {
		e.Messages = append(e.Messages, observation{ID: l.ID, Count: l.ReadCount})
	}
	d.report(e)
	return d.Driver.Unread(ctx, req)
}

func (w *worker) runOrders(ctx context.Context, running *sync.WaitGroup) error {
	startReaders := sync.OnceFunc(func() {
		for i, name := range slices.Repeat(w.Workload.queues(), readersPerQueue) {
			running.Go(func() { w.caller(i+1).consume(ctx, w.client.Queue(name)) })
		}
	})
	if w.Role != sends {
		startReaders()
	}
	commit := make(chan bool, 1)
	for orders := json.NewDecoder(os.Stdin); ; {
		var o order
		if err := orders.Decode(&o); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		w.alarm.ring()
		switch o.Verb {
		case sendBatch:
			running.Go(func() {
				sent := w.caller(0).send(ctx, w.client, o.Batch)
				if sent.Outcome == succeeded && w.Workload.Features && w.Workload.batch(o.Batch).queue == groupedQueue {
					w.caller(0).cancelSome(ctx, sent)
				}
			})
		case pauseBriefly:
			running.Go(func() { w.caller(0).pauseBriefly(ctx) })
		case drainQueues:
			startReaders()
			running.Go(func() { w.awaitEmpty(ctx) })
		case deadlinesOff, deadlinesOn:
			w.noDeadlines.Store(o.Verb == deadlinesOff)
		case beginHold:
			running.Go(func() {
				if err := w.holdRows(ctx, o, commit); err != nil && ctx.Err() == nil {
					// Fail the run, since the ledger cannot check a transaction whose outcome is unknown.
					fmt.Fprintln(os.Stderr, "the worker's transaction failed:", err)
					os.Exit(1)
				}
			})
		case commitHold, rollBackHold:
			commit <- o.Verb == commitHold
		case setClock:
			if err := wrongclock.Set(o.ClockError); err != nil {
				return err
			}
		case limitWrites, allowWrites:
			if err := limitFiles(o.Verb == limitWrites); err != nil {
				return err
			}
		}
	}
}

func (w *worker) awaitEmpty(ctx context.Context) {
	if w.Workload.Features {
		w.caller(0).stopSchedules(ctx)
	}
	for _, name := range w.Workload.queues() {
		for {
			w.alarm.ring()
			m, err := w.client.Queue(name).Metrics(ctx)
			if err == nil && m.Length == 0 {
				break
			}
			if wait.For(ctx, 100*time.Millisecond) != nil {
				return
			}
		}
	}
	w.caller(0).finish(event{Call: callDrain}, nil)
}

// hold consumes messages with handlers that never finish, like a consumer in the
// middle of long work.
func (w *worker) hold(ctx context.Context) error {
	return w.client.Queue(directQueue).Consume(untilInputEnds(ctx), func(ctx context.Context, m queue.Message) error {
		w.caller(0).finish(event{Call: callRead, Queue: directQueue, Messages: []observation{observe(m)}}, nil)
		<-ctx.Done()
		return ctx.Err()
	}, queue.ConsumeOptions{Concurrency: heldMessages, Visibility: w.Visibility, StopTimeout: time.Second})
}

// heldMessages is how many messages a worker with the role holdsWork takes.
const heldMessages = 8

func (w *worker) move(ctx context.Context) error {
	ctx = untilInputEnds(ctx)
	return withClient(ctx, w.To, func(to *queue.Client) error {
		_, err := w.client.Move(ctx, to, queue.MoveOptions{Progress: func(r queue.MoveResult) {
			w.caller(0).finish(event{Call: callMove, Moved: r.Moved}, nil)
			if w.PauseAt > 0 && r.Moved >= w.PauseAt {
				<-ctx.Done()
			}
		}})
		return err
	})
}

// untilInputEnds returns a context that is cancelled when standard input ends, which
// happens when the supervisor closes it or dies.
func untilInputEnds(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the input too
	}()
	return ctx
}

func (w *worker) randomInt(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.rng.IntN(n)
}

func (w *worker) report(e event) {
	w.mu.Lock()
	err := w.out.Encode(e)
	w.mu.Unlock()
	if err != nil {
		os.Exit(1) // the supervisor is gone, so further calls could not be recorded
	}
}
