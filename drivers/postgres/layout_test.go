package postgres_test

import (
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// The columns that pgmq's tables have after enqueued_at.
const (
	pgmq15       = "vt timestamptz NOT NULL, message jsonb, headers jsonb"
	pgmq112      = "last_read_at timestamptz, " + pgmq15
	pgmqUpgraded = pgmq15 + ", last_read_at timestamptz"
)

// pgmqURL returns a database with functions that lay queues out as a version of
// pgmq does.
func pgmqURL(tb testing.TB, columns string) string {
	url := testserver.PostgresURL(tb)
	err := testserver.Exec(tb.Context(), url, strings.ReplaceAll(`
		CREATE SCHEMA pgmq;
		CREATE TABLE pgmq.meta (queue_name varchar NOT NULL UNIQUE, is_partitioned bool NOT NULL,
		                        is_unlogged bool NOT NULL, created_at timestamptz NOT NULL DEFAULT now());
		CREATE FUNCTION pgmq.make(name text, persistence text) RETURNS void LANGUAGE plpgsql AS $$
		DECLARE
			q text := lower('q_' || name);
			common text := 'read_ct int NOT NULL DEFAULT 0, enqueued_at timestamptz NOT NULL DEFAULT now(), COLUMNS';
		BEGIN
			EXECUTE format('CREATE %s TABLE pgmq.%I (msg_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, %s)', persistence, q, common);
			EXECUTE format('CREATE INDEX %I ON pgmq.%I (vt)', q || '_vt_idx', q);
			EXECUTE format('CREATE TABLE pgmq.%I (msg_id bigint PRIMARY KEY, archived_at timestamptz NOT NULL DEFAULT now(), %s)',
			               lower('a_' || name), common);
			INSERT INTO pgmq.meta VALUES (name, false, persistence <> '');
		END $$;
		CREATE FUNCTION pgmq.create(text) RETURNS void LANGUAGE sql AS $$ SELECT pgmq.make($1, '') $$;
		CREATE FUNCTION pgmq.create_unlogged(text) RETURNS void LANGUAGE sql AS $$ SELECT pgmq.make($1, 'UNLOGGED') $$`,
		"COLUMNS", columns))
	if err != nil {
		tb.Fatal(err)
	}
	return url
}

func setUpPgmq(t *testing.T, columns string) *fixture {
	t.Parallel()
	return newFixture(t, pgmqURL(t, columns))
}

func TestABareServerGetsPgmqsLayout(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	const columns = `SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0`
	const at = " timestamp with time zone, "
	const head, tail = "msg_id bigint, read_ct integer, enqueued_at" + at + "last_read_at" + at, "vt" + at + "message jsonb, headers jsonb"
	f.want("the queue", head+tail, columns, "pgmq.q_jobs")
	f.want("the archive", head+"archived_at"+at+tail, columns, "pgmq.a_jobs")
	f.want("the indexes", "a_jobs_pkey archived_at_idx_jobs q_jobs_pkey q_jobs_vt_idx",
		`SELECT string_agg(indexname, ' ' ORDER BY indexname) FROM pg_indexes WHERE tablename LIKE '_\_jobs'`)
	f.want("the sequence", "1", "SELECT last_value FROM pgmq.q_jobs_msg_id_seq")
}

func TestQueuesThatPgmqMadeWorkUnderTheirOwnNames(t *testing.T) {
	for version, columns := range map[string]string{"1.5": pgmq15, "1.12": pgmq112, "upgraded": pgmqUpgraded} {
		t.Run(version, func(t *testing.T) {
			f := setUpPgmq(t, columns)
			const name = `My-Queue "{archive}" %s é`
			f.exec("SELECT pgmq.create($1)", name)
			q := f.client.Queue(name)
			f.send(q, "first", "second")
			_, err := q.Send(f.ctx, queue.Outgoing{Body: []byte("urgent"), Priority: queue.High})
			f.check(err)
			f.check(q.Archive(f.ctx, receipts(f.wantRead(q, 2, "urgent", "first"))...))
			f.check(q.Delete(f.ctx, receipts(f.wantRead(q, 2, "second"))...))
			if columns != pgmq15 {
				f.want("archived with last_read_at", "2", `SELECT count(last_read_at) FROM pgmq."a_my-queue ""{archive}"" %s é"`)
			}
			if m, err := q.Metrics(f.ctx); err != nil || m.Total != 3 || m.Length != 0 {
				t.Errorf("metrics %+v, %v", m, err)
			}
			f.check(f.client.Drop(f.ctx, name))
			f.want("tables left", "meta", "SELECT string_agg(tablename, ' ') FROM pg_tables WHERE schemaname = 'pgmq'")
		})
	}
}

func TestANameThatDiffersOnlyInCaseIsRefused(t *testing.T) {
	f := setUpPgmq(t, pgmq112)
	f.exec("SELECT pgmq.create('Jobs')")
	if _, err := f.client.Create(f.ctx, "jobs"); !errors.Is(err, queue.ErrInvalid) {
		t.Errorf("Create: got %v, want ErrInvalid", err)
	}
	if _, err := f.client.Queue("jobs").Send(f.ctx, queue.Outgoing{}); !errors.Is(err, queue.ErrNoQueue) {
		t.Errorf("Send: got %v, want ErrNoQueue", err)
	}
}

func TestAQueueMayBeNamedLikeAnothersIndex(t *testing.T) {
	f := setUp(t)
	for _, name := range []string{"x", "x_pkey", "x_vt_idx", "y_pkey", "y_vt_idx", "y"} {
		q := f.create(name)
		f.send(q, name)
		f.wantRead(q, 2, name)
	}
	for _, name := range []string{"x", "y"} {
		f.create(name)
		f.want("indexes of "+name, "2", "SELECT count(*) FROM pg_indexes WHERE tablename = $1", "q_"+name)
	}
	if _, err := f.client.Create(f.ctx, "x_msg_id_seq"); !errors.Is(err, queue.ErrInvalid) {
		t.Errorf("a queue named like a sequence: got %v, want ErrInvalid", err)
	}
}

func TestCreateAdoptsAQueueButNeverWaitsForASender(t *testing.T) {
	f := setUpPgmq(t, pgmq112)
	f.exec("SELECT pgmq.create_unlogged('jobs')")
	const state = `SELECT (SELECT count(*) FROM pg_indexes WHERE tablename = 'q_jobs') || ' indexes, sequence ' ||
		(SELECT relpersistence::text FROM pg_class WHERE relname = 'q_jobs_msg_id_seq')`
	for _, want := range []string{"2 indexes, sequence u", "3 indexes, sequence p"} {
		tx := f.begin(pgx.ReadCommitted)
		f.send(f.client.Queue("jobs").With(postgres.Tx(tx)), "open")
		f.create("jobs")
		f.want("behind a sender", want, state)
		f.check(tx.Commit(f.ctx))
		f.create("jobs")
		f.want("once it is free", "3 indexes, sequence p", state)
	}
	f.wantRead(f.client.Queue("jobs"), 3, "open", "open")
}

func TestSixteenClientsCreateOneQueueOnABareServer(t *testing.T) {
	url := testserver.PostgresURL(t)
	var wg sync.WaitGroup
	start := make(chan struct{})
	for range 16 {
		f := newFixture(t, url)
		wg.Go(func() {
			<-start
			if _, err := f.client.Create(f.ctx, "jobs"); err != nil {
				t.Error(err)
			}
		})
	}
	close(start)
	wg.Wait()
}

func TestAClientFollowsAQueueThatIsMadeAgainWithOtherColumns(t *testing.T) {
	f := setUpPgmq(t, pgmq112)
	q := f.create("jobs")
	f.send(q, "a", "b")
	f.wantRead(q, 1, "a")
	f.exec("ALTER TABLE pgmq.q_jobs DROP COLUMN last_read_at")
	f.check(q.Archive(f.ctx, receipts(f.wantRead(q, 1, "b"))...))
}

func TestRowsFromOtherProducersAreDelivered(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	f.exec(`INSERT INTO pgmq.q_jobs (enqueued_at, vt, message, headers) VALUES
		('-infinity', '-infinity', NULL, NULL),
		('infinity', now(), 'null', '[1]'),
		(now(), now(), '"text"', '"scalar"'),
		(now(), now(), '1.50', '{"n": 1, "o": {"a": ["}", null]}, "z": null, "": "x", "s": "a\"b"}'),
		(now(), now(), '{"b":1,"a":2}', '{"oneq-priority": 7, "oneq-body": {"x": 1}}'),
		(now(), now(), '"aGk="', '{"oneq-priority": "HIGH", "oneq-body": "base64:0:"}'),
		(now(), 'infinity', '"never"', NULL)`)
	if m, err := q.Metrics(f.ctx); err != nil || m.Visible != 6 || m.Delayed != 1 {
		t.Errorf("metrics %+v, %v", m, err)
	}
	if page, err := q.Peek(f.ctx, queue.PeekOptions{Max: 10}); err != nil || len(page) != 7 {
		t.Errorf("peeked at %d messages, %v", len(page), err)
	}
	msgs := f.wantRead(q, 10, "", "null", `"text"`, "1.50", `{"a": 2, "b": 1}`, `"aGk="`)
	for i, m := range msgs {
		var want map[string]string
		if i == 3 {
			want = map[string]string{"n": "1", "o": `{"a": ["}", null]}`, "z": "null", "s": `a"b`}
		}
		if !maps.Equal(m.Headers, want) || m.Priority != queue.Normal {
			t.Errorf("message %d has headers %q and priority %v", i, m.Headers, m.Priority)
		}
	}
	f.check(q.Delete(f.ctx, receipts(msgs)...))
}

func TestBodiesAreStoredAsPgmqsClientsExpect(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	for body, want := range map[string]string{
		`{"b":1e2,"a":"\u00e9"}`: `{"a": "é", "b": 100} with a header`,
		`{"a": [1, 2]}`:          `{"a": [1, 2]} alone`,
		`"quoted"`:               `"quoted" alone`,
		`plain`:                  `"plain" with a header`,
		"":                       `"" with a header`,
		"\x00\xff":               `"AP8=" with a header`,
	} {
		f.want(body, want, `SELECT message::text || CASE WHEN headers IS NULL THEN ' alone' ELSE ' with a header' END
			FROM pgmq.q_jobs WHERE msg_id = $1`, f.send(q, body)[0])
		f.wantRead(q, 1, body)
	}
}

func TestAnEditedMessageWinsOverItsPatchAndChecksum(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	f.send(q, `{"b":1,"a":2}`, "text", "\x00")
	f.exec(`UPDATE pgmq.q_jobs SET message = '"aGk="'`)
	f.wantRead(q, 3, `"aGk="`, `"aGk="`, `"aGk="`)
}

func TestNormalizeJSONKeepsNoPatch(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withOption(testserver.PostgresURL(t), "normalize_json=true"))
	q := f.create("jobs")
	f.send(q, `{"b":1,"a":2}`)
	f.want("headers", "<nil>", "SELECT headers FROM pgmq.q_jobs")
	f.wantRead(q, 1, `{"a": 2, "b": 1}`)
}

func TestAnotherProgramsTablesAreRefused(t *testing.T) {
	for _, table := range []string{"pgmq.meta", "oneq.subscriptions"} {
		f := newFixture(t, testserver.PostgresURL(t))
		f.exec("CREATE SCHEMA " + table[:4] + "; CREATE TABLE " + table + " (x int)")
		_, openErr := postgres.Open(f.ctx, f.url)
		if !errors.Is(openErr, driver.ErrFormat) || !strings.Contains(openErr.Error(), table) {
			t.Errorf("%s: got %v, want an ErrFormat that names it", table, openErr)
		}
	}
}

func TestAQueueOfAPgmqWithoutHeadersIsRefused(t *testing.T) {
	f := setUpPgmq(t, "vt timestamptz NOT NULL, message jsonb")
	f.exec("SELECT pgmq.create('jobs')")
	if _, err := f.client.Queue("jobs").Send(f.ctx, queue.Outgoing{}); !errors.Is(err, driver.ErrFormat) {
		t.Errorf("got %v, want ErrFormat", err)
	}
}

func TestOneDelayedMessageRaisesNoAlarm(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	_, err := q.Send(f.ctx, queue.Outgoing{Delay: time.Hour})
	f.check(err)
	if m, err := q.Metrics(f.ctx); err != nil || m.Visible != 0 || m.Delayed != 1 || m.InFlight != 0 || m.OldestVisibleAge != 0 {
		t.Errorf("metrics %+v, %v", m, err)
	}
}
