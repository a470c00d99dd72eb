package jeus_test

import (
	"database/sql"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
)

// withStatementTimeout gives each statement 200 ms. MySQL limits only queries.
func (d database) withStatementTimeout(tb testing.TB) database {
	switch {
	case d.dialect == jeus.Postgres:
		return d.with("statement_timeout=200")
	case d.mariaDB(tb):
		return d.with("max_statement_time=0.2")
	}
	return d.with("max_execution_time=200")
}

// slowDown makes an event on a table take some seconds for each row that meets a condition.
func (d database) slowDown(tb testing.TB, event, condition, seconds string) {
	tb.Helper()
	if d.dialect == jeus.MySQL {
		d.exec(tb, `CREATE TRIGGER slow BEFORE `+event+` FOR EACH ROW IF `+condition+` THEN DO SLEEP(`+seconds+`); END IF`)
		return
	}
	d.exec(tb,
		`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(`+seconds+`); RETURN COALESCE(NEW, OLD); END'`,
		`CREATE TRIGGER slow BEFORE `+event+` FOR EACH ROW WHEN (`+condition+`) EXECUTE FUNCTION slow()`)
}

func TestPurgeAndPruneArchiveMakeProgressUnderAStatementTimeout(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 2000)
		c.settle(c.Archive, "q", c.read("q", 2000))
		c.send("q", 10_000)
		c.send("q", 500)
		// No statement can delete a thousand rows in time.
		d.slowDown(t, "DELETE ON oneq_dmsg", "OLD.dm_id % 50 = 0", "0.012")
		limited := d.withStatementTimeout(t).open(t)
		if n := must(limited.PruneArchive(c.ctx, driver.PruneArchiveRequest{Queue: "q"}))(t).Removed; n != 2000 {
			t.Errorf("PruneArchive removed %d, want 2000", n)
		}
		if n := must(limited.Purge(c.ctx, driver.PurgeRequest{Queue: "q"}))(t).Removed; n != 10_500 {
			t.Errorf("Purge removed %d, want 10500", n)
		}
		d.wantRows(t, "oneq_mesge", 0)
		if total := c.metrics("q").Total; total != 12_500 {
			t.Errorf("Total = %d, want 12500", total)
		}
	})
}

func TestPurgeThatCannotFinishInTimeDoesNotRetryForEver(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		d.open(t, "q").send("q", 1)
		d.slowDown(t, "UPDATE ON oneq_dest", "TRUE", "0.5")
		ctx := boundedContext(t)
		result, err := d.withStatementTimeout(t).open(t).Purge(ctx, driver.PurgeRequest{Queue: "q"})
		if ctx.Err() != nil || (err == nil) != (result.Removed == 1) {
			t.Errorf("Purge = %+v, %v with its context at %v", result, err, ctx.Err())
		}
	})
}

func TestPurgeWaitsForAnOpenTransactionLongerThanTheStatementTimeout(t *testing.T) {
	onEach(t, onlyPostgres, func(t *testing.T, d database) {
		c, limited := d.open(t, "q"), d.withStatementTimeout(t).open(t)
		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).send("q", 1)
		time.AfterFunc(1500*time.Millisecond, func() { _ = tx.Tx.Commit() })
		if n := must(limited.Purge(c.ctx, driver.PurgeRequest{Queue: "q"}))(t).Removed; n != 1 {
			t.Errorf("Purge removed %d, want the transaction's message", n)
		}
	})
}

func TestLongPurgeCountsEachMessageOnceBesideAnOpenTransaction(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 10_000)
		c.send("q", 10)
		leases := c.read("q", 5)
		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).settle(c.Delete, "q", leases[:2])
		c.in(tx).settle(c.Archive, "q", leases[2:3])
		c.in(tx).send("q", 4)
		var (
			purge  errgroup.Group
			result driver.PurgeResult
		)
		purge.Go(func() (err error) {
			result, err = c.Purge(c.ctx, driver.PurgeRequest{Queue: "q"})
			return err
		})
		c.eventually("only the transaction's rows are left", func() bool { return d.count(t, "oneq_dmsg") == 3 })
		check(t, tx.Tx.Commit())
		check(t, purge.Wait())
		if m := c.metrics("q"); result.Removed != 10_011 || m.Total != 10_014 || m.Visible+m.InFlight != 0 {
			t.Errorf("Purge removed %d and left %+v, want 10011 removed of 10014", result.Removed, m)
		}
		d.wantRows(t, "oneq_mesge", 1)
	})
}

func TestPruneArchivePassesOverYoungerMessages(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 1000)
		c.settle(c.Archive, "q", c.read("q", 1000))
		d.exec(t, "UPDATE oneq_dmsg SET dm_archived_at = 1 WHERE dm_id IN (1, 900, 1000)")
		if n := must(c.PruneArchive(c.ctx, driver.PruneArchiveRequest{Queue: "q", OlderThan: time.Hour}))(t).Removed; n != 3 {
			t.Errorf("PruneArchive removed %d, want 3", n)
		}
		d.wantRows(t, "oneq_mesge", 997)
	})
}
