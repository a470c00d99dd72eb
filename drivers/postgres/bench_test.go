package postgres_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// readRate reads and deletes size messages at a time, and returns messages a second.
func (f *fixture) readRate(q *queue.Queue, calls, size int) float64 {
	began := time.Now()
	for range calls {
		msgs := f.read(q, size)
		if len(msgs) != size {
			f.Fatalf("read %d messages, want %d", len(msgs), size)
		}
		f.check(q.Delete(f.ctx, receipts(msgs)...))
	}
	return float64(calls*size) / time.Since(began).Seconds()
}

// BenchmarkDeadRows reports the rate of reading past 200,000 dead rows, over the
// rate on a queue that has none. Nothing vacuums. With a snapshot the rows are
// pinned, and the rate is reported again once it is released.
func BenchmarkDeadRows(b *testing.B) {
	const dead, rounds, calls, size = 200_000, 10, 50, 10
	for name, pin := range map[string]bool{"unvacuumed": false, "pinned": true} {
		b.Run(name, func(b *testing.B) {
			f := newFixture(b, testserver.PostgresURL(b))
			for b.Loop() {
				fresh, churned := f.create("fresh"), f.create("churned")
				f.exec("ALTER TABLE pgmq.q_churned SET (autovacuum_enabled = false)")
				f.backlog("fresh", 2*rounds*calls*size)
				f.backlog("churned", dead+2*rounds*calls*size)
				// Alternating between the queues exposes both to the same changes in machine load.
				ratio := func() float64 {
					var freshTime, churnedTime float64
					for range rounds {
						freshTime += 1 / f.readRate(fresh, calls, size)
						churnedTime += 1 / f.readRate(churned, calls, size)
					}
					return freshTime / churnedTime
				}
				snapshot := f.begin(pgx.RepeatableRead)
				if pin {
					_, err := snapshot.Exec(f.ctx, "SELECT 1")
					f.check(err)
				}
				f.readRate(churned, dead/10_000, 10_000)
				b.ReportMetric(ratio(), "ratio")
				f.check(snapshot.Rollback(f.ctx))
				if pin {
					b.ReportMetric(ratio(), "released-ratio")
				}
				f.check(f.client.Drop(f.ctx, "fresh"))
				f.check(f.client.Drop(f.ctx, "churned"))
			}
		})
	}
}

// BenchmarkMetrics measures a queue of a million messages.
func BenchmarkMetrics(b *testing.B) {
	const length = 1_000_000
	f := newFixture(b, testserver.PostgresURL(b))
	q := f.create("jobs", queue.Unlogged())
	f.backlog("jobs", length)
	for b.Loop() {
		if m, err := q.Metrics(f.ctx); err != nil || m.Length != length {
			b.Fatalf("metrics %+v, %v", m, err)
		}
	}
}
