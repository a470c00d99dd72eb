package jeus_test

import (
	"database/sql"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// runScript runs the script for req, on a server with its own client.
func (d database) runScript(tb testing.TB, req migrate.ScriptRequest) error {
	tb.Helper()
	script := must(migrate.Script(d.url, req))(tb)
	switch url := strings.TrimPrefix(d.url, "jeus+"); d.dialect {
	case jeus.Postgres:
		return testserver.RunScript(tb, testserver.Postgres, url, script)
	case jeus.MySQL:
		return testserver.RunScript(tb, testserver.MySQL, url, script)
	}
	db := must(sql.Open("sqlite", strings.TrimPrefix(d.url, "sqlite:")))(tb)
	// Closing the pool rolls back a script that failed.
	defer db.Close()
	_, err := db.ExecContext(tb.Context(), script)
	return err
}

func TestTheScriptLetsARoleWithoutDDLRightsUseEveryFeature(t *testing.T) {
	for _, start := range []string{"empty", "released"} {
		t.Run(start, func(t *testing.T) {
			onEach(t, dialects, func(t *testing.T, d database) {
				app, req := d, migrate.ScriptRequest{Queues: []string{"jobs", "kept"}}
				if d.dialect != jeus.SQLite {
					app, req.Grant = d.newUser(t)
				}
				var kept int64
				if start == "released" {
					d.open(t, "kept").send("kept", 1)
					kept = 1
				}
				check(t, d.runScript(t, req))
				check(t, d.runScript(t, req))
				c := app.open(t)
				if applied := must(c.Migrate(c.ctx, driver.MigrateRequest{}))(t).Applied; len(applied) > 0 {
					t.Errorf("the script left the steps %v", applied)
				}
				c.useEveryFeature()
				queues := must(c.List(c.ctx, driver.ListRequest{}))(t).Queues
				if len(queues) != 2 || time.Since(queues[0].CreatedAt).Abs() > time.Hour || c.metrics("kept").Visible != kept {
					t.Errorf("the queues are %v, and one has the metrics %+v", queues, c.metrics("kept"))
				}
				if found := c.findings(doctor.Schema); len(found) > 0 {
					t.Errorf("the doctor found %+v", found)
				}
			})
		})
	}
}

func TestTheScriptRefusesTablesOfANewerFormat(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		d.open(t)
		d.exec(t, `UPDATE oneq_meta SET version = 2`)
		wantError(t, d.runScript(t, migrate.ScriptRequest{Queues: []string{"jobs"}}), "newer oneq")
		d.wantRows(t, "oneq_dest", 0)
	})
}

func TestARoleThatCannotMigrateLosesOnlyTheNewFeatures(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		admin := d.open(t, "jobs", "plain")
		app, user := d.newUser(t)
		d.grant(t, user, "SELECT, INSERT, UPDATE, DELETE", allTables...)
		c, tx := app.open(t), app.begin(t, sql.LevelDefault)
		_, err := c.Send(c.ctx, driver.SendRequest{Queue: "jobs", Messages: inGroups("g"), Tx: tx})
		if wantError(t, err, "oneq migrate"); !errors.Is(err, driver.ErrNeedsMigration) || errors.Is(err, driver.ErrNotStored) {
			t.Errorf("got %v, want ErrNeedsMigration, which is not retried", err)
		}
		c.in(tx).send("plain", 1)
		check(t, tx.Tx.Commit())
		c.settle(c.Delete, "plain", c.read("plain", 1))
		for _, list := range []driver.Listing{driver.ListRecords, driver.ListKeys, driver.ListGroups} {
			must(c.Peek(c.ctx, driver.PeekRequest{Queue: "jobs", List: list, Max: 1}))(t)
		}
		// The administrator's first use copies the grants.
		admin.sendAll("plain", keyed(driver.Key{Name: "k"}, "g"))
		c.useEveryFeature()
	})
}

func TestMigrateGrantsToARoleThatExists(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		admin := d.open(t)
		for _, role := range []string{"nobody", `x"; DROP TABLE oneq_dmsg; --$oneq$'\`, "x` TO `y", "a\x00b"} {
			if _, err := admin.Migrate(admin.ctx, driver.MigrateRequest{Grant: role}); !errors.Is(err, driver.ErrInvalid) {
				t.Errorf("a grant to %q gave %v, want ErrInvalid", role, err)
			}
		}
		app, user := d.newUser(t)
		if applied := must(admin.Migrate(admin.ctx, driver.MigrateRequest{Grant: user}))(t).Applied; !slices.Equal(applied, []string{"records", "keys", "groups"}) {
			t.Errorf("applied the steps %v, want all", applied)
		}
		c := app.open(t, "jobs")
		c.useEveryFeature()
		d.exec(t, "REVOKE DELETE ON oneq_mq_group_members FROM "+user)
		d.applyRemedies(c, doctor.Privileges, "oneq_mq_group_members")
	})
}

func TestManyClientsMigrateAtOnce(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		var g errgroup.Group
		for _, c := range []client{d.open(t, "jobs"), d.open(t), d.open(t), d.open(t)} {
			g.Go(func() error {
				_, err := c.Send(c.ctx, driver.SendRequest{Queue: "jobs", Messages: []driver.Outgoing{keyed(driver.Key{Name: "k"}, "g")}})
				return err
			})
		}
		check(t, g.Wait())
		d.wantRows(t, "oneq_dmsg", 1)
		d.wantRows(t, "oneq_mq_migrations", 3)
	})
}

func TestAFeaturesFirstUseMayBeInATransactionThatHasRead(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "jobs")
		for _, end := range []func(*sql.Tx) error{(*sql.Tx).Rollback, (*sql.Tx).Commit} {
			tx := d.begin(t, sql.LevelDefault)
			check(t, tx.Tx.QueryRow(`SELECT COUNT(*) FROM oneq_dmsg`).Scan(new(int)))
			c.in(tx).sendAll("jobs", keyed(driver.Key{Name: "k"}, "g"), keyed(driver.Key{Name: "l"}, "g"))
			check(t, end(tx.Tx))
		}
		if n := len(c.read("jobs", 2)); n != 1 {
			t.Errorf("read %d messages, want the head", n)
		}
	})
}

func TestPlainUseAddsNoSideTable(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "jobs")
		c.send("jobs", 1)
		c.settle(c.Delete, "jobs", c.read("jobs", 1))
		must(c.Peek(c.ctx, driver.PeekRequest{Queue: "jobs", List: driver.ListRecords, MaxAge: time.Second}))(t)
		must(c.Purge(c.ctx, driver.PurgeRequest{Queue: "jobs"}))(t)
		must(c.Drop(c.ctx, driver.DropRequest{Queue: "jobs"}))(t)
		if _, err := d.db.Exec(`SELECT 1 FROM oneq_mq_migrations`); err == nil {
			t.Error("a step was applied")
		}
	})
}
