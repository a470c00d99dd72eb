package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/limits"
)

// DefaultVisibility is the length of a lease unless the caller chooses another.
const DefaultVisibility = 30 * time.Second

// ReadOptions are those of package queue.
type ReadOptions struct {
	Visibility time.Duration
	Max        int
	Wait       time.Duration
}

// withDefaults validates the options and fills in their defaults.
func (o ReadOptions) withDefaults() (_ ReadOptions, err error) {
	if o.Wait < 0 {
		return o, fmt.Errorf("%w: wait %v is negative", driver.ErrInvalid, o.Wait)
	}
	if o.Visibility, err = limits.CheckDuration("visibility", cmp.Or(o.Visibility, DefaultVisibility)); err != nil {
		return o, err
	}
	o.Max = cmp.Or(o.Max, 1)
	return o, CheckCount("max", o.Max)
}

// Read leases visible messages. Outside a transaction it waits for one, if the options say so.
func (q *Queue) Read(ctx context.Context, opts ReadOptions) ([]driver.Message, error) {
	return Call(ctx, q, "read", func() ([]driver.Message, error) {
		opts, err := opts.withDefaults()
		if err != nil {
			return nil, err
		}
		if opts.Wait > 0 && !q.inTx {
			return q.readUntilFound(ctx, opts.Wait, func() (driver.ReadResult, error) { return q.submitRead(ctx, opts) })
		}
		res, err := q.submitRead(ctx, opts)
		return res.Messages, err
	})
}

// Attempt runs one of a waiting Read's attempts, by calling read.
type Attempt func(ctx context.Context, read func(context.Context) error) error

// ReadWith is Read for a consumer, whose options are valid, and which wants to time and
// limit each attempt.
func (q *Queue) ReadWith(ctx context.Context, opts ReadOptions, attempt Attempt) ([]driver.Message, error) {
	return Call(ctx, q, "read", func() ([]driver.Message, error) {
		return q.readUntilFound(ctx, opts.Wait, func() (res driver.ReadResult, err error) {
			err = attempt(ctx, func(ctx context.Context) (err error) {
				res, err = q.submitRead(ctx, opts)
				return err
			})
			return res, err
		})
	})
}

// readKey holds what Reads must agree on to share a batch.
type readKey struct {
	queue      string
	visibility time.Duration
}

// submitRead reads once, alone or in a batch, and does not wait for a message.
func (q *Queue) submitRead(ctx context.Context, opts ReadOptions) (driver.ReadResult, error) {
	key := readKey{q.Name, opts.Visibility}
	if q.skipsBatching() {
		return q.claim(ctx, opts.Visibility, opts.Max)
	}
	for {
		res, err := q.reads.Do(ctx, key, opts.Max, batch.Size{Len: opts.Max})
		// If the driver hit its size limit before this caller got a message, the queue
		// may not be empty. Read again.
		if err != nil || len(res.Messages) > 0 || !res.More {
			return res, err
		}
	}
}

// runReads claims messages for several callers at once, and serves them in their order of arrival.
func (e *Engine) runReads(ctx context.Context, key readKey, calls []*batch.Call[int, driver.ReadResult]) {
	most := 0
	for _, c := range calls {
		most += c.In
	}
	res, err := e.alone(key.queue).claim(ctx, key.visibility, most)
	rest := res.Messages
	for _, c := range calls {
		if c.Err = err; err == nil {
			n := min(c.In, len(rest))
			c.Out = driver.ReadResult{Messages: rest[:n], More: res.More && len(res.Messages) > 0, PollID: res.PollID}
			rest = rest[n:]
		}
	}
}

// undoReads releases the messages that were claimed for callers who have left.
func (e *Engine) undoReads(ctx context.Context, key readKey, results []driver.ReadResult) {
	var leases []driver.Lease
	for _, res := range results {
		leases = append(leases, leasesOf(res.Messages)...)
	}
	q := e.alone(key.queue)
	q.unread(ctx, leases, q.settleAll)
}

// unread undoes the Read of messages that no caller gets.
func (q *Queue) unread(ctx context.Context, leases []driver.Lease, settle settleFunc) {
	if _, err := settle(ctx, settleKey{q.Name, Settlement{Action: Unread}}, leases); err != nil {
		q.Logger().WarnContext(ctx, "oneq: cannot undo a cancelled Read; its messages return when their leases lapse",
			"queue", q.Name, "messages", len(leases), "error", err)
	}
}

func leasesOf(msgs []driver.Message) []driver.Lease {
	leases := make([]driver.Lease, len(msgs))
	for i := range msgs {
		leases[i] = msgs[i].Lease
	}
	return leases
}
