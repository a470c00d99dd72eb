package queue

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/wait"
)

// target is where messages go: a queue, or a topic.
type target struct {
	name  string
	topic bool
}

type sendCall = batch.Call[[]driver.Outgoing, []int64]

// resendPauses are the waits before each new try of a send that stored nothing.
// They get past a dead pooled connection, and leave a real outage to the caller.
var resendPauses = []time.Duration{0, 50 * time.Millisecond}

// send stores checked messages. It returns no IDs for a topic.
func (s session) send(ctx context.Context, to target, msgs []driver.Outgoing) ([]int64, error) {
	switch {
	case len(msgs) == 0:
		return nil, nil
	case s.inTx:
		return s.store(ctx, to, msgs, s.tx)
	case s.direct():
		return s.storeWithRetries(ctx, to, msgs)
	}
	size := batch.Size{Len: len(msgs)}
	for _, m := range msgs {
		size.Bytes += sizeOf(m.Body, m.Headers)
	}
	return s.sends.Do(ctx, to, msgs, size)
}

func cloneOutgoing(msgs []driver.Outgoing) []driver.Outgoing {
	for i := range msgs {
		msgs[i].Body = bytes.Clone(msgs[i].Body)
		msgs[i].Headers = maps.Clone(msgs[i].Headers)
	}
	return msgs
}

// runSends stores the messages of several callers in one commit.
func (e *engine) runSends(ctx context.Context, to target, calls []*sendCall) {
	ids, err := e.storeWithRetries(ctx, to, joined(calls))
	if len(calls) > 1 && refused(err) {
		// One caller's message must not fail the others: halve until it is alone.
		e.runSends(ctx, to, calls[:len(calls)/2])
		e.runSends(ctx, to, calls[len(calls)/2:])
		return
	}
	shareOut(calls, ids, err)
}

// joined returns the items of all the calls.
func joined[Item, Out any](calls []*batch.Call[[]Item, Out]) []Item {
	if len(calls) == 1 {
		return calls[0].In
	}
	items := make([]Item, 0, len(calls))
	for _, c := range calls {
		items = append(items, c.In...)
	}
	return items
}

// shareOut gives each call the outcomes of its own items, if there are any.
func shareOut[Item, Outcome any](calls []*batch.Call[[]Item, []Outcome], outcomes []Outcome, err error) {
	for _, c := range calls {
		if c.Err = err; err == nil && outcomes != nil {
			c.Out, outcomes = slices.Clip(outcomes[:len(c.In)]), outcomes[len(c.In):]
		}
	}
}

func (e *engine) storeWithRetries(ctx context.Context, to target, msgs []driver.Outgoing) ([]int64, error) {
	ids, err := e.store(ctx, to, msgs, nil)
	for _, pause := range resendPauses {
		if !errors.Is(err, ErrNotStored) || lasting(err) || wait.For(ctx, pause) != nil {
			break
		}
		ids, err = e.store(ctx, to, msgs, nil)
	}
	return ids, err
}

func (e *engine) store(ctx context.Context, to target, msgs []driver.Outgoing, tx Tx) ([]int64, error) {
	if to.topic {
		return nil, e.publish(ctx, to.name, msgs, tx)
	}
	res, err := e.driver.Send(ctx, driver.SendRequest{Queue: to.name, Messages: msgs, Tx: tx})
	if err != nil {
		return nil, err
	}
	if len(res.IDs) != len(msgs) {
		return nil, miscount(len(res.IDs), len(msgs))
	}
	e.rooms.wake(to.name, len(msgs))
	return res.IDs, nil
}
