package postgres_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// problems examines the store on new connections, and returns what is not OK.
func (f *fixture) problems(url string) []doctor.Finding {
	f.Helper()
	d, err := postgres.Open(f.ctx, url)
	f.check(err)
	defer d.Close()
	findings, err := d.(doctor.Examiner).Examine(f.ctx)
	f.check(err)
	// A loaded machine can look like a wrong clock.
	return slices.DeleteFunc(findings, func(f doctor.Finding) bool { return f.Severity == doctor.OK || f.Area == doctor.Clock })
}

func TestDoctorCoversEveryAreaOfAnEmptyDatabaseAndChangesNothing(t *testing.T) {
	f := setUp(t)
	findings, err := f.driver.(doctor.Examiner).Examine(f.ctx)
	f.check(err)
	var areas []doctor.Area
	for _, finding := range findings {
		areas = append(areas, finding.Area)
	}
	if got := fmt.Sprint(slices.Compact(areas)); got != "[connection settings clock privileges schema]" {
		t.Errorf("the areas are %s", got)
	}
	f.want("schemas", "0", "SELECT count(*) FROM pg_namespace WHERE nspname IN ('pgmq', 'oneq')")
}

func TestEachFindingAppearsAndItsRemedyClearsIt(t *testing.T) {
	t.Parallel()
	server := testserver.New(t, testserver.Postgres, testserver.Config{})
	f := newFixture(t, server.Database(t))
	q, err := f.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: "jobs"})
	f.check(err)
	f.send(q, "x")
	f.create("parted", queue.Partitioned())
	_, err = f.driver.Migrate(f.ctx, driver.MigrateRequest{})
	f.check(err)
	app := f.as(f.documentedGrants())
	names := strings.NewReplacer("{role}", app.value("SELECT current_user::text"), "{database}", f.value("SELECT current_database()::text"))
	// ALTER SYSTEM cannot share a round trip with another statement.
	run := func(sql string) {
		sql, reload := strings.CutSuffix(names.Replace(sql), "; SELECT pg_reload_conf()")
		if f.exec(sql); reload {
			f.exec("SELECT pg_reload_conf()")
		}
	}
	if found := f.problems(app.url); len(found) > 0 {
		t.Fatalf("a sound store has %+v", found)
	}
	for _, c := range []struct {
		damage   string
		severity doctor.Severity
		detail   string
	}{
		{"ALTER SYSTEM SET fsync = off; SELECT pg_reload_conf()", doctor.Problem, "fsync is off"},
		{"ALTER SYSTEM SET full_page_writes = off; SELECT pg_reload_conf()", doctor.Warning, "full_page_writes is off"},
		{"ALTER SYSTEM SET autovacuum = off; SELECT pg_reload_conf()", doctor.Problem, "autovacuum is off"},
		{"ALTER DATABASE {database} SET synchronous_commit = off", doctor.Problem, "synchronous_commit is off"},
		{"ALTER DATABASE {database} SET track_counts = off", doctor.Problem, "track_counts is off"},
		{"ALTER DATABASE {database} SET zero_damaged_pages = on", doctor.Problem, "zero_damaged_pages is on"},
		{"ALTER ROLE {role} SET default_transaction_read_only = on", doctor.Problem, "default_transaction_read_only is on"},
		{"ALTER ROLE {role} SET statement_timeout = 999", doctor.Warning, "statement_timeout is 999 ms"},
		{"ALTER ROLE {role} SET idle_in_transaction_session_timeout = 999", doctor.Warning, "idle_in_transaction_session_timeout"},
		{"ALTER ROLE {role} SET idle_session_timeout = '50s'", doctor.Warning, "idle_session_timeout"},
		{"ALTER ROLE {role} IN DATABASE {database} SET lock_timeout = 90", doctor.Warning, "lock_timeout"},

		{"REVOKE CREATE ON SCHEMA pgmq FROM {role}", doctor.Warning, "may not create queues"},
		{"REVOKE USAGE ON SCHEMA pgmq FROM {role}", doctor.Problem, "may not read pgmq.meta"},
		{"REVOKE ALL ON oneq.subscriptions FROM {role}", doctor.Warning, "may not use topics"},
		{"REVOKE USAGE ON SCHEMA oneq FROM {role}", doctor.Problem, "lacks a privilege on oneq.records"},
		{"REVOKE DELETE ON oneq.group_members FROM {role}", doctor.Problem, "lacks a privilege on oneq.group_members,"},
		{"REVOKE ALL ON pgmq.q_jobs FROM {role}", doctor.Problem, `lacks a privilege on queue "jobs"`},
		{"ALTER TABLE pgmq.q_jobs ENABLE ROW LEVEL SECURITY", doctor.Problem, "row-level security on pgmq.q_jobs"},
		{"ALTER TABLE pgmq.meta ENABLE ROW LEVEL SECURITY", doctor.Problem, "row-level security on pgmq.meta"},
		{"ALTER TABLE pgmq.a_jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON pgmq.a_jobs USING (read_ct > 1)", doctor.Warning, "only some rows"},

		{"DELETE FROM pgmq.meta WHERE queue_name = 'jobs'", doctor.Problem, "does not list the queue"},
		{"DROP TABLE pgmq.a_jobs", doctor.Problem, "is gone"},
		{"UPDATE pgmq.meta SET created_at = now()", doctor.Warning, `gets nothing from topic "news"`},
		{`UPDATE pgmq.q_jobs SET vt = vt + interval '73000 days', headers = '{"oneq-grouped": "1"}'`, doctor.Problem, "whose groups are lost"},
		{"ALTER SEQUENCE pgmq.q_jobs_msg_id_seq RESTART", doctor.Problem, "is behind message 1"},
		{"ALTER SEQUENCE pgmq.q_jobs_msg_id_seq CACHE 20", doctor.Warning, "does not count up by one"},
		{"ALTER SEQUENCE pgmq.q_jobs_msg_id_seq SET UNLOGGED", doctor.Warning, "is unlogged"},
		{"COMMENT ON TABLE oneq.subscriptions IS NULL", doctor.Warning, "lost the comment"},
		{"ALTER TABLE oneq.subscriptions DROP CONSTRAINT subscriptions_pkey", doctor.Problem, "lost its primary key"},
		{"DROP INDEX pgmq.q_jobs_vt_idx", doctor.Warning, "no index in reading order"},
		{"DROP INDEX pgmq.archived_at_idx_jobs", doctor.Warning, "no index on archived_at"},
		{"ALTER TABLE pgmq.q_jobs DROP CONSTRAINT q_jobs_pkey", doctor.Warning, "no index on msg_id"},
		{"ALTER TABLE pgmq.q_jobs SET (autovacuum_enabled = false)", doctor.Problem, "autovacuum is off for table"},
		{`ALTER TABLE pgmq."q_parted$1" OWNER TO {role}`, doctor.Warning, "does not belong to the queue's owner"},
		{fmt.Sprintf(notifyInsertSQL, ""), doctor.Warning, "enable_notify_insert"},
		{"CREATE PUBLICATION p FOR TABLES IN SCHEMA pgmq; ALTER TABLE pgmq.meta REPLICA IDENTITY DEFAULT", doctor.Warning, "no replica identity"},
		{`ALTER TABLE pgmq."q_parted$0" REPLICA IDENTITY NOTHING`, doctor.Problem, "no replica identity"},
	} {
		t.Log(c.damage)
		run(c.damage)
		var found []doctor.Finding
		// The server reloads its settings in the background.
		f.eventually("there is a finding", func() bool { found = f.problems(app.url); return len(found) > 0 })
		if len(found) != 1 || found[0].Severity != c.severity || !strings.Contains(found[0].Detail, c.detail) {
			t.Fatalf("got %+v, want one %s that says %q", found, c.severity, c.detail)
		}
		if name, ok := strings.CutPrefix(found[0].Remedy, "oneq create "); ok {
			f.create(name)
		} else {
			run(found[0].Remedy)
		}
		f.eventually("the finding is gone after "+found[0].Remedy, func() bool { return len(f.problems(app.url)) == 0 })
	}

	f.create("fleeting", queue.Unlogged())
	f.hold("LOCK TABLE pgmq.q_jobs")
	if found := fmt.Sprint(f.problems(app.url)); !strings.Contains(found, `has locked queue "jobs"`) || !strings.Contains(found, `queue "fleeting" is unlogged`) {
		t.Errorf("got %s, want the locked queue and the unlogged one", found)
	}
}
