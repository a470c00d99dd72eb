package jeus_test

import (
	"database/sql"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
)

func TestBusyReaderFindsWhatAppearsBehindItsCursor(t *testing.T) {
	onEach(t, []jeus.Dialect{jeus.Postgres}, func(t *testing.T, d database) {
		c := d.open(t, "q")
		first, second := d.begin(t, sql.LevelDefault), d.begin(t, sql.LevelDefault)
		c.in(first).send("q", 1)
		c.in(second).send("q", 1)
		c.send("q", 2000)
		time.Sleep(300 * time.Millisecond)
		c.read("q", 1500)

		urgent := []driver.Outgoing{{Priority: driver.High}, {Priority: driver.Critical}}
		ids := must(c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: urgent}))(t).IDs
		if got := c.read("q", 3); got[0].ID != ids[1] || got[1].ID != ids[0] || got[2].ID != 1503 {
			t.Errorf("read %v, want the urgent messages %v in reverse and then 1503", got, ids)
		}
		check(t, first.Tx.Commit())
		time.Sleep(time.Second)
		if got := c.read("q", 1); got[0].ID != 1 {
			t.Errorf("a second after a late commit, read %v, want message 1", got)
		}
		check(t, second.Tx.Commit())
		if got := c.read("q", 1000); len(got) != 500 || got[0].ID != 2 {
			t.Errorf("the last Read gave %d messages from %v, want 500 from message 2", len(got), got[0])
		}
	})
}

// The blocked Read begins before the Unread, and advances the cursor after it.
func TestReadUnderWayHidesNoUndoneMessageBehindItsCursor(t *testing.T) {
	onEach(t, []jeus.Dialect{jeus.Postgres}, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 1100)
		d.exec(t,
			`UPDATE oneq_dmsg SET dm_enqueued_at = dm_id, dm_visible_at = dm_id`,
			`CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END'`,
			`CREATE TRIGGER hold BEFORE UPDATE ON oneq_dmsg FOR EACH ROW WHEN (NEW.dm_id = 1001) EXECUTE FUNCTION hold()`)
		holder := d.begin(t, sql.LevelDefault).Tx
		must(holder.ExecContext(c.ctx, `SELECT pg_advisory_xact_lock(7)`))(t)
		first := c.read("q", 1000)

		var slow errgroup.Group
		slow.Go(func() error {
			_, err := c.Read(c.ctx, driver.ReadRequest{Queue: "q", Max: 1, Visibility: time.Hour})
			return err
		})
		c.eventually("the Read is held up", func() bool {
			return d.count(t, `pg_locks WHERE locktype = 'advisory' AND classid = 0 AND objid = 7 AND NOT granted`) > 0
		})
		c.settle(c.Unread, "q", first[:1])
		check(t, holder.Commit())
		check(t, slow.Wait())
		if got := c.read("q", 1); got[0].ID != 1 {
			t.Errorf("read %v, want message 1", got)
		}
	})
}

func TestConcurrentLargeReadsTakeEachMessageOnce(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		const total = 4000
		c := d.open(t, "q")
		c.send("q", total)
		d.exec(t, `UPDATE oneq_dmsg SET dm_enqueued_at = dm_id, dm_visible_at = dm_id`)
		var readers errgroup.Group
		counts := make([]int, 8)
		for i := range counts {
			readers.Go(func() error {
				for {
					result, err := c.Read(c.ctx, driver.ReadRequest{Queue: "q", Max: 100, Visibility: time.Hour})
					if err != nil || len(result.Messages) == 0 {
						return err
					}
					counts[i] += len(result.Messages)
				}
			})
		}
		check(t, readers.Wait())
		read := 0
		for _, n := range counts {
			read += n
		}
		if read != total {
			t.Errorf("%d messages were read, want %d", read, total)
		}
		d.wantRows(t, "oneq_dmsg WHERE dm_lvid = 1", total)
	})
}
