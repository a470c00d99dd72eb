package main

import (
	"context"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// windowTries is how often a caller sends a batch whose keys have windows, until one try succeeds.
	windowTries = 3
	snoozeFor   = 50 * time.Millisecond
	pauseFor    = 1500 * time.Millisecond
)

// cancelSome cancels a few messages of a batch that was just sent to groupedQueue. By
// then each may be blocked, delayed, running in another process or gone.
func (c caller) cancelSome(ctx context.Context, sent event) {
	var chosen []observation
	for i, id := range sent.IDs {
		if c.randomInt(40) == 0 {
			chosen = append(chosen, observation{Key: keyOf(sent.Batch, i), ID: id})
		}
	}
	if len(chosen) > 0 && wait.For(ctx, time.Duration(c.randomInt(50))*time.Millisecond) == nil {
		c.cancel(ctx, chosen...)
	}
}

func (c caller) cancel(ctx context.Context, messages ...observation) {
	ctx, stop := c.deadline(ctx, true)
	defer stop()
	e := event{Call: callCancel, Outcome: begun, Queue: groupedQueue, Start: now(), Messages: messages}
	c.record(e)
	var ids []int64
	for _, m := range messages {
		ids = append(ids, m.ID)
	}
	_, err := c.client.Queue(groupedQueue).Cancel(ctx, ids...)
	c.finish(e, err)
}

// snooze makes the driver call that Consume makes for [queue.Snooze]. Consume itself does
// not tell its handler how that call ended, which the ledger must know.
func (c caller) snooze(ctx context.Context, q *queue.Queue, m queue.Message) {
	lease, _ := c.toSnooze.LoadAndDelete(deliveryOf(q, m))
	ctx, cancel := c.deadline(ctx, true)
	defer cancel()
	e := event{Call: callSnooze, Outcome: begun, Queue: groupedQueue, Start: now(), Messages: []observation{receiptOf(m)}}
	c.record(e)
	res, err := c.driver.Unread(ctx, driver.SettleRequest{Queue: groupedQueue, Leases: []driver.Lease{lease.(driver.Lease)}, Delay: snoozeFor, Note: &driver.Note{}})
	e.Messages[0].Stale = err == nil && !res.Held[0]
	c.finish(e, err)
}

type deliveryID struct {
	queueID
	visibleAt int64
}

func deliveryOf(q *queue.Queue, m queue.Message) deliveryID {
	return deliveryID{queueID{q.Name(), m.ID}, m.VisibleAt.UnixMicro()}
}

// Read keeps the leases that readers may snooze. They are of first deliveries only: undoing
// a later one would make the receipt of the one before it valid again.
func (d watchedDriver) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	res, err := d.Driver.Read(ctx, req)
	for _, m := range res.Messages {
		if req.Queue == groupedQueue && m.ReadCount == 1 && d.randomInt(30) == 0 {
			d.toSnooze.Store(deliveryID{queueID{req.Queue, m.ID}, m.VisibleAt.UnixMicro()}, m.Lease)
		}
	}
	return res, err
}

// pauseBriefly pauses the queues with groups and keys, and resumes them.
func (c caller) pauseBriefly(ctx context.Context) {
	for _, name := range []string{groupedQueue, keyedQueue} {
		c.untilDone(ctx, c.client.Queue(name).Pause)
	}
	_ = wait.For(ctx, pauseFor) // the calls below notice an ended context
	for _, name := range []string{groupedQueue, keyedQueue} {
		c.untilDone(ctx, c.client.Queue(name).Resume)
	}
	c.finish(event{Call: callPause}, ctx.Err())
}

func (c caller) stopSchedules(ctx context.Context) {
	for i := range schedules {
		c.untilDone(ctx, func(ctx context.Context) error { return c.client.Queue(keyedQueue).Unschedule(ctx, scheduleName(i)) })
	}
}

// untilDone repeats a change of a queue's records until it succeeds, or the context ends.
func (c caller) untilDone(ctx context.Context, change func(context.Context) error) {
	for ctx.Err() == nil {
		err := change(ctx)
		if c.finish(event{Call: callConfigure}, err); err == nil {
			return
		}
	}
}
