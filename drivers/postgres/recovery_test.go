package postgres_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// follow runs the statements that an error ends with.
func (f *fixture) follow(err error) {
	f.Helper()
	if err == nil {
		f.Fatal("got no error, want one that names a remedy")
	}
	_, sql, found := strings.Cut(err.Error(), "run: ")
	if !found {
		f.Fatalf("the error names no statement: %v", err)
	}
	f.exec(sql)
}

func TestCreateAndDropRecoverARestoreOfTheSchemaAlone(t *testing.T) {
	t.Parallel()
	server := testserver.New(t, testserver.Postgres, testserver.Config{})
	f := newFixture(t, server.Database(t))
	f.create("plain")
	f.create("fancy", queue.Partitioned(), queue.Unlogged())
	f.create("unwanted", queue.Partitioned())
	file, target := filepath.Join(t.TempDir(), "dump"), server.Database(t)
	for _, cmd := range []*exec.Cmd{
		exec.CommandContext(f.ctx, server.Tool("pg_dump"), "--schema-only", "--format=custom", "--file="+file, f.url),
		exec.CommandContext(f.ctx, server.Tool("pg_restore"), "--dbname="+target, file),
	} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	f = newFixture(t, target)
	_, err := f.client.Queue("plain").Send(f.ctx, queue.Outgoing{})
	if wantCause(t, err, "Create restores the queue"); !errors.Is(err, queue.ErrNoQueue) {
		t.Errorf("got %v, want ErrNoQueue", err)
	}
	f.check(f.client.Drop(f.ctx, "unwanted"))
	f.want("tables of the dropped queue", "0", "SELECT count(*) FROM pg_class WHERE relname LIKE '%unwanted%'")
	for _, name := range []string{"plain", "fancy"} {
		q := f.create(name)
		f.send(q, name)
		f.wantRead(q, 2, name)
	}
	f.want("the kinds", "(fancy,t,t) (plain,f,f)",
		"SELECT string_agg((queue_name, is_partitioned, is_unlogged)::text, ' ' ORDER BY queue_name) FROM pgmq.meta")
}

func TestCreateAndDropRecoverFromAnyLostPart(t *testing.T) {
	f := setUp(t)
	for _, c := range []struct {
		damage string
		// kept is the bodies that are still there after Create.
		kept []string
	}{
		{"DELETE FROM pgmq.meta", []string{"waiting"}},
		{"DROP TABLE pgmq.meta", []string{"waiting"}},
		{"DROP TABLE pgmq.a_jobs", []string{"waiting"}},
		{"DROP TABLE pgmq.q_jobs", nil},
		{"DROP TABLE pgmq.q_jobs, pgmq.a_jobs", nil},
		{"DROP TABLE pgmq.q_jobs; DELETE FROM pgmq.meta", nil},
		{"ALTER SEQUENCE pgmq.q_jobs_msg_id_seq RESTART", []string{"waiting"}},
		{"ALTER TABLE pgmq.meta DROP CONSTRAINT IF EXISTS meta_queue_name_key; DELETE FROM pgmq.meta", []string{"waiting"}},
		{"DROP INDEX pgmq.q_jobs_vt_idx, pgmq.archived_at_idx_jobs; ALTER TABLE pgmq.q_jobs DROP CONSTRAINT q_jobs_pkey", []string{"waiting"}},
	} {
		damaged := func() {
			q := f.create("jobs")
			f.send(q, "archived", "waiting")
			f.check(q.Archive(f.ctx, receipts(f.read(q, 1))...))
			f.exec(c.damage)
		}
		t.Log(c.damage)
		damaged()
		q := f.create("jobs")
		f.send(q, "new")
		f.check(q.Archive(f.ctx, receipts(f.wantRead(q, 3, append(c.kept, "new")...))...))
		f.want("indexes", "4", `SELECT count(*) FROM pg_indexes WHERE tablename LIKE '_\_jobs'`)
		f.check(f.client.Drop(f.ctx, "jobs"))

		damaged()
		f.check(f.client.Drop(f.ctx, "jobs"))
		f.want("tables left", "0", "SELECT count(*) FROM pg_class WHERE relname LIKE '%jobs%'")
		if infos, err := f.client.List(f.ctx); err != nil || len(infos) > 0 {
			t.Fatalf("listed %v, %v", infos, err)
		}
	}
}

func TestARestoredQueueKeepsItsSubscription(t *testing.T) {
	f := setUp(t)
	_, err := f.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: "jobs"})
	f.check(err)
	f.exec("DELETE FROM pgmq.meta")
	q := f.create("jobs")
	f.check(f.client.Publish(f.ctx, "news", queue.Outgoing{Body: []byte("x")}))
	f.wantRead(q, 2, "x")
}

func TestAnErrorOverLostBookkeepingNamesTheStatement(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs")
	f.send(q, "a", "b")
	f.exec("ALTER SEQUENCE pgmq.q_jobs_msg_id_seq RESTART")
	_, err := q.Send(f.ctx, queue.Outgoing{})
	f.follow(err)
	f.send(q, "c")

	f.exec("ALTER TABLE pgmq.q_jobs ALTER msg_id DROP IDENTITY")
	_, err = f.client.Create(f.ctx, "jobs")
	f.follow(err)
	f.send(f.create("jobs"), "d")
	f.wantRead(q, 5, "a", "b", "c", "d")

	f.exec("ALTER TABLE oneq.subscriptions DROP CONSTRAINT subscriptions_pkey")
	_, err = f.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: "jobs"})
	f.follow(err)
	_, err = f.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: "jobs"})
	f.check(err)
}

func TestAPublicationOfAllTablesBreaksNoStoreThatExists(t *testing.T) {
	f := setUpPgmq(t, pgmq112)
	f.create("first")
	app := f.as(`GRANT USAGE, CREATE ON SCHEMA pgmq TO {role}; GRANT ALL ON pgmq.meta TO {role}`)
	f.exec("CREATE PUBLICATION everything FOR ALL TABLES")

	// A role that does not own pgmq.meta is told the statement, and its owner runs it unasked.
	app.create("second", queue.Partitioned())
	f.follow(app.client.Drop(f.ctx, "second"))
	f.check(app.client.Drop(f.ctx, "second"))
	f.exec("ALTER TABLE pgmq.meta REPLICA IDENTITY DEFAULT")
	f.check(f.client.Drop(f.ctx, "first"))

	// The queues that pgmq partitions have no key either.
	f.create("keyless")
	f.exec("ALTER TABLE pgmq.q_keyless DROP CONSTRAINT q_keyless_pkey")
	q := newFixture(t, f.url).client.Queue("keyless")
	_, err := q.Send(f.ctx, queue.Outgoing{})
	f.follow(err)
	f.send(q, "x")
	f.check(q.Delete(f.ctx, receipts(f.wantRead(q, 2, "x"))...))
}
