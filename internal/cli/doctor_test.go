package cli

import (
	"context"
	"errors"
	"testing"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
)

// examined is a store with findings.
type examined struct {
	*store
	findings []doctor.Finding
	err      error
}

func (e examined) Examine(context.Context) ([]doctor.Finding, error) { return e.findings, e.err }

func TestDoctorExitsWithOneOnlyOnAProblem(t *testing.T) {
	s := newStore(t)
	findings := []doctor.Finding{
		{Severity: doctor.OK, Area: doctor.Clock, Detail: "agrees"},
		{Severity: doctor.Warning, Area: doctor.Schema, Detail: "no index on \x1b[2J", Remedy: "CREATE INDEX a;\nCREATE INDEX b;"},
		{Severity: doctor.Problem, Area: doctor.Settings, Detail: "fsync is off", Remedy: "turn it on"},
	}
	stores.Store(s.url, examined{store: s, findings: findings[:2]})
	s.run("doctor").notes("checking "+s.url).prints(
		"ok       clock       agrees",
		`warning  schema      no index on \x1b[2J`,
		"                     remedy: CREATE INDEX a;",
		"                     CREATE INDEX b;",
	)

	stores.Store(s.url, examined{store: s, findings: findings[2:]})
	s.start("doctor", "--json").exits(exitFailed).notes("found 1 problem").
		prints(`{"severity":"problem","area":"settings","detail":"fsync is off","remedy":"turn it on"}`)

	stores.Store(s.url, examined{store: s, findings: findings[:1], err: errors.New("cut off")})
	s.start("doctor").exits(exitFailed).await("agrees").await("did not finish: cut off")
}

// unhealthy is a store that has no checks but Ping, which fails.
type unhealthy struct{ *store }

func (unhealthy) Features() driver.Features { return driver.Features{CheckHealth: true} }

func (unhealthy) CheckHealth(context.Context, driver.CheckHealthRequest) (driver.CheckHealthResult, error) {
	return driver.CheckHealthResult{}, errors.New("it is read-only")
}

func TestDoctorPingsAStoreThatHasNoChecks(t *testing.T) {
	s := newStore(t)
	s.run("doctor").await("the store answers")
	stores.Store(s.url, unhealthy{s})
	s.start("doctor").exits(exitFailed).await("it is read-only")
}

func TestDoctorReportsAFailureToOpenAsAFinding(t *testing.T) {
	for _, url := range []string{"test:absent", "mysql2://ada:hunter2@db/app"} {
		f := start(t, nil, "doctor", "--json", "--url", url).exits(exitFailed).objects(1)[0]
		if f["severity"] != "problem" || f["remedy"] == "" {
			t.Errorf("%s: got %v", url, f)
		}
	}
}

// noDDL is a store whose user may not create queues any more.
type noDDL struct{ *store }

func (noDDL) Features() driver.Features { return driver.Features{DryRun: true} }

func (noDDL) Create(context.Context, driver.CreateRequest) (driver.CreateResult, error) {
	return driver.CreateResult{}, errors.New("permission denied")
}

func TestDoctorNamesTheDeadLetterQueuesThatTheUserCouldNotCreate(t *testing.T) {
	s := newStore(t)
	for _, name := range []string{"covered", "covered_dead", "jobs"} {
		s.run("create", name)
	}
	stores.Store(s.url, noDDL{s})
	s.run("doctor").await("would stay in their queues: jobs_dead\n").await("run: oneq create jobs_dead\n")
}
