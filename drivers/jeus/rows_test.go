package jeus_test

import (
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/driver"
)

func TestPublishedBodyIsStoredOnceAndGoesWithItsLastHolder(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "elsewhere")
		queues := []string{"deletes", "purges", "drops", "moves", "prunes"}
		c.subscribe(queues...)
		c.publish("news", 1200)
		d.wantRows(t, "oneq_dmsg", 5*1200)

		c.settle(c.Delete, "deletes", c.read("deletes", 1200))
		must(c.Purge(c.ctx, driver.PurgeRequest{Queue: "purges"}))(t)
		must(c.Drop(c.ctx, driver.DropRequest{Queue: "drops"}))(t)
		must(c.Move(c.ctx, driver.MoveRequest{Queue: "moves", Leases: c.read("moves", 1200), To: "elsewhere", Messages: outgoing(1200)}))(t)
		must(c.Drop(c.ctx, driver.DropRequest{Queue: "elsewhere"}))(t)
		must(c.Unsubscribe(c.ctx, driver.UnsubscribeRequest{Topic: "news", Queue: "prunes"}))(t)
		c.settle(c.Archive, "prunes", c.read("prunes", 1200))
		d.wantRows(t, "oneq_mesge", 1200)

		must(c.PruneArchive(c.ctx, driver.PruneArchiveRequest{Queue: "prunes"}))(t)
		d.wantRows(t, "oneq_mesge", 0)
		d.wantRows(t, "oneq_dmsg", 0)
		for _, name := range []string{"deletes", "purges", "moves", "prunes"} {
			if total := c.metrics(name).Total; total != 1200 {
				t.Errorf("Total of %s = %d, want 1200", name, total)
			}
			must(c.Drop(c.ctx, driver.DropRequest{Queue: name}))(t)
		}
		d.wantRows(t, "oneq_dest", 0)
		d.wantRows(t, "oneq_dsub", 0)
	})
}

func TestSettlingASharedBodyAtOnceLeavesNoRow(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		queues := []string{"a", "b", "c", "d"}
		c := d.open(t)
		c.subscribe(queues...)
		c.publish("news", 100)
		leases := map[string][]driver.Lease{}
		for _, name := range queues {
			leases[name] = c.read(name, 100)
		}
		for i := 0; i < 100; i += 2 {
			var group errgroup.Group
			for _, name := range queues {
				group.Go(func() error {
					_, err := c.Delete(c.ctx, driver.SettleRequest{Queue: name, Leases: leases[name][i : i+2]})
					return err
				})
			}
			check(t, group.Wait())
		}
		d.wantRows(t, "oneq_mesge", 0)
	})
}

func TestFailedSweepOfADroppedSubscriptionIsFinishedLater(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t)
		c.subscribe("stays", "goes")
		c.publish("news", 3)
		d.exec(t, `CREATE TRIGGER fault BEFORE DELETE ON oneq_dmsg BEGIN SELECT RAISE(ABORT, 'disk on fire'); END`)
		must(c.Drop(c.ctx, driver.DropRequest{Queue: "goes"}))(t)
		d.wantRows(t, "oneq_dmsg", 6)
		d.exec(t, `DROP TRIGGER fault`)

		c.eventually("the sweep is finished", func() bool { return d.count(t, "oneq_dmsg") == 3 })
		leases := c.read("stays", 10)
		if len(leases) != 3 {
			t.Fatalf("the other subscriber read %d messages, want 3", len(leases))
		}
		c.settle(c.Delete, "stays", leases)
		d.wantRows(t, "oneq_mesge", 0)
	})
}

func TestRowsSettledInTransactionsAreSweptAndStayInTheTotal(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t)
		c.subscribe("a", "b")
		c.publish("news", 4)
		c.send("a", 2)
		a, b := c.read("a", 6), c.read("b", 4)
		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).settle(c.Delete, "a", a[1:])
		c.in(tx).settle(c.Archive, "a", a[:1])
		c.in(tx).settle(c.Delete, "b", b)
		check(t, tx.Tx.Commit())

		for swept := false; !swept; time.Sleep(10 * time.Millisecond) {
			swept = d.count(t, "oneq_dmsg WHERE dm_status <> 7") == 0
			if a, b := c.metrics("a"), c.metrics("b"); a.Total != 6 || b.Total != 4 || a.InFlight+b.InFlight != 0 {
				t.Fatalf("metrics = %+v and %+v, want totals of 6 and 4 and nothing in flight", a, b)
			}
		}
		d.wantRows(t, "oneq_mesge", 1)
	})
}

func TestCloseSweepsWhatTransactionsDeleted(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		t.Run("client", func(t *testing.T) {
			c := d.open(t, "q")
			c.send("q", 3)
			tx := d.begin(t, sql.LevelDefault)
			c.in(tx).settle(c.Delete, "q", c.in(tx).read("q", 3))
			check(t, tx.Tx.Commit())
		})
		d.wantRows(t, "oneq_mesge", 0)
	})
}

func (c client) sendThreeDeleteOne(sent, deleted *atomic.Int64) error {
	if _, err := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: outgoing(3)}); err != nil {
		return err
	}
	sent.Add(3)
	read, err := c.Read(c.ctx, driver.ReadRequest{Queue: "q", Max: 1, Visibility: time.Hour})
	if err != nil || len(read.Messages) == 0 {
		return err
	}
	result, err := c.Delete(c.ctx, driver.SettleRequest{Queue: "q", Leases: []driver.Lease{read.Messages[0].Lease}})
	if err == nil && result.Held[0] {
		deleted.Add(1)
	}
	return err
}

func TestEveryMessageIsAccountedForUnderPurges(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "q")
		var (
			sent, gone atomic.Int64
			stop       atomic.Bool
			group      errgroup.Group
		)
		for range 4 {
			other := d.open(t)
			group.Go(func() error {
				for !stop.Load() {
					if err := other.sendThreeDeleteOne(&sent, &gone); err != nil {
						return err
					}
				}
				return nil
			})
		}
		defer func() { stop.Store(true); _ = group.Wait() }()
		for range 10 {
			before := sent.Load()
			c.eventually("more is sent", func() bool { return sent.Load() > before })
			gone.Add(must(c.Purge(c.ctx, driver.PurgeRequest{Queue: "q"}))(t).Removed)
		}
		stop.Store(true)
		check(t, group.Wait())
		m := c.metrics("q")
		if left := m.Visible + m.InFlight; gone.Load()+left != sent.Load() || m.Total != sent.Load() {
			t.Errorf("%d sent, but %d deleted or purged, %d left and a Total of %d", sent.Load(), gone.Load(), left, m.Total)
		}
		d.wantRows(t, "oneq_mesge", int(m.Visible+m.InFlight))
	})
}

func TestLeasesNeverWriteTheBodyRow(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 1)
		for _, write := range []string{"INSERT", "UPDATE", "DELETE"} {
			d.exec(t, fmt.Sprintf(`CREATE TRIGGER no_%s BEFORE %[1]s ON oneq_mesge BEGIN SELECT RAISE(ABORT, 'body written'); END`, write))
		}
		c.settle(c.Unread, "q", c.read("q", 1))
		leases := c.read("q", 1)
		must(c.SetVisibility(c.ctx, driver.SetVisibilityRequest{Queue: "q", Leases: leases, Visibility: time.Minute}))(t)
		c.settle(c.Archive, "q", leases)
	})
}

func TestDamagedMessageIsNamedAndBlocksNoOther(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 1)
		d.exec(t, `UPDATE oneq_mesge SET mg_length = 3`)
		c.send("q", 1)
		_, err := c.Read(c.ctx, driver.ReadRequest{Queue: "q", Max: 1, Visibility: time.Hour})
		if err == nil || !strings.Contains(err.Error(), "message 1 ") {
			t.Errorf("Read = %v, want an error that names message 1", err)
		}
		if leases := c.read("q", 1); len(leases) != 1 || leases[0].ID != 2 {
			t.Errorf("the next Read gave %v, want message 2", leases)
		}
	})
}
