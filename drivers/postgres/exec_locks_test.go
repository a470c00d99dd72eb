package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// hold runs a statement in a transaction that it leaves open.
func (f *fixture) hold(sql string) pgx.Tx {
	f.Helper()
	tx := f.begin(pgx.ReadCommitted)
	_, err := tx.Exec(f.ctx, sql)
	f.check(err)
	return tx
}

// small returns another client, whose pool a few waiting statements would fill.
func (f *fixture) small(options string) *fixture {
	return newFixture(f.TB, withOption(f.url, "pool_max_conns=2"+options))
}

// calls are calls that run in the background.
type calls struct {
	f      *fixture
	ctx    context.Context
	wg     sync.WaitGroup
	errors chan error
}

func (f *fixture) background() *calls {
	ctx, cancel := context.WithCancel(f.ctx)
	c := &calls{f: f, ctx: ctx, errors: make(chan error, 1000)}
	f.Cleanup(func() { cancel(); c.wg.Wait() })
	return c
}

func (c *calls) start(call func(context.Context) error) {
	c.wg.Go(func() { c.errors <- call(c.ctx) })
}

func (c *calls) succeed() {
	c.f.Helper()
	for c.wg.Wait(); len(c.errors) > 0; {
		c.f.check(<-c.errors)
	}
}

// keepsWorking takes messages through a queue for a while, so that the calls that
// were started before it have reached the server.
func (f *fixture) keepsWorking(q *queue.Queue) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.ctx, waitLimit)
	defer cancel()
	for range 10 {
		time.Sleep(50 * time.Millisecond)
		_, err := q.Send(ctx, queue.Outgoing{})
		f.check(err)
		msgs, err := q.Read(ctx, queue.ReadOptions{Visibility: time.Hour})
		f.check(err)
		f.check(q.SetVisibility(ctx, time.Hour, receipts(msgs)...))
		f.check(q.Delete(ctx, receipts(msgs)...))
	}
}

func TestALockedMessageHoldsUpNoOtherDelete(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	f.backlog("jobs", 43)
	msgs := f.read(q, 43)
	// While one Delete is running, the other Deletes are batched together.
	first := f.hold("SELECT FROM pgmq.q_jobs WHERE msg_id = 43 FOR UPDATE")
	held := f.hold("SELECT FROM pgmq.q_jobs WHERE msg_id = 21 FOR UPDATE")
	deletes := f.background()
	deletes.start(func(ctx context.Context) error { return q.Delete(ctx, msgs[42].Receipt) })
	time.Sleep(20 * time.Millisecond)
	for _, m := range msgs[:41] {
		deletes.start(func(ctx context.Context) error { return q.Delete(ctx, m.Receipt) })
	}
	time.Sleep(20 * time.Millisecond)
	f.check(first.Rollback(f.ctx))
	f.eventually("the other forty are deleted", func() bool { return f.value("SELECT array_agg(msg_id ORDER BY msg_id) FROM pgmq.q_jobs") == "[21 42]" })
	f.check(held.Rollback(f.ctx))
	deletes.succeed()
	f.want("messages left", "42", "SELECT string_agg(msg_id::text, ' ') FROM pgmq.q_jobs")
}

func TestBlockedRenewalsLeaveThePoolFree(t *testing.T) {
	f := setUp(t)
	app, tx, renewals := f.small(""), f.begin(pgx.ReadCommitted), f.background()
	other := app.create("other")
	var blocked []func(context.Context) error
	for i := range 4 {
		q := app.create("jobs" + strconv.Itoa(i))
		app.send(q, "x")
		receipt := app.read(q, 1)[0].Receipt
		f.check(q.With(postgres.Tx(tx)).Delete(f.ctx, receipt))
		blocked = append(blocked, func(ctx context.Context) error { return q.SetVisibility(ctx, time.Hour, receipt) })
	}
	for _, renew := range blocked {
		renewals.start(renew)
	}
	app.keepsWorking(other)
	f.check(tx.Rollback(f.ctx))
	renewals.succeed()
}

func TestDropAndPurgeWaitForATransactionAndStallNobody(t *testing.T) {
	for _, call := range []string{"drop", "purge"} {
		t.Run(call, func(t *testing.T) {
			f := setUp(t)
			app := f.small("")
			q, other := app.create("jobs"), app.create("other")
			app.send(q, "free", "held", "free too")
			app.read(q, 3)
			tx, waiting := f.hold("SELECT FROM pgmq.q_jobs WHERE msg_id = 2 FOR UPDATE"), f.background()
			if call == "drop" {
				waiting.start(func(ctx context.Context) error { return app.client.Drop(ctx, "jobs") })
				app.keepsWorking(q)
			} else {
				for range 3 {
					waiting.start(func(ctx context.Context) error { _, err := q.Purge(ctx); return err })
				}
				f.eventually("the free messages are purged", func() bool { return f.value("SELECT count(*) FROM pgmq.q_jobs") == "1" })
			}
			app.keepsWorking(other)
			if len(waiting.errors) > 0 {
				t.Fatalf("it returned %v while the transaction was open", <-waiting.errors)
			}
			f.check(tx.Commit(f.ctx))
			waiting.succeed()
			if m, err := q.Metrics(f.ctx); m.Length != 0 || errors.Is(err, queue.ErrNoQueue) != (call == "drop") {
				t.Errorf("afterwards: %+v, %v", m, err)
			}
		})
	}
}

func TestDropGetsPastTransactionsThatAlwaysOverlap(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	users := f.background()
	for range 3 {
		users.start(func(ctx context.Context) error {
			for {
				if _, err := f.pool.Exec(ctx, "SELECT count(*), pg_sleep(0.3) FROM pgmq.q_jobs"); err != nil {
					return err
				}
			}
		})
		time.Sleep(100 * time.Millisecond)
	}
	f.check(f.client.Drop(f.ctx, "jobs"))
}

func TestQueuesThatAnotherProgramLockedLeaveThePoolFree(t *testing.T) {
	for _, options := range []string{"", "&default_query_exec_mode=exec", "&default_transaction_isolation=serializable"} {
		t.Run(options, func(t *testing.T) {
			f := setUp(t)
			app := f.small(options)
			other := app.create("other")
			var blocked []func(context.Context) error
			for _, name := range []string{"a", "b"} {
				q, err := app.client.Subscribe(f.ctx, queue.Subscription{Topic: name, Queue: name})
				f.check(err)
				app.send(q, "x")
				receipt := app.read(q, 1)[0].Receipt
				blocked = append(blocked,
					func(ctx context.Context) error { return q.Archive(ctx, receipt) },
					func(ctx context.Context) error {
						return app.client.Publish(ctx, name, queue.Outgoing{Delay: time.Hour})
					},
					func(ctx context.Context) error { _, err := q.Send(ctx, queue.Outgoing{Delay: time.Hour}); return err },
					func(ctx context.Context) error { _, err := q.Read(ctx, queue.ReadOptions{}); return err },
					func(ctx context.Context) error { _, err := app.client.Create(ctx, name); return err })
				blocked = append(blocked, slices.Repeat([]func(context.Context) error{
					func(ctx context.Context) error { _, err := q.Metrics(ctx); return err },
				}, 20)...)
			}
			tx, waiting := f.hold("LOCK TABLE pgmq.q_a, pgmq.q_b"), f.background()
			for _, call := range blocked {
				waiting.start(call)
			}
			app.keepsWorking(other)
			f.check(tx.Commit(f.ctx))
			waiting.succeed()
			f.want("messages, each stored once", "(2,2)", "SELECT ((SELECT count(*) FROM pgmq.q_a), (SELECT count(*) FROM pgmq.q_b))::text")
		})
	}
}

// notifyInsertSQL does to a queue what pgmq.enable_notify_insert does: each insert updates one row.
const notifyInsertSQL = `
	CREATE TABLE pgmq.throttle AS SELECT now() AS at;
	CREATE FUNCTION pgmq.notify_queue_listeners() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN UPDATE pgmq.throttle SET at = clock_timestamp(); RETURN NEW; END $$;
	CREATE CONSTRAINT TRIGGER notify AFTER INSERT ON pgmq.q_jobs DEFERRABLE %s FOR EACH ROW EXECUTE FUNCTION pgmq.notify_queue_listeners();
	CREATE FUNCTION pgmq.disable_notify_insert(text) RETURNS void LANGUAGE sql AS 'DROP TRIGGER notify ON pgmq.q_jobs'`

func TestSendersThatATriggerBlocksLeaveThePoolFree(t *testing.T) {
	for _, when := range []string{"INITIALLY IMMEDIATE", "INITIALLY DEFERRED"} {
		t.Run(when, func(t *testing.T) {
			f := setUp(t)
			app := f.small("")
			q, other := app.create("jobs"), app.create("other")
			f.exec(fmt.Sprintf(notifyInsertSQL, when))
			tx, senders := f.hold("UPDATE pgmq.throttle SET at = now()"), f.background()
			for range 4 {
				senders.start(func(ctx context.Context) error { _, err := q.SendBatch(ctx, make([]queue.Outgoing, 64)); return err })
			}
			app.keepsWorking(other)
			f.check(tx.Commit(f.ctx))
			senders.succeed()
			f.want("messages, each stored once", "256", "SELECT count(*) FROM pgmq.q_jobs")
		})
	}
}

func TestTheServersLockTimeoutStillEndsAWait(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	f.hold("LOCK TABLE pgmq.q_jobs")
	app := f.small("&lock_timeout=300")
	_, err := app.client.Queue(q.Name()).Metrics(f.ctx)
	wantCause(t, err, "lock timeout")
	wantCause(t, app.client.Drop(f.ctx, "jobs"), "lock timeout")
}

func TestPurgeAndPruneFinishUnderAStatementTimeout(t *testing.T) {
	t.Parallel()
	url := testserver.PostgresURL(t)
	f := newFixture(t, url)
	f.create("jobs")
	const total = 300_000
	f.backlog("jobs", total)
	f.exec(`INSERT INTO pgmq.a_jobs (msg_id, vt, archived_at)
		SELECT n, now(), now() - interval '1 day' * (n % 3) FROM generate_series(1, $1::int) n`, total)
	// On a quick machine one statement for all the rows would be in time otherwise.
	f.exec(`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.005); RETURN OLD; END $$;
		CREATE TRIGGER slow BEFORE DELETE ON pgmq.q_jobs FOR EACH ROW WHEN (OLD.msg_id % 5000 = 0) EXECUTE FUNCTION slow();
		CREATE TRIGGER slow BEFORE DELETE ON pgmq.a_jobs FOR EACH ROW WHEN (OLD.msg_id % 4000 = 0) EXECUTE FUNCTION slow()`)
	// On a loaded one any statement can time out, those of Open too, so each call is repeated.
	var app *queue.Client
	f.eventually("the store opens", func() (opened bool) {
		c, err := queue.Open(f.ctx, withOption(url, "statement_timeout=200"))
		app = c
		return err == nil
	})
	defer app.Close()
	q := app.Queue("jobs")
	f.eventually("Purge succeeds", func() bool { _, err := q.Purge(f.ctx); return err == nil })
	f.want("messages left", "0", "SELECT count(*) FROM pgmq.q_jobs")
	f.eventually("PruneArchive succeeds", func() bool { _, err := q.PruneArchive(f.ctx, time.Hour); return err == nil })
	f.want("archived messages left", "(100000,t)", "SELECT (count(*), bool_and(msg_id % 3 = 0))::text FROM pgmq.a_jobs")
}
