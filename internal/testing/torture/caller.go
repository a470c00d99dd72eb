package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oneq-go/queue"
)

// A caller makes a worker's calls on the store, and records each as an event.
type caller struct {
	*worker
	record func(event)
}

// caller returns a caller that reports to the supervisor. reader numbers the worker's
// reader, from one, and is zero for any other caller.
func (w *worker) caller(reader int) caller {
	return caller{w, func(e event) {
		e.Reader = reader
		w.report(e)
	}}
}

// send sends a batch, and returns the event that it recorded.
func (c caller) send(ctx context.Context, client *queue.Client, number int) event {
	b := c.Workload.batch(number)
	e := event{Call: callSend, Batch: number, Start: now()}
	err := c.trySend(ctx, client, b, &e)
	// Repeat a send whose outcome is unknown, as windows allow. The first error stands if every try fails.
	for try := 1; try < windowTries && b.messages[0].KeyWindow > 0 && err != nil && !errors.Is(err, queue.ErrNotStored); try++ {
		if c.trySend(ctx, client, b, &e) == nil {
			err = nil
		}
	}
	return c.finish(e, err)
}

func (c caller) trySend(ctx context.Context, client *queue.Client, b batch, e *event) (err error) {
	ctx, cancel := c.deadline(ctx, e.Batch != lostKey.batch())
	defer cancel()
	switch q := client.Queue(b.queue); {
	case b.queue == "":
		err = client.Publish(ctx, topic, b.messages...)
	case b.queue == keyedQueue:
		var sent []queue.Sent
		sent, err = q.SendKeyed(ctx, b.messages...)
		for _, s := range sent {
			e.IDs, e.Duplicates = append(e.IDs, s.ID), append(e.Duplicates, s.Duplicate)
		}
	case len(b.messages) == 1:
		e.IDs = make([]int64, 1)
		e.IDs[0], err = q.Send(ctx, b.messages[0])
	default:
		e.IDs, err = q.SendBatch(ctx, b.messages)
	}
	return err
}

func (c caller) consume(ctx context.Context, q *queue.Queue) {
	lease := c.Visibility
	for ctx.Err() == nil {
		byCall := map[call][]queue.Message{}
		for _, m := range c.readOrRest(ctx, q, lease) {
			fate := callDelete
			switch n := c.randomInt(100); {
			case n < 10:
				fate = callArchive
			case n < 12 && c.CancelsAndReleases:
				fate = callRelease
			case n == 12 && c.Abandons && lease == c.Visibility:
				continue
			case n == 13 && q.Name() == groupedQueue:
				fate = callCancel
			case n < 22 && m.Group != "":
				fate = callRelease // a failed attempt, which must hold its group up
			}
			if _, snoozes := c.toSnooze.Load(deliveryOf(q, m)); snoozes {
				fate = callSnooze
			}
			byCall[fate] = append(byCall[fate], m)
		}
		late := false
		for _, fate := range []call{callDelete, callArchive, callRelease} {
			if len(byCall[fate]) > 0 {
				late = c.settle(context.WithoutCancel(ctx), q, fate, byCall[fate]) || late
			}
		}
		for _, m := range byCall[callSnooze] {
			c.snooze(context.WithoutCancel(ctx), q, m)
		}
		for _, m := range byCall[callCancel] {
			c.cancel(context.WithoutCancel(ctx), receiptOf(m))
		}
		// Lengthen the lease after a stale receipt. On an overloaded machine, readers with
		// short leases could otherwise keep taking over each other's messages for ever.
		if late {
			lease = min(lease*4, 16*c.Visibility)
		} else {
			lease = max(lease/2, c.Visibility)
		}
	}
}

func (c caller) readOrRest(ctx context.Context, q *queue.Queue, lease time.Duration) []queue.Message {
	rest := c.alarm.set()
	messages, err := c.tryRead(ctx, q, lease)
	if c.Rests && err == nil && len(messages) == 0 {
		rest(ctx)
	}
	return messages
}

func (c caller) read(ctx context.Context, q *queue.Queue, lease time.Duration) []queue.Message {
	messages, _ := c.tryRead(ctx, q, lease) // the error is in the event
	return messages
}

func (c caller) tryRead(ctx context.Context, q *queue.Queue, lease time.Duration) ([]queue.Message, error) {
	bounded, cancel := c.deadline(ctx, true)
	defer cancel()
	most := 1 + c.randomInt(60)
	if c.randomInt(5) == 0 {
		most += bulk
	}
	e := event{Call: callRead, Queue: q.Name(), Lease: lease.Microseconds(), Start: now()}
	messages, err := q.Read(bounded, queue.ReadOptions{Visibility: lease, Max: most, Wait: 200 * time.Millisecond})
	if err != nil && ctx.Err() != nil {
		return nil, err
	}
	for _, m := range messages {
		e.Messages = append(e.Messages, observe(m))
	}
	c.finish(e, err)
	return messages, err
}

// settle deletes, archives or releases the messages, and reports whether any receipt was stale.
func (c caller) settle(ctx context.Context, q *queue.Queue, how call, messages []queue.Message) (late bool) {
	ctx, cancel := c.deadline(ctx, true)
	defer cancel()
	e := event{Call: how, Outcome: begun, Queue: q.Name(), Start: now()}
	var receipts []queue.Receipt
	for _, m := range messages {
		receipts = append(receipts, m.Receipt)
		e.Messages = append(e.Messages, receiptOf(m))
	}
	c.record(e)
	var err error
	switch how {
	case callDelete:
		err = q.Delete(ctx, receipts...)
	case callArchive:
		err = q.Archive(ctx, receipts...)
	default:
		err = q.SetVisibility(ctx, 0, receipts...)
	}
	if stale, ok := errors.AsType[*queue.StaleError](err); ok {
		for i, r := range receipts {
			e.Messages[i].Stale = slices.Contains(stale.Receipts, r)
		}
		err, late = nil, true
	}
	c.finish(e, err)
	return late
}

// finish reports how a call ended.
func (c caller) finish(e event, err error) event {
	e.End, e.Outcome = now(), succeeded
	if err != nil {
		e.Outcome, e.Error = unknown, err.Error()
		if errors.Is(err, queue.ErrNotStored) {
			e.Outcome = refused
		}
		time.Sleep(errorPause)
	}
	c.record(e)
	return e
}

// deadline returns the context for one call. A few calls get a very short timeout, so
// that they are cancelled at a random stage. The others get none, so only the client's
// own stall detection can end a stalled call.
func (c caller) deadline(ctx context.Context, mayTimeOut bool) (context.Context, context.CancelFunc) {
	if c.CancelsAndReleases && mayTimeOut && !c.noDeadlines.Load() && c.randomInt(50) == 0 {
		return context.WithTimeout(ctx, time.Duration(c.randomInt(10_000))*time.Microsecond)
	}
	// Also test contexts that cannot be cancelled, for which the core and the database
	// clients use different code.
	if _, has := ctx.Deadline(); !has && c.randomInt(2) == 0 {
		return context.WithoutCancel(ctx), func() {}
	}
	return context.WithCancel(ctx)
}
