package jeus_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/store/doctor"
)

// findings returns an area's findings that are not OK. It fails the test if the area
// has no findings at all.
func (c client) findings(area doctor.Area) []doctor.Finding {
	c.tb.Helper()
	found := slices.DeleteFunc(must(c.Driver.(doctor.Examiner).Examine(c.ctx))(c.tb), func(f doctor.Finding) bool { return f.Area != area })
	if len(found) == 0 {
		c.tb.Fatalf("no finding is about the area %s", area)
	}
	return slices.DeleteFunc(found, func(f doctor.Finding) bool { return f.Severity == doctor.OK })
}

// applyRemedies expects a finding that contains the text, runs the area's remedies, and
// expects them to clear the finding.
func (d database) applyRemedies(c client, area doctor.Area, text string) {
	c.tb.Helper()
	found := c.findings(area)
	if !slices.ContainsFunc(found, func(f doctor.Finding) bool { return strings.Contains(f.Detail, text) }) {
		c.tb.Fatalf("the findings are %+v, want one with %q", found, text)
	}
	for _, f := range found {
		d.exec(c.tb, strings.Split(f.Remedy, "; ")...)
	}
	if left := c.findings(area); len(left) > 0 {
		c.tb.Fatalf("the remedies of %+v left %+v", found, left)
	}
}

func TestDoctorFindsNothingInAHealthyStore(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t)
		c.subscribe("q")
		c.send("q", 1)
		areas := []doctor.Area{doctor.Connection, doctor.Settings, doctor.Privileges, doctor.Schema, doctor.Clock}
		if d.dialect == jeus.SQLite {
			areas[len(areas)-1] = doctor.Disk
		}
		for _, area := range areas {
			if found := c.findings(area); len(found) > 0 {
				t.Errorf("found %+v", found)
			}
		}
	})
}

func TestDoctorRepairsWhatARestoreLoses(t *testing.T) {
	type loss struct{ statements, finding string }
	everywhere := []loss{
		{"DELETE FROM oneq_meta", "oneq_meta has lost its row"},
		{"DELETE FROM oneq_dsub", "lost a row in oneq_dsub"},
		{"DROP TABLE oneq_meta", "oneq_meta is missing"},
	}
	losses := map[jeus.Dialect][]loss{
		jeus.SQLite: {
			{"DROP INDEX oneq_dmsg_ready", "index oneq_dmsg_ready"},
			{"DROP INDEX oneq_dmsg_queue; CREATE INDEX oneq_dmsg_queue ON oneq_dmsg (dt_id)", "index oneq_dmsg_queue"},
			{"CREATE TABLE c AS SELECT * FROM oneq_dmsg; DROP TABLE oneq_dmsg; ALTER TABLE c RENAME TO oneq_dmsg", "dm_id has lost its auto-increment"},
			{"CREATE TABLE c AS SELECT * FROM oneq_dest; DROP TABLE oneq_dest; ALTER TABLE c RENAME TO oneq_dest", "key on (dt_name, dt_queue)"},
		},
		jeus.Postgres: {
			{"DROP INDEX oneq_dmsg_ready", "index oneq_dmsg_ready"},
			{"UPDATE pg_index SET indisvalid = FALSE WHERE indexrelid = 'oneq_dmsg_queue'::regclass", "index oneq_dmsg_queue"},
			{"ALTER TABLE oneq_dest DROP CONSTRAINT oneq_dest_pkey, DROP CONSTRAINT oneq_dest_dt_id_key", "key on (dt_id)"},
			{"ALTER TABLE oneq_dmsg ALTER dm_id RESTART", "behind the table's rows"},
			{"ALTER TABLE oneq_mesge ALTER mg_id DROP IDENTITY", "mg_id has lost its sequence"},
			{"ALTER TABLE oneq_dmsg ALTER dm_id SET CACHE 20", "does not always rise"},
			{"ALTER TABLE oneq_mesge SET UNLOGGED", "is unlogged"},
		},
		jeus.MySQL: {
			{"DROP INDEX oneq_dmsg_ready ON oneq_dmsg", "index oneq_dmsg_ready"},
			{"ALTER TABLE oneq_dmsg MODIFY dm_id BIGINT NOT NULL, DROP PRIMARY KEY", "dm_id has lost its auto-increment"},
			{"ALTER TABLE oneq_mesge ENGINE = MyISAM", "not InnoDB"},
		},
	}
	onEach(t, dialects, func(t *testing.T, d database) {
		// One remedy is a transaction.
		d.db.SetMaxOpenConns(1)
		c := d.open(t, "q")
		c.send("q", 2)
		c.read("q", 2)
		for _, loss := range slices.Concat(losses[d.dialect], everywhere) {
			d.exec(t, strings.Split(loss.statements, "; ")...)
			d.applyRemedies(c, doctor.Schema, loss.finding)
			c.wantDelivered("q", outgoing(2))
		}
		must(c.Drop(c.ctx, driver.DropRequest{Queue: "q"}))(t)
		d.wantRows(t, "oneq_mesge", 0)
	})
}

func TestDoctorNamesMissingGrantsAndHiddenRows(t *testing.T) {
	onEach(t, servers, func(t *testing.T, admin database) {
		admin.open(t, "q")
		d, user := admin.newUser(t)
		admin.grant(t, user, "SELECT", allTables...)
		c := d.open(t)
		admin.applyRemedies(c, doctor.Privileges, "lacks INSERT, UPDATE, DELETE")
		if d.dialect == jeus.Postgres {
			admin.exec(t, "ALTER TABLE oneq_mesge ENABLE ROW LEVEL SECURITY")
			admin.applyRemedies(c, doctor.Privileges, "row-level security")
		}
		c.subscribe("new")
		c.publish("news", 1)
		c.settle(c.Delete, "new", c.read("new", 1))
		must(c.Drop(c.ctx, driver.DropRequest{Queue: "new"}))(t)
	})
}
