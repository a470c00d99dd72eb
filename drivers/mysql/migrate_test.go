package mysql_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

var releasedTables = []string{"oneq_queues", "oneq_workerqueue", "oneq_removed", "oneq_archive", "oneq_subscriptions"}

// as returns e with a client for another account.
func (e *env) as(url string) *env {
	other := &env{TB: e.TB, url: url, db: e.db}
	other.c = other.open("")
	return other
}

func (e *env) runScript(options string, req migrate.ScriptRequest) error {
	e.Helper()
	script, err := migrate.Script(withOptions(e.url, options), req)
	e.ok(err)
	return testserver.RunScript(e, testserver.MySQL, e.url, script)
}

// useEveryFeature needs an empty queue, and leaves a row in every side table.
func (e *env) useEveryFeature(q *queue.Queue) {
	e.Helper()
	e.ok(q.Configure(e.ctx(), func(s *queue.Settings) { s.ArchiveFor = time.Hour }))
	_, err := e.c.Subscribe(e.ctx(), queue.Subscription{Topic: "news", Queue: q.Name()})
	e.ok(err)
	first := queue.Outgoing{Body: []byte("first"), Key: "é'", Group: "g"}
	e.send(q, first, queue.Outgoing{Body: []byte("old"), Key: "k", Replace: true, Group: "g"})
	e.ok(e.c.Publish(e.ctx(), "news", first, queue.Outgoing{Body: []byte("new"), Key: "k", Replace: true, Group: "g"}, inGroup("g", "last")))
	e.ok(q.Archive(e.ctx(), e.wantBodies(q, "first")[0].Receipt))
	_, err = q.Cancel(e.ctx(), e.wantBodies(q, "new")[0].ID)
	e.ok(err)
	if e.wantBodies(q); e.metrics(q).Blocked != 1 {
		e.Fatalf("the metrics are %+v, want a message blocked until the cancelled head's lease ends", e.metrics(q))
	}
}

func TestTheScriptLetsAnAccountWithoutDDLRightsUseEveryFeature(t *testing.T) {
	t.Parallel()
	for _, start := range []string{"empty", "released"} {
		t.Run(start, func(t *testing.T) {
			t.Parallel()
			e := &env{TB: t, url: testserver.MySQLURL(t)}
			e.db = testserver.DB(t, e.url)
			var kept []string
			if start == "released" {
				kept = []string{"kept"}
				e.send(e.as(e.url).queue("kept"), body("kept"))
			}
			url, account := e.newAccount()
			for range 2 {
				e.ok(e.runScript("friendica=true", migrate.ScriptRequest{Queues: []string{"jobs", "kept"}, Grant: account}))
			}
			app := e.as(url)
			if applied := storetest.Must(app.c.Migrate(e.ctx(), queue.MigrateOptions{}))(t); len(applied) > 0 {
				t.Errorf("the script left the steps %v", applied)
			}
			app.useEveryFeature(app.c.Queue("jobs"))
			app.wantBodies(app.c.Queue("kept"), kept...)
			e.wantHealthy(e.driverAt(url), doctor.Privileges, doctor.Schema)
		})
	}
}

func TestTheScriptRefusesBadInputAndNewerTables(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	for _, req := range []migrate.ScriptRequest{{Queues: []string{"a'); DROP TABLE x; --"}}, {Grant: "a\nb"}} {
		if _, err := migrate.Script(e.url, req); !errors.Is(err, queue.ErrInvalid) {
			t.Errorf("%q gave %v, want ErrInvalid", req, err)
		}
	}
	exec(t, e.db, `ALTER TABLE oneq_archive COMMENT 'oneq format 2'`)
	if err := e.runScript("", migrate.ScriptRequest{}); err == nil || !strings.Contains(err.Error(), "newer oneq") {
		t.Errorf("the script gave %v, want a refusal", err)
	}
	wantTables(t, e.db, len(releasedTables))
}

func TestAnAccountThatCannotMigrateLosesOnlyTheNewFeatures(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	url, account := e.newAccount()
	for _, table := range releasedTables {
		exec(t, e.db, `GRANT SELECT, INSERT, UPDATE, DELETE ON `+table+` TO `+account)
	}
	app := e.as(url)
	q := app.queue("jobs")
	tx := storetest.Must(testserver.DB(t, url).Begin())(t)
	defer func() { _ = tx.Rollback() }()
	_, err := q.With(queue.SQLTx(tx)).Send(e.ctx(), inGroup("g", "refused"))
	e.refused(err, queue.ErrNeedsMigration, "oneq migrate")
	e.refused(q.Pause(e.ctx()), queue.ErrNeedsMigration, "oneq migrate")
	e.send(q.With(queue.SQLTx(tx)), body("plain"))
	e.ok(tx.Commit())
	e.ok(q.Delete(e.ctx(), e.wantBodies(q, "plain")[0].Receipt))
	d := storetest.Must(mysql.Open(e.ctx(), url))(t)
	defer d.Close()
	if remedy := e.remedy(d, doctor.Privileges, "oneq_records"); !strings.Contains(remedy, "oneq migrate") {
		t.Errorf("the remedy is %s", remedy)
	}

	// The administrator's first use of a feature copies the grants, so a pause reaches the account.
	e.ok(e.queue("jobs").Pause(e.ctx()))
	if !storetest.Must(q.Settings(e.ctx()))(t).Paused {
		t.Error("the account does not see the pause")
	}
	e.ok(q.Resume(e.ctx()))
	e.send(e.queue("other"), queue.Outgoing{Key: "k", Group: "g"})
	app.useEveryFeature(q)
}

func TestMigrateGrantsToAnAccountThatExists(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "friendica=true")
	for _, account := range []string{"nobody", "x` TO `y", "a\x00b"} {
		_, err := e.c.Migrate(e.ctx(), queue.MigrateOptions{Grant: account})
		e.refused(err, queue.ErrInvalid, "")
	}
	wantTables(t, e.db, len(releasedTables)+2)
	url, account := e.newAccount()
	if applied := storetest.Must(e.c.Migrate(e.ctx(), queue.MigrateOptions{Grant: account}))(t); !slices.Equal(applied, []string{"records", "keys", "groups"}) {
		t.Errorf("applied the steps %v, want all", applied)
	}
	app := e.as(url)
	app.useEveryFeature(app.queue("later"))

	exec(t, e.db, `REVOKE DELETE ON oneq_group_members FROM `+account)
	d := e.driverAt(url)
	e.run(e.remedy(d, doctor.Privileges, "oneq_group_members"))
	e.wantHealthy(d, doctor.Privileges)
}

func TestManyClientsMigrateAtOnce(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	q := e.queue("jobs")
	var g errgroup.Group
	for _, c := range []*queue.Client{e.c, e.open(""), e.open(""), e.open("")} {
		ctx := e.ctx()
		g.Go(func() error {
			_, err := c.Queue("jobs").Send(ctx, queue.Outgoing{Body: []byte("once"), Key: "k", Group: "g"})
			return err
		})
	}
	e.ok(g.Wait())
	if e.wantBodies(q, "once"); e.metrics(q).Total != 1 {
		t.Errorf("the metrics are %+v, want one message in all", e.metrics(q))
	}
}

func TestPlainUseAddsNoSideTable(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	q := e.queue("jobs")
	e.send(q, numbered(3)...)
	e.ok(q.Delete(e.ctx(), receipts(e.read(q, 2, 2))...))
	storetest.Must(q.Settings(e.ctx()))(t)
	storetest.Must(q.Purge(e.ctx()))(t)
	e.ok(e.c.Drop(e.ctx(), "jobs"))
	wantTables(t, e.db, len(releasedTables))
}
