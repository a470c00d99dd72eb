package engine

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

// destination is a queue or a topic. Sends to the same one can share a batch.
type destination struct {
	name  string
	topic bool
}

type sendCall = batch.Call[[]driver.Outgoing, []int64]

// retryPauses are the pauses before each retry of a send that stored nothing. Two retries
// get past a dead pooled connection. A longer outage is reported to the caller.
var retryPauses = []time.Duration{0, 50 * time.Millisecond}

// Send validates the messages, stores all or none, and returns their IDs. It may change msgs.
func (q *Queue) Send(ctx context.Context, msgs []driver.Outgoing) ([]int64, error) {
	return Call(ctx, q, "send", func() ([]int64, error) {
		if err := checkOutgoing(msgs); err != nil {
			return nil, err
		}
		return q.submitSend(ctx, destination{name: q.Name}, msgs)
	})
}

// submitSend stores valid messages, alone or in a batch. It returns no IDs for a topic.
func (s Session) submitSend(ctx context.Context, to destination, msgs []driver.Outgoing) ([]int64, error) {
	switch {
	case len(msgs) == 0:
		return nil, nil
	case s.inTx:
		return s.store(ctx, to, msgs, s.tx)
	case s.skipsBatching():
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
func (e *Engine) runSends(ctx context.Context, to destination, calls []*sendCall) {
	ids, err := e.storeWithRetries(ctx, to, allItems(calls))
	if len(calls) > 1 && IsRefusal(err) {
		// One caller's bad message must not fail the others. Halve the batch until that caller is alone.
		e.runSends(ctx, to, calls[:len(calls)/2])
		e.runSends(ctx, to, calls[len(calls)/2:])
		return
	}
	distribute(calls, ids, err)
}

// allItems returns the items of all the calls, in order.
func allItems[Item, Out any](calls []*batch.Call[[]Item, Out]) []Item {
	if len(calls) == 1 {
		return calls[0].In
	}
	items := make([]Item, 0, len(calls))
	for _, c := range calls {
		items = append(items, c.In...)
	}
	return items
}

// distribute gives each call the error, or else the outcomes of its own items.
func distribute[Item, Outcome any](calls []*batch.Call[[]Item, []Outcome], outcomes []Outcome, err error) {
	for _, c := range calls {
		if c.Err = err; err == nil && outcomes != nil {
			c.Out, outcomes = slices.Clip(outcomes[:len(c.In)]), outcomes[len(c.In):]
		}
	}
}

func (e *Engine) storeWithRetries(ctx context.Context, to destination, msgs []driver.Outgoing) ([]int64, error) {
	ids, err := e.store(ctx, to, msgs, nil)
	for _, pause := range retryPauses {
		if !errors.Is(err, driver.ErrNotStored) || IsPermanent(err) || wait.For(ctx, pause) != nil {
			break
		}
		ids, err = e.store(ctx, to, msgs, nil)
	}
	return ids, err
}

func (e *Engine) store(ctx context.Context, to destination, msgs []driver.Outgoing, tx driver.Tx) ([]int64, error) {
	if to.topic {
		return nil, e.publish(ctx, to.name, msgs, tx)
	}
	res, err := e.driver.Send(ctx, driver.SendRequest{Queue: to.name, Messages: msgs, Tx: tx})
	if err != nil {
		return nil, err
	}
	if len(res.IDs) != len(msgs) {
		return nil, wrongCount(len(res.IDs), len(msgs))
	}
	e.waiting.Wake(to.name, len(msgs))
	return res.IDs, nil
}
