package queue

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/batch"
)

const defaultVisibility = 30 * time.Second

// ReadOptions shape a Read. The zero value reads one message, hides it for 30
// seconds and does not wait.
type ReadOptions struct {
	// Visibility is how long the messages stay hidden. Zero means 30 seconds.
	Visibility time.Duration
	// Max is the most messages to return, up to 10,000. Zero means one. A Read
	// stops short of it once the bodies reach 64 MiB.
	Max int
	// Wait is how long to wait if there is no message, and may be any length. The
	// Read returns as soon as it has one.
	Wait time.Duration
}

// checked returns the options with their defaults filled in.
func (o ReadOptions) checked() (_ ReadOptions, err error) {
	if o.Wait < 0 {
		return o, fmt.Errorf("%w: wait %v is negative", ErrInvalid, o.Wait)
	}
	if o.Visibility, err = checkDuration("visibility", cmp.Or(o.Visibility, defaultVisibility)); err != nil {
		return o, err
	}
	o.Max = cmp.Or(o.Max, 1)
	return o, checkCount("max", o.Max)
}

// readKey holds what Reads must agree on to share a batch.
type readKey struct {
	queue      string
	visibility time.Duration
}

// readResult is the outcome of one try to read.
type readResult struct {
	msgs   []Message
	pollID uint64
}

// read tries once, without waiting.
func (q *Queue) read(ctx context.Context, opts ReadOptions) (readResult, error) {
	res, err := q.claimShare(ctx, readKey{q.name, opts.Visibility}, opts.Max)
	if err != nil || len(res.Messages) == 0 {
		return readResult{pollID: res.PollID}, err
	}
	msgs := make([]Message, len(res.Messages))
	for i := range msgs {
		m := &res.Messages[i]
		msgs[i] = fromDriver(m)
		msgs[i].Receipt = q.receiptOf(m.Lease)
	}
	return readResult{msgs: msgs}, nil
}

func (s session) claimShare(ctx context.Context, key readKey, most int) (driver.ReadResult, error) {
	if s.direct() {
		return s.claim(ctx, key, most, s.tx)
	}
	for {
		res, err := s.reads.Do(ctx, key, most, batch.Size{Len: most})
		// A batch that the driver cut short says nothing to the callers whom it did not reach.
		if err != nil || len(res.Messages) > 0 || !res.More {
			return res, err
		}
	}
}

func (e *engine) claim(ctx context.Context, key readKey, most int, tx Tx) (driver.ReadResult, error) {
	res, err := e.driver.Read(ctx, driver.ReadRequest{Queue: key.queue, Max: most, Visibility: key.visibility, Tx: tx})
	if err == nil && len(res.Messages) > most {
		err = miscount(len(res.Messages), most)
	}
	return res, err
}

// runReads claims for several callers at once, and serves them in their order of arrival.
func (e *engine) runReads(ctx context.Context, key readKey, calls []*batch.Call[int, driver.ReadResult]) {
	most := 0
	for _, c := range calls {
		most += c.In
	}
	res, err := e.claim(ctx, key, most, nil)
	rest := res.Messages
	for _, c := range calls {
		if c.Err = err; err == nil {
			n := min(c.In, len(rest))
			c.Out = driver.ReadResult{Messages: rest[:n], More: res.More && len(res.Messages) > 0, PollID: res.PollID}
			rest = rest[n:]
		}
	}
}

// undoReads gives back the messages of callers who left.
func (e *engine) undoReads(ctx context.Context, key readKey, results []driver.ReadResult) {
	var leases []driver.Lease
	for _, res := range results {
		for _, m := range res.Messages {
			leases = append(leases, m.Lease)
		}
	}
	if _, err := (session{engine: e, alone: true}).settleLeases(ctx, settleKey{queue: key.queue, verb: verbUnread}, leases); err != nil {
		e.logger().WarnContext(ctx, "oneq: cannot undo a cancelled Read; its messages return when their leases lapse",
			"queue", key.queue, "messages", len(leases), "error", err)
	}
}
