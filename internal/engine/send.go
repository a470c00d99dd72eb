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
	// Sends with keys or groups have batches of their own. They cost the store more, and may
	// need a lock or a migration, none of which may delay or fail a plain send.
	keyed, grouped bool
	// copies is the request's Copies.
	copies bool
}

type sendCall = batch.Call[[]driver.Outgoing, driver.SendResult]

// retryPauses are the pauses before each retry of a send that stored nothing. Two retries
// get past a dead pooled connection. A longer outage is reported to the caller.
var retryPauses = []time.Duration{0, 50 * time.Millisecond}

// Send validates the messages, and stores all or none.
func Send[M ~Outgoing](ctx context.Context, q *Queue, msgs []M) (driver.SendResult, error) {
	return Call(ctx, q, "send", func() (driver.SendResult, error) {
		out, err := prepareAll(q.Engine, msgs)
		if err != nil {
			return driver.SendResult{}, err
		}
		return q.send(ctx, destination{name: q.Name}, out)
	})
}

// send stores valid messages. It returns no IDs for a topic.
func (s Session) send(ctx context.Context, to destination, msgs []driver.Outgoing) (driver.SendResult, error) {
	for i := range msgs {
		to.keyed, to.grouped = to.keyed || msgs[i].Key != nil, to.grouped || msgs[i].Group != ""
	}
	if to.keyed && !s.inTx {
		return s.sendKeyed(ctx, to, msgs)
	}
	return s.submitSend(ctx, to, msgs)
}

// submitSend makes one try, alone or in a batch.
func (s Session) submitSend(ctx context.Context, to destination, msgs []driver.Outgoing) (driver.SendResult, error) {
	switch {
	case len(msgs) == 0:
		return driver.SendResult{}, nil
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
	res, err := e.storeWithRetries(ctx, to, allItems(calls))
	if len(calls) > 1 && IsRefusal(err) {
		// One caller's bad message must not fail the others. Halve the batch until that caller is alone.
		e.runSends(ctx, to, calls[:len(calls)/2])
		e.runSends(ctx, to, calls[len(calls)/2:])
		return
	}
	for _, c := range calls {
		if c.Err = err; err == nil {
			c.Out = driver.SendResult{IDs: take(&res.IDs, len(c.In)), Duplicate: take(&res.Duplicate, len(c.In))}
		}
	}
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

// take removes the first n outcomes from a batch's, and returns them. If those are nil, it returns nil.
func take[Outcome any](outcomes *[]Outcome, n int) (first []Outcome) {
	if all := *outcomes; all != nil {
		first, *outcomes = slices.Clip(all[:n]), all[n:]
	}
	return first
}

func (e *Engine) storeWithRetries(ctx context.Context, to destination, msgs []driver.Outgoing) (driver.SendResult, error) {
	return retryNotStored(ctx, func() (driver.SendResult, error) { return e.store(ctx, to, msgs, nil) })
}

func retryNotStored(ctx context.Context, send func() (driver.SendResult, error)) (driver.SendResult, error) {
	res, err := send()
	for _, pause := range retryPauses {
		if !errors.Is(err, driver.ErrNotStored) || IsPermanent(err) || IsLocked(err) || wait.For(ctx, pause) != nil {
			break
		}
		res, err = send()
	}
	return res, err
}

func (e *Engine) store(ctx context.Context, to destination, msgs []driver.Outgoing, tx driver.Tx) (driver.SendResult, error) {
	if to.topic {
		return e.publish(ctx, to, msgs, tx)
	}
	res, err := e.driver.Send(ctx, driver.SendRequest{Queue: to.name, Messages: msgs, Tx: tx, Copies: to.copies, NoWait: to.keyed && e.noWait() && tx == nil})
	switch {
	case err != nil:
		return driver.SendResult{}, err
	case len(res.IDs) != len(msgs):
		return driver.SendResult{}, wrongCount(len(res.IDs), len(msgs))
	case res.Duplicate != nil && len(res.Duplicate) != len(msgs):
		return driver.SendResult{}, wrongCount(len(res.Duplicate), len(msgs))
	}
	e.waiting.Wake(to.name, len(msgs))
	return res, nil
}
