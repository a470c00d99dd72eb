package conformance

import (
	"time"

	"github.com/oneq-go/queue"
)

func (q *fixture) get(id int64) queue.Message {
	m, err := q.Get(q.t.ctx, id)
	q.t.ok(err, "Get")
	return m
}

func (q *fixture) cancel(ids ...int64) int64 {
	n, err := q.Cancel(q.t.ctx, ids...)
	q.t.ok(err, "Cancel")
	return n
}

func (q *fixture) reschedule(d time.Duration, ids ...int64) int64 {
	n, err := q.Reschedule(q.t.ctx, d, ids...)
	q.t.ok(err, "Reschedule")
	return n
}

func (q *fixture) resend(ids ...int64) []int64 {
	sent, err := q.Resend(q.t.ctx, ids...)
	q.t.ok(err, "Resend")
	return sent
}

func (q *fixture) configure(change func(*queue.Settings)) {
	q.t.ok(q.Configure(q.t.ctx, change), "Configure")
}
