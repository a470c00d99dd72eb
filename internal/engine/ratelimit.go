package engine

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/engine/rate"
	"github.com/oneq-go/queue/internal/wait"
)

// limiter is a client's side of a queue's rate limit. The limit itself is a record that all
// clients change by compare-and-swap.
type limiter struct {
	// turn keeps the client's own Reads from competing for the record.
	turn chan struct{}
	last atomic.Pointer[rateState]
}

// rateState is the rate's record, and the limit that applied, at one time.
type rateState struct {
	record driver.Record
	limit  rate.Limit
	// storeNow was the store's clock no later than at.
	storeNow, at time.Time
}

// trustRateFor is how long a Read uses the record that its client last saw, without fetching
// it. If it has changed, the swap fails.
const trustRateFor = 50 * time.Millisecond

func (r *rateState) now() time.Time { return r.storeNow.Add(time.Since(r.at)) }

func (r *rateState) free() (int, time.Duration) {
	return rate.Decode(r.record.Value).Free(r.limit, r.now())
}

// closedFor returns how long the limit is known to allow no delivery. If that time has
// just passed, it is the least pause, so that a Read which was refused a moment ago tries again.
func (l *limiter) closedFor() time.Duration {
	r := l.last.Load()
	if r == nil {
		return 0
	}
	if n, pause := r.free(); n == 0 {
		return pause
	}
	if n, _ := rate.Decode(r.record.Value).Free(r.limit, r.now().Add(-time.Millisecond)); n == 0 {
		return time.Millisecond
	}
	return 0
}

func (q *Queue) fetchRate(ctx context.Context, limit rate.Limit) (*rateState, error) {
	record, now, err := q.fetchRecord(ctx, rate.Record)
	return &rateState{record: record, limit: limit, storeNow: now, at: time.Now()}, err
}

// readWithinRate reads first and charges the limit afterwards, so that a Read which finds nothing
// spends nothing. It undoes the read of the messages for which another client left no room.
func (q *Queue) readWithinRate(ctx context.Context, st *queueState, v *view, req driver.ReadRequest) (res driver.ReadResult, err error) {
	var r *rateState
	// A Read in a transaction waits for no other, which may be waiting for that transaction. It
	// leaves no record behind either, since a store with one writer may roll its swap back.
	if !q.inTx {
		select {
		case st.limiter.turn <- struct{}{}:
			defer func() { <-st.limiter.turn }()
		case <-time.After(time.Second):
		case <-ctx.Done():
			return res, ctx.Err()
		}
		r = st.limiter.last.Load()
		defer func() {
			if err != nil {
				r = nil
			}
			st.limiter.last.Store(r)
		}()
	}
	// A full window is checked again each second, because the queue may have been made anew.
	if r == nil || r.limit != v.Rate || time.Since(r.at) > trustRateFor && (st.limiter.closedFor() == 0 || time.Since(r.at) > time.Second) {
		if r, err = q.fetchRate(ctx, v.Rate); err != nil {
			return res, err
		}
	}
	free, _ := r.free()
	if req.Max = min(req.Max, free); req.Max == 0 {
		return res, nil
	}
	if res, err = q.readUnexpired(ctx, st, v, req); len(res.Messages) == 0 {
		return res, err
	}
	own, ctx, cancel := q.afterClaim(ctx)
	defer cancel()
	var allowed int
	if r, allowed, err = own.charge(ctx, r, len(res.Messages)); allowed < len(res.Messages) {
		own.unread(ctx, leasesOf(res.Messages[allowed:]), own.settleClaimed)
		res = driver.ReadResult{Messages: res.Messages[:allowed]}
	}
	return res, err
}

// charge adds up to n deliveries to the rate's record, and returns how many.
func (q *Queue) charge(ctx context.Context, r *rateState, n int) (_ *rateState, allowed int, _ error) {
	for conflicts := 0; ; conflicts++ {
		free, _ := r.free()
		if allowed = min(n, free); allowed == 0 {
			return r, 0, nil
		}
		now := r.now()
		record, swapped, err := q.swap(ctx, r.record, rate.Decode(r.record.Value).Add(r.limit, now, allowed).Encode())
		if err != nil {
			return nil, 0, err
		}
		if swapped {
			return &rateState{record: record, limit: r.limit, storeNow: r.storeNow, at: r.at}, allowed, nil
		}
		if conflicts > 0 {
			_ = wait.For(ctx, rand.N(backoff.After(conflicts, time.Millisecond, 20*time.Millisecond)))
		}
		tried := r.record.Version
		if r, err = q.fetchRate(ctx, r.limit); err != nil {
			return nil, 0, err
		}
		if r.record.Version == tried {
			return nil, 0, errSwapIgnored
		}
	}
}
