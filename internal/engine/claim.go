package engine

import (
	"context"
	"time"

	"github.com/oneq-go/queue/driver"
)

// claim is one Read of the store, under the queue's settings.
func (q *Queue) claim(ctx context.Context, visibility time.Duration, most int) (res driver.ReadResult, err error) {
	st := q.states.of(q.Name)
	v := q.currentView(ctx, st)
	if err := ctx.Err(); err != nil {
		return res, err // The lookup may have been cut short, and the queue may be paused.
	}
	q.keepUp(ctx, st, v)
	if st.sawPause.Load() != v.Paused && st.sawPause.Swap(v.Paused) != v.Paused {
		q.Logger().InfoContext(ctx, map[bool]string{true: "oneq: the queue is paused, so Reads return nothing", false: "oneq: the queue is resumed"}[v.Paused], "queue", q.Name)
	}
	req := driver.ReadRequest{Queue: q.Name, Max: most, Visibility: visibility, Tx: q.tx}
	switch {
	case v.Paused:
		return res, nil
	case v.Rate.Count > 0:
		return q.readWithinRate(ctx, st, v, req)
	}
	if res, err = q.readUnexpired(ctx, st, v, req); err == nil && v == &defaultView && q.HasRecords() {
		// The store answers Reads but not lookups. Do not repeat the lookup for each Read.
		st.view.CompareAndSwap(nil, &view{at: time.Now()})
	}
	return res, err
}

func (q *Queue) callRead(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	res, err := q.driver.Read(ctx, req)
	if err == nil && len(res.Messages) > req.Max {
		err = wrongCount(len(res.Messages), req.Max)
	}
	if err != nil {
		return driver.ReadResult{}, err
	}
	return res, nil
}

// afterClaim returns the handle and the context for settling messages that were claimed and
// that no caller gets. That is better finished than interrupted.
func (q *Queue) afterClaim(ctx context.Context) (*Queue, context.Context, context.CancelFunc) {
	ctx, cancel := WithGrace(ctx)
	return q.Unbatched(), ctx, cancel
}
