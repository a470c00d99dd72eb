package postgres_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// lateSQL commits a row behind the scan cursor, as a very slow sender would.
const lateSQL = `INSERT INTO pgmq.q_jobs (vt, message) VALUES (now() - interval '2 hours', '"late"')`

func TestAReadLooksBehindItsCursorBeforeReturningTooFew(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	f.backlog("jobs", 3)
	f.wantRead(q, 2, "1", "2")
	f.exec(lateSQL)
	f.wantRead(q, 5, `"late"`, "3")
	f.backlog("jobs", 1)
	f.wantRead(q, 1, "1")
	f.exec(lateSQL)
	f.wantRead(q, 1, `"late"`)
}

func TestALateCommitIsPassedOverForASecondAtMost(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	f.backlog("jobs", 1000)
	f.wantRead(q, 1, "1")
	f.exec(lateSQL)
	for due := time.Now().Add(time.Second); ; time.Sleep(10 * time.Millisecond) {
		overdue := time.Now().After(due)
		if string(f.read(q, 1)[0].Body) == `"late"` {
			return
		}
		if overdue {
			t.Fatal("a read that began a second after the commit passed over it")
		}
	}
}

func TestAnUndoneReadComesFirstAgain(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	f.backlog("jobs", 5)
	f.exec("UPDATE pgmq.q_jobs SET enqueued_at = vt")
	got, err := f.driver.Read(f.ctx, driver.ReadRequest{Queue: "jobs", Max: 2, Visibility: time.Hour})
	f.check(err)
	_, err = f.driver.Unread(f.ctx, driver.SettleRequest{Queue: "jobs", Leases: []driver.Lease{got.Messages[0].Lease}})
	f.check(err)
	f.wantRead(q, 2, "1", "3")
}

func TestReadingOneChangesOneRowWhateverThePlannerFavours(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withOption(testserver.PostgresURL(t), "options=-cenable_hashjoin%3Doff%20-cenable_mergejoin%3Doff%20-cenable_material%3Doff"))
	q := f.create("jobs")
	f.backlog("jobs", 1)
	f.exec("ANALYZE pgmq.q_jobs")
	f.backlog("jobs", 100)
	f.wantRead(q, 1, "1")
	tx := f.begin(pgx.ReadCommitted)
	if msgs := f.read(q.With(postgres.Tx(tx)), 1); len(msgs) != 1 {
		t.Errorf("read %d messages in a transaction", len(msgs))
	}
	f.want("rows that are not locked", "100", "SELECT count(*) FROM (SELECT FROM pgmq.q_jobs FOR UPDATE SKIP LOCKED) free")
	f.check(tx.Commit(f.ctx))
	f.want("rows changed", "2", "SELECT sum(read_ct) FROM pgmq.q_jobs")
}

func TestAResultEndsAtItsBoundThoughItsRowsAreCompressed(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	const size, fit = driver.ResultBytes / 8, 8
	f.exec(`INSERT INTO pgmq.q_jobs (vt, message) SELECT now(), to_jsonb(repeat('x', $1::int)) FROM generate_series(1, 12)`, size)
	page, err := f.driver.Peek(f.ctx, driver.PeekRequest{Queue: "jobs", Max: 1000})
	if err != nil || len(page.Messages) != fit {
		t.Errorf("peeked at %d messages, %v, want %d", len(page.Messages), err, fit)
	}
	tx := f.begin(pgx.ReadCommitted)
	req := driver.ReadRequest{Queue: "jobs", Max: 1000, Visibility: time.Hour, Tx: postgres.Tx(tx)}
	got, err := f.driver.Read(f.ctx, req)
	if err != nil || len(got.Messages) != fit || !got.More {
		t.Errorf("read %d messages with More %v, %v, want %d with More", len(got.Messages), got.More, err, fit)
	}
	// The search has locked one row beyond those that it took.
	f.want("rows that are not locked", "3", "SELECT count(*) FROM (SELECT FROM pgmq.q_jobs FOR UPDATE SKIP LOCKED) free")
	f.check(tx.Commit(f.ctx))
	req.Tx = nil
	if got, err = f.driver.Read(f.ctx, req); err != nil || len(got.Messages) != 4 || got.More {
		t.Errorf("then read %d messages with More %v, %v, want the last 4", len(got.Messages), got.More, err)
	}
}

// A number's trailing zeros take no room in jsonb, and an escape takes one byte.
func TestAResultEndsAtItsBoundThoughItsRowsAreSmallerThanTheirText(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.exec(`INSERT INTO pgmq.q_jobs (vt, message)
		SELECT now(), to_jsonb(array_fill(1e100000, ARRAY[80])) FROM generate_series(1, 12)`)
	const fit = driver.ResultBytes/(80*100_000) + 1
	page, err := f.driver.Peek(f.ctx, driver.PeekRequest{Queue: "jobs", Max: 1000})
	if err != nil || len(page.Messages) != fit {
		t.Errorf("peeked at %d messages, %v, want %d", len(page.Messages), err, fit)
	}
	got, err := f.driver.Read(f.ctx, driver.ReadRequest{Queue: "jobs", Max: 1000, Visibility: time.Hour})
	if err != nil || len(got.Messages) != fit || !got.More {
		t.Errorf("read %d messages with More %v, %v, want %d with More", len(got.Messages), got.More, err, fit)
	}
	f.want("rows leased", strconv.Itoa(len(got.Messages)), "SELECT count(*) FROM pgmq.q_jobs WHERE read_ct > 0 OR vt > now()")
}

// counted is a client on one connection, whose work the server counts.
type counted struct {
	*fixture
	q *queue.Queue
}

func setUpCounted(t *testing.T, opts ...queue.CreateOption) counted {
	t.Parallel()
	f := newFixture(t, withOption(testserver.PostgresURL(t), "pool_max_conns=1"))
	f.create("jobs", opts...)
	d, err := postgres.New(f.ctx, f.pool, postgres.Options{PollOnly: true})
	f.check(err)
	client := queue.New(d)
	t.Cleanup(func() { f.check(client.Close()) })
	return counted{fixture: f, q: client.Queue("jobs")}
}

// visits returns how many rows and index entries of the queue do made the server look at.
func (c counted) visits(do func()) int {
	count := func() int {
		c.exec("SELECT pg_stat_force_next_flush()")
		n, err := strconv.Atoi(c.value(`SELECT sum(pg_stat_get_tuples_returned(oid))::int8 FROM pg_class WHERE relname LIKE 'q\_jobs%'`))
		c.check(err)
		return n
	}
	before := count()
	do()
	return count() - before
}

func (c counted) readAndDelete() { c.check(c.q.Delete(c.ctx, receipts(c.read(c.q, 10))...)) }

func TestPlansMadeOnAnEmptyQueueServeABacklog(t *testing.T) {
	for name, opts := range map[string][]queue.CreateOption{"plain": nil, "partitioned": {queue.Partitioned()}} {
		t.Run(name, func(t *testing.T) {
			c := setUpCounted(t, opts...)
			c.exec("VACUUM ANALYZE pgmq.q_jobs")
			for range 10 {
				c.send(c.q, "x")
				c.readAndDelete()
			}
			c.exec(`INSERT INTO pgmq.q_jobs (vt, headers) SELECT now() + interval '1 hour', NULL FROM generate_series(1, 5000)
				UNION ALL SELECT now() - interval '2 hours', '{"oneq-priority": "low"}'::jsonb FROM generate_series(1, 5000)`)
			c.backlog("jobs", 5000)
			for range 3 {
				if n := c.visits(c.readAndDelete); n < 10 || n > 200 {
					t.Errorf("reading and deleting 10 messages visited %d rows", n)
				}
			}
		})
	}
}

func TestReadsSkipTheDeadRowsThatAnOldSnapshotPins(t *testing.T) {
	c := setUpCounted(t)
	c.backlog("jobs", 6000)
	snapshot := newFixture(t, c.url).begin(pgx.RepeatableRead)
	_, err := snapshot.Exec(c.ctx, "SELECT 1")
	c.check(err)
	c.check(c.q.Delete(c.ctx, receipts(c.read(c.q, 5000))...))
	// Any one read may be the one that starts from the beginning.
	reads, least := 0, 5000
	for ; reads < 50 && least > 200; reads++ {
		least = min(least, c.visits(c.readAndDelete))
	}
	if least > 200 {
		t.Errorf("no read of 10 visited fewer than %d rows", least)
	}
	c.check(snapshot.Rollback(c.ctx))
	if got, want := len(c.read(c.q, 2000)), 1000-10*reads; got != want {
		t.Errorf("%d messages were left, want %d", got, want)
	}
}

func TestMetricsReadsNoBodyAndHonoursItsDeadline(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	f.send(q, "x")
	// This role may read no column that holds a body.
	limited := f.as(`GRANT USAGE ON SCHEMA pgmq TO {role}; GRANT SELECT ON pgmq.meta, pgmq.q_jobs_msg_id_seq TO {role};
		GRANT SELECT (vt, read_ct, enqueued_at) ON pgmq.q_jobs TO {role}`)
	if m, err := limited.client.Queue("jobs").Metrics(f.ctx); err != nil || m.Length != 1 {
		t.Errorf("metrics %+v, %v", m, err)
	}

	_, err := f.begin(pgx.ReadCommitted).Exec(f.ctx, "LOCK TABLE pgmq.q_jobs")
	f.check(err)
	ctx, cancel := context.WithTimeout(f.ctx, 100*time.Millisecond)
	defer cancel()
	if _, err := q.Metrics(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the deadline's error", err)
	}
}

func TestTheCallersPoolAndTransactionKeepTheirSettings(t *testing.T) {
	c := setUpCounted(t)
	const settings = "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings"
	before := c.value(settings)
	c.send(c.q, "a", "b")
	c.check(c.q.Delete(c.ctx, receipts(c.wantRead(c.q, 1, "a"))...))

	// The transaction has the pool's only connection, and the driver has lookups to make.
	d, err := postgres.New(c.ctx, c.pool, postgres.Options{})
	c.check(err)
	client, tx := queue.New(d), c.begin(pgx.ReadCommitted)
	joined := client.With(postgres.Tx(tx))
	c.check(joined.Publish(c.ctx, "news", queue.Outgoing{}))
	c.check(joined.Queue("jobs").Delete(c.ctx, receipts(c.wantRead(joined.Queue("jobs"), 1, "b"))...))
	var during string
	c.check(tx.QueryRow(c.ctx, settings).Scan(&during))
	c.check(tx.Commit(c.ctx))
	c.check(client.Close())
	if during != before || c.value(settings) != before {
		t.Error("the settings changed")
	}
}
