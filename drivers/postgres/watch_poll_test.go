package postgres_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// readCounter is a tracer that counts the statements that claim messages, and the polls.
type readCounter struct{ reads, polls atomic.Int64 }

func (c *readCounter) TraceBatchQuery(_ context.Context, _ *pgx.Conn, data pgx.TraceBatchQueryData) {
	if strings.Contains(data.SQL, "SKIP LOCKED") {
		c.reads.Add(1)
	} else if strings.HasPrefix(data.SQL, "SELECT ARRAY[EXISTS") {
		c.polls.Add(1)
	}
}

func (*readCounter) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return ctx
}

func (*readCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}
func (*readCounter) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData) {}
func (*readCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestWaitingReadsShareOnePoll(t *testing.T) {
	for _, name := range []string{"listening", "poll_only", "pgbouncer"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := testserver.PostgresURL(t)
			if name == "pgbouncer" {
				url = withOption(testserver.PgBouncerURL(t), "default_query_exec_mode=exec")
			}
			f, counter := newFixture(t, url), new(readCounter)
			config, err := pgxpool.ParseConfig(url)
			f.check(err)
			config.ConnConfig.Tracer = counter
			pool, err := pgxpool.NewWithConfig(f.ctx, config)
			f.check(err)
			t.Cleanup(pool.Close)
			d, err := postgres.New(f.ctx, pool, postgres.Options{PollOnly: name == "poll_only"})
			f.check(err)
			c := queue.New(d)
			t.Cleanup(func() { f.check(c.Close()) })

			const queues = 12
			readers := f.background()
			for i := range queues {
				f.create("jobs" + strconv.Itoa(i))
				readers.start(func(ctx context.Context) error {
					_, err := c.Queue("jobs"+strconv.Itoa(i)).Read(ctx, queue.ReadOptions{Wait: 4 * waitLimit})
					return err
				})
			}
			quiet := func() {
				t.Helper()
				f.eventually("polls take the place of reads", func() bool {
					reads, polls := counter.reads.Load(), counter.polls.Load()
					time.Sleep(time.Second)
					return counter.reads.Load()-reads < queues/2 && counter.polls.Load() > polls
				})
			}
			returned := func(n int) {
				t.Helper()
				f.eventually(strconv.Itoa(n)+" readers have returned", func() bool { return len(readers.errors) == n })
			}
			quiet()
			f.backlog("jobs1", 1)
			returned(1)

			// Neither a dropped queue nor a locked one keeps the others from being polled together.
			f.check(f.client.Drop(f.ctx, "jobs2"))
			lock := f.hold("LOCK TABLE pgmq.q_jobs3; INSERT INTO pgmq.q_jobs3 (vt) VALUES (now())")
			returned(2)
			quiet()
			f.exec("INSERT INTO pgmq.q_jobs4 (vt, headers) VALUES (now() + interval '300 ms', '{\"oneq-priority\": \"lowest\"}')")
			returned(3)
			f.check(lock.Commit(f.ctx))
			returned(4)
		})
	}
}

func TestAWaitingReadNoticesThatItsServerWasDemoted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testserver.New(t, testserver.Postgres, testserver.Config{}).URL())
	q, reader := f.create("jobs"), f.background()
	reader.start(func(ctx context.Context) error {
		_, err := q.Read(ctx, queue.ReadOptions{Wait: 4 * waitLimit})
		return err
	})
	f.eventually("the client polls", func() bool {
		return f.value("SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'SELECT ARRAY[EXISTS%'") != "0"
	})
	f.exec("ALTER SYSTEM SET default_transaction_read_only = on")
	f.exec("SELECT pg_reload_conf()")
	f.eventually("the Read returns", func() bool { return len(reader.errors) == 1 })
	wantCause(t, <-reader.errors, "read-only")
}
