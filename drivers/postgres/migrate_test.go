package postgres_test

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

const pgmqGrants = `GRANT USAGE ON SCHEMA pgmq TO {role}; GRANT SELECT ON pgmq.meta, pgmq.q_jobs_msg_id_seq TO {role};
	GRANT SELECT, INSERT, UPDATE, DELETE ON pgmq.q_jobs, pgmq.a_jobs TO {role}`

func (f *fixture) role() string { return f.value("SELECT current_user::text") }

func (f *fixture) swap() error {
	_, err := f.driver.Send(f.ctx, driver.SendRequest{Queue: "jobs", Swap: &driver.Swap{Record: driver.Record{Name: "r", Value: []byte("v"), Version: 1}}})
	return err
}

func (f *fixture) records() []driver.Record {
	f.Helper()
	res, err := f.driver.Peek(f.ctx, driver.PeekRequest{Queue: "jobs", List: driver.ListRecords})
	f.check(err)
	return res.Records
}

// usesEveryFeature needs an empty queue jobs.
func (f *fixture) usesEveryFeature() {
	f.Helper()
	f.check(f.swap())
	_, err := f.driver.Subscribe(f.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: "news", Queue: "jobs"}})
	f.check(err)
	_, err = f.driver.Publish(f.ctx, driver.PublishRequest{
		Topic: "news", Messages: append(inGroup("a"), keyed, keyed), Select: func(string) []int { return []int{0, 1, 2} },
	})
	f.check(err)
	f.check(pgx.BeginFunc(f.ctx, f.pool, func(tx pgx.Tx) error {
		f.store(postgres.Tx(tx), inGroup("b")...)
		return nil
	}))
	f.delete(nil, f.wantClaim("a", ""))
	f.wantClaim("b")
	f.upkeep()
	_, err = f.driver.Metrics(f.ctx, driver.MetricsRequest{Queue: "jobs"})
	f.check(err)
	_, err = f.driver.Purge(f.ctx, driver.PurgeRequest{Queue: "jobs"})
	f.check(err)
	f.want("members", "0", "SELECT count(*) FROM oneq.group_members")
}

func TestARoleThatMayNotMigrateLosesOnlyTheNewFeatures(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	app := f.as(pgmqGrants)
	tx := app.begin(pgx.ReadCommitted)
	for _, msg := range []driver.Outgoing{keyed, {Group: "g"}} {
		for _, tx := range []driver.Tx{nil, postgres.Tx(tx)} {
			_, err := app.driver.Send(f.ctx, driver.SendRequest{Queue: "jobs", Messages: []driver.Outgoing{msg}, Tx: tx})
			if wantCause(t, err, "oneq migrate"); !errors.Is(err, driver.ErrNeedsMigration) || errors.Is(err, driver.ErrNotStored) {
				t.Errorf("got %v, want ErrNeedsMigration alone", err)
			}
		}
	}
	f.check(tx.Commit(f.ctx))
	if err := app.swap(); !errors.Is(err, driver.ErrNeedsMigration) || len(app.records()) > 0 {
		t.Errorf("got %v, want ErrNeedsMigration and no record", err)
	}
	app.keepsWorking(app.client.Queue("jobs"))
	f.want("side tables", "<nil>", "SELECT to_regclass('oneq.records')::text")

	res, err := f.driver.Migrate(f.ctx, driver.MigrateRequest{Grant: app.role()})
	if f.check(err); !slices.Equal(res.Applied, []string{"records", "keys", "groups"}) {
		t.Errorf("applied %q", res.Applied)
	}
	app.usesEveryFeature()
	f.create("later")
	app.keepsWorking(app.client.Queue("later"))
}

func TestAFirstUseCopiesTheGrantsOfTheQueues(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	worker := f.as(pgmqGrants)
	viewer := f.as("GRANT USAGE ON SCHEMA pgmq TO {role}; GRANT SELECT ON pgmq.meta TO {role}")
	f.check(f.swap())
	f.store(nil, inGroup("a", "b")...)
	if len(worker.records()) != 1 || len(viewer.records()) != 1 {
		t.Error("a role does not see the record")
	}
	worker.delete(nil, worker.wantClaim("a"))
	worker.wantClaim("b")
	f.want("the viewer may write", "false", "SELECT has_table_privilege($1, 'oneq.records', 'INSERT, UPDATE, DELETE')", viewer.role())
}

func TestARoleWithNoGrantOnTheSideTablesStillUsesPlainQueues(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	f.check(f.swap())
	app := f.as(pgmqGrants)
	c, _ := app.logged()
	app.keepsWorking(c.Queue("jobs"))
	_, err := c.Queue("jobs").Purge(f.ctx)
	f.check(err)
}

func TestGrantRefusesWhatItCannotDo(t *testing.T) {
	f := setUp(t)
	for _, role := range []string{"nobody_at_all", "public", "a\x00b", "\xff", `x"; DROP SCHEMA public; --`} {
		if _, err := f.driver.Migrate(f.ctx, driver.MigrateRequest{Grant: role}); !errors.Is(err, driver.ErrInvalid) {
			t.Errorf("role %q: got %v, want ErrInvalid", role, err)
		}
	}
	f.want("schemas", "0", "SELECT count(*) FROM pg_namespace WHERE nspname IN ('pgmq', 'oneq')")

	app, other := f.as(""), f.as("")
	_, err := f.driver.Migrate(f.ctx, driver.MigrateRequest{Grant: app.role()})
	f.check(err)
	_, err = app.driver.Migrate(f.ctx, driver.MigrateRequest{Grant: other.role()})
	wantCause(t, err, "may not grant")
}

// describeSQL describes every table and index of the store, and the rows of pgmq.meta.
const describeSQL = `
	SELECT string_agg(concat_ws(' ', c.oid::regclass, relkind, relpersistence, relreplident, obj_description(c.oid, 'pg_class'), pg_get_indexdef(c.oid),
	           (SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)),
	           chr(10) ORDER BY c.oid::regclass::text)
	       || (SELECT string_agg(concat_ws(' ', queue_name, is_partitioned, is_unlogged), chr(10) ORDER BY queue_name) FROM pgmq.meta)
	FROM pg_class c WHERE relnamespace IN ('pgmq'::regnamespace, 'oneq'::regnamespace)`

func TestTheScriptMakesWhatCreateAndMigrateMake(t *testing.T) {
	t.Parallel()
	server := testserver.New(t, testserver.Postgres, testserver.Config{})
	const role = `the "app's" $oneq$ \ :role %s`
	newFixture(t, server.URL()).exec("CREATE ROLE " + pgx.Identifier{role}.Sanitize())
	for option, opts := range map[string][]queue.CreateOption{
		"unlogged=false": nil, "unlogged=true": {queue.Unlogged()}, "partitioned=true": {queue.Partitioned()},
	} {
		f, want := newFixture(t, server.Database(t)), newFixture(t, server.Database(t))
		if option == "partitioned=true" {
			// This store is not empty.
			f.create("jobs_dead", opts...)
		}
		want.create("jobs", opts...)
		want.create("jobs_dead", opts...)
		_, err := want.driver.Migrate(f.ctx, driver.MigrateRequest{})
		f.check(err)

		script, err := migrate.Script(withOption(f.url, option), migrate.ScriptRequest{Queues: []string{"jobs", "jobs_dead"}, Grant: role})
		f.check(err)
		for range 2 {
			psql := exec.CommandContext(f.ctx, server.Tool("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", f.url)
			psql.Stdin = strings.NewReader(script)
			if out, err := psql.CombinedOutput(); err != nil {
				t.Fatalf("psql: %v\n%s\n%s", err, out, script)
			}
		}
		f.want("the store", want.value(describeSQL), describeSQL)
		f.as("GRANT " + pgx.Identifier{role}.Sanitize() + " TO {role}").usesEveryFeature()
	}
}

func TestTheScriptFollowsAnInstalledPgmq(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"unlogged=true", "partitioned=true"} {
		f, want := newFixture(t, pgmqURL(t, pgmq15)), newFixture(t, withOption(pgmqURL(t, pgmq15), option))
		want.create("jobs")
		_, err := want.driver.Migrate(f.ctx, driver.MigrateRequest{})
		f.check(err)
		script, err := migrate.Script(withOption(f.url, option), migrate.ScriptRequest{Queues: []string{"jobs"}})
		f.check(err)
		f.exec(script)
		f.want("the store", want.value(describeSQL), describeSQL)
	}
}
