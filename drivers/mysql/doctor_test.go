package mysql_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func (e *env) driverAt(url string) driver.Driver {
	e.Helper()
	d, err := mysql.Open(e.ctx(), withOptions(url, "friendica=true"))
	e.ok(err)
	e.Cleanup(func() { d.Close() })
	return d
}

// unclosedDriver is a driver that its client does not close.
type unclosedDriver struct{ driver.Driver }

func (unclosedDriver) Close() error { return nil }

// problems returns the findings of an area that are not OK.
func (e *env) problems(d driver.Driver, area doctor.Area) []doctor.Finding {
	e.Helper()
	findings, err := d.(doctor.Examiner).Examine(e.ctx())
	e.ok(err)
	findings = slices.DeleteFunc(findings, func(f doctor.Finding) bool { return f.Area != area })
	if len(findings) == 0 {
		e.Fatalf("no finding is about the %s", area)
	}
	return slices.DeleteFunc(findings, func(f doctor.Finding) bool { return f.Severity == doctor.OK })
}

// remedy checks that there is exactly one problem, which contains words, and returns its remedy.
func (e *env) remedy(d driver.Driver, area doctor.Area, words string) string {
	e.Helper()
	found := e.problems(d, area)
	if len(found) != 1 || !strings.Contains(found[0].Detail, words) {
		e.Fatalf("the findings are %+v, want one about %q", found, words)
	}
	return found[0].Remedy
}

func (e *env) wantHealthy(d driver.Driver, areas ...doctor.Area) {
	e.Helper()
	for _, area := range areas {
		if found := e.problems(d, area); len(found) > 0 {
			e.Fatalf("the findings are %+v, want none", found)
		}
	}
}

func TestDoctorFindsLostBookkeeping(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "friendica=true")
	d, q := e.driverAt(e.url), e.queue("jobs")
	e.send(q, numbered(3)...)
	e.ok(q.Archive(e.ctx(), receipts(e.read(q, 2, 2))...))
	e.wantHealthy(d, doctor.Connection, doctor.Privileges, doctor.Schema, doctor.Clock)

	e.run(`DELETE FROM oneq_queues`)
	if remedy := e.remedy(d, doctor.Schema, "no row in oneq_queues"); remedy != `oneq create "jobs"` {
		t.Errorf("the remedy is %s", remedy)
	}
	e.wantBodies(e.queue("jobs"), "[2]")
	e.wantHealthy(d, doctor.Schema)

	key := value[string](t, e.db, `SELECT constraint_name FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()`)
	for damage, words := range map[string]string{
		`TRUNCATE oneq_workerqueue`:                          "IDs may be given again",
		`ALTER TABLE oneq_subscriptions DROP KEY topic`:      "index topic",
		`ALTER TABLE oneq_friendica DROP FOREIGN KEY ` + key: "foreign key",
	} {
		e.run(damage)
		// None of these defects keeps a client from opening.
		e.run(e.remedy(e.driverAt(e.url), doctor.Schema, words))
		e.wantHealthy(d, doctor.Schema)
	}
	e.send(q, body("new"))
	e.ok(q.Archive(e.ctx(), e.wantBodies(q, "new")[0].Receipt))

	e.run(`DROP TABLE oneq_removed`)
	e.remedy(d, doctor.Schema, "oneq_removed is missing")
	e.driverAt(e.url)
	e.wantHealthy(d, doctor.Schema)
}

func TestDoctorFindsMessagesWhoseGroupsAreLost(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "friendica=true")
	d, q := e.driverAt(e.url), e.queue("jobs")
	for _, damage := range []string{`DELETE FROM oneq_group_members`, `DROP TABLE oneq_group_members`} {
		e.send(q, inGroup("g", "head"), inGroup("g", "follower"))
		e.wantBodies(q, "head")
		e.wantHealthy(d, doctor.Schema)
		e.run(damage)
		e.run(e.remedy(d, doctor.Schema, "1 blocked messages"))
		e.wantHealthy(d, doctor.Schema)
		e.wantBodies(q, "follower")
	}
}

// account returns e's URL for a new account with the given privileges on the database.
func (e *env) account(privileges string) string {
	accountURL, name := e.newAccount()
	exec(e, e.db, fmt.Sprintf(`GRANT %s ON %s.* TO %[2]s`, privileges, name))
	return accountURL
}

// newAccount returns e's URL for a new account with no privilege. It has the name of the database.
func (e *env) newAccount() (accountURL, name string) {
	name = value[string](e, e.db, `SELECT DATABASE()`)
	exec(e, e.db, fmt.Sprintf(`CREATE USER %s IDENTIFIED BY 'secret'`, name))
	e.Cleanup(func() { exec(e, e.db, `DROP USER `+name) })
	u, err := url.Parse(e.url)
	e.ok(err)
	u.User = url.UserPassword(name, "secret")
	return u.String(), name
}

// grant runs the statements that an error asks an administrator for.
func (e *env) grant(err error, words string) {
	e.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		e.Fatalf("got error %v, want a mention of %q", err, words)
	}
	_, statements, _ := strings.Cut(err.Error(), "have an administrator run ")
	e.run(statements)
}

func TestMissingPrivilegesAreNamedWithTheirGrants(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "friendica=true")
	e.queue("jobs_dead")
	d := e.driverAt(e.account("SELECT"))
	dryRun := func(name string) error {
		_, err := d.Create(e.ctx(), driver.CreateRequest{Queue: name, DryRun: true})
		return err
	}
	e.grant(dryRun("jobs_dead"), "lacks INSERT on table oneq_workerqueue")
	e.ok(dryRun("jobs_dead"))
	e.grant(dryRun("other_dead"), "lacks INSERT on table oneq_queues")
	e.ok(dryRun("other_dead"))
	e.wantNoRows(`SELECT COUNT(*) FROM oneq_queues WHERE name = 'other_dead'`)

	for _, finding := range e.problems(d, doctor.Privileges) {
		e.run(finding.Remedy)
	}
	e.wantHealthy(d, doctor.Privileges)
	// What the doctor asks for is enough.
	c := queue.New(unclosedDriver{d})
	defer c.Close()
	storetest.RoundTrip(t, c)
	job := c.Queue("Notifier")
	e.send(job, queue.Outgoing{Body: []byte("[]"), Headers: map[string]string{"k": "v"}}, body("[]"))
	e.ok(job.Archive(e.ctx(), e.read(job, 1, 1)[0].Receipt))
	_, err := job.Purge(e.ctx())
	e.ok(err)
}

func TestFirstOpenNamesTheGrantThatItLacks(t *testing.T) {
	t.Parallel()
	e := &env{TB: t, url: testserver.MySQLURL(t)}
	e.db = testserver.DB(t, e.url)
	account := e.account("SELECT")
	_, err := mysql.Open(e.ctx(), account)
	e.grant(err, "create table oneq_queues")
	e.driverAt(account)
}

func TestReadOnlyOpenCreatesNothing(t *testing.T) {
	t.Parallel()
	e := &env{TB: t, url: testserver.MySQLURL(t)}
	_, err := mysql.Open(opening.ExistingOnly(e.ctx()), e.url)
	e.refused(err, opening.ErrNoStore, "the database")
	wantTables(t, testserver.DB(t, e.url), 0)
	e.open("")
	d, err := mysql.Open(opening.ExistingOnly(e.ctx()), e.url)
	e.ok(err)
	e.ok(d.Close())
}

// testDoctorOnSettings changes the server's settings, so it needs a private one.
func testDoctorOnSettings(e *env) {
	e.run(`SET GLOBAL max_allowed_packet = 67108864`)
	defer e.run(`SET GLOBAL max_allowed_packet = 1048576`)
	d := e.driverAt(e.url)
	e.wantHealthy(d, doctor.Settings, doctor.Connection)
	statement := func(remedy string) string {
		_, remedy, _ = strings.Cut(remedy, "run ")
		remedy, _, _ = strings.Cut(remedy, ", and")
		return remedy
	}
	for _, setting := range []string{"innodb_flush_log_at_trx_commit = 2", "sync_binlog = 0", "innodb_deadlock_detect = OFF", "max_allowed_packet = 1048576"} {
		name, _, _ := strings.Cut(setting, " ")
		e.run(`SET GLOBAL ` + setting)
		e.run(statement(e.remedy(e.driverAt(e.url), doctor.Settings, name)))
		e.wantHealthy(e.driverAt(e.url), doctor.Settings)
	}
	e.remedy(e.driverAt(withOptions(e.url, "sql_log_bin=0")), doctor.Settings, "sql_log_bin")
	e.remedy(e.driverAt(withOptions(e.url, "max_join_size=1000000")), doctor.Settings, "max_join_size")

	e.ok(e.c.Ping(e.ctx()))
	e.run(`SET GLOBAL read_only = ON`)
	err := e.c.Ping(e.ctx())
	e.run(statement(e.remedy(d, doctor.Connection, "read_only")))
	if err == nil || !strings.Contains(err.Error(), "read_only") {
		e.Errorf("Ping of a read-only server gave %v", err)
	}
	e.ok(e.c.Ping(e.ctx()))
}
