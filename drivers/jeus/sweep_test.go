package jeus_test

import (
	"database/sql"
	"testing"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

// A trigger makes each row take a millisecond, so that no more than 250 fit in
// the timeout on any machine.
func TestSweepMakesProgressUnderAStatementTimeout(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		const rows = 600
		var leases []driver.Lease
		// This client must be closed first, or its sweep, which has no timeout, would help.
		t.Run("fill", func(t *testing.T) {
			c := d.open(t, "purged", "dropped", "settled")
			for _, name := range []string{"purged", "dropped", "settled"} {
				c.send(name, rows)
			}
			leases = c.read("settled", rows)
		})
		timeout := "statement_timeout=250"
		if d.dialect == jeus.Postgres {
			d.exec(t,
				`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.001); RETURN OLD; END'`,
				`CREATE TRIGGER slow BEFORE DELETE ON oneq_dmsg FOR EACH ROW EXECUTE FUNCTION slow()`)
		} else {
			// MySQL's own timeout covers only SELECT, so there the option changes little.
			timeout = "max_execution_time=250"
			if d.count(t, "DUAL WHERE VERSION() LIKE '%MariaDB%'") == 1 {
				timeout = "max_statement_time=0.25"
			}
			d.exec(t, `CREATE TRIGGER slow BEFORE DELETE ON oneq_dmsg FOR EACH ROW SET @slept = SLEEP(0.001)`)
		}
		limited := d.with(timeout).open(t)
		must(limited.Purge(limited.ctx, driver.PurgeRequest{Queue: "purged"}))(t)
		must(limited.Drop(limited.ctx, driver.DropRequest{Queue: "dropped"}))(t)
		tx := d.begin(t, sql.LevelDefault)
		limited.in(tx).settle(limited.Delete, "settled", leases)
		check(t, tx.Tx.Commit())
		limited.eventually("every row is swept", func() bool { return d.count(t, "oneq_mesge") == 0 })
	})
}

func TestSweepOfLargeBodiesCommitsInSteps(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t, "q")
		for range 5 {
			must(c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: []driver.Outgoing{{Body: make([]byte, 6<<20)}}}))(t)
		}
		d.exec(t, `CREATE TRIGGER last BEFORE DELETE ON oneq_dmsg WHEN OLD.dm_id = 5 BEGIN SELECT RAISE(ABORT, 'not this one'); END`)
		log := new(storetest.Log)
		logged := newClient(t, must(jeus.New(c.ctx, d.db, jeus.Options{Dialect: d.dialect, Logger: log.Logger()}))(t))
		must(logged.Purge(c.ctx, driver.PurgeRequest{Queue: "q"}))(t)
		d.wantRows(t, "oneq_mesge", 2)
		if !log.Has("not this one") {
			t.Errorf("the log is %q, want the sweep's failure in it", log)
		}
	})
}

func TestSweepFindsEveryEndedVersion(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "q")
		for _, rows := range []int{150, 0, 1, 0, 0, 250} {
			if rows > 0 {
				c.send("q", rows)
			}
			// This is what a Purge leaves if its process dies before the sweep.
			d.exec(t, `UPDATE oneq_dest SET dt_lvid = dt_lvid + 1`)
		}
		c.send("q", 3)
		d.open(t).eventually("the ended versions are swept", func() bool { return d.count(t, "oneq_mesge") == 3 })
		if got := c.read("q", 10); len(got) != 3 {
			t.Errorf("read %d messages, want 3", len(got))
		}
	})
}
