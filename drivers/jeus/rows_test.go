package jeus_test

import (
	"database/sql"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/store/sqldb"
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
		var log strings.Builder
		opts := jeus.Options{Dialect: d.dialect, Logger: slog.New(slog.NewTextHandler(&log, nil))}
		c := newClient(t, must(jeus.New(t.Context(), d.db, opts))(t), "q")
		c.send("q", 7)
		d.exec(t,
			`UPDATE oneq_mesge SET mg_length = 3 WHERE mg_id IN (1, 7)`,
			`UPDATE oneq_mesge SET mg_header_object = 'x', mg_header_length = 1 WHERE mg_id = 3`,
			`DELETE FROM oneq_mesge WHERE mg_id = 5`)
		if d.dialect == jeus.SQLite {
			d.exec(t, `UPDATE oneq_mesge SET mg_length = 'three' WHERE mg_id = 7`)
		}
		wantLogged := func(ids ...int) {
			t.Helper()
			for _, id := range ids {
				if !strings.Contains(log.String(), fmt.Sprintf("queue=q id=%d ", id)) {
					t.Errorf("the log does not name message %d: %s", id, &log)
				}
			}
			log.Reset()
		}

		if page := must(c.Peek(c.ctx, driver.PeekRequest{Queue: "q", Max: 1}))(t).Messages; len(page) != 1 || page[0].ID != 2 {
			t.Errorf("Peek gave %v, want message 2", page)
		}
		wantLogged(1)
		if _, err := c.Peek(c.ctx, driver.PeekRequest{Queue: "q", After: 6, Max: 1}); err == nil || !strings.Contains(err.Error(), "message 7 ") {
			t.Errorf("Peek = %v, want an error that names message 7", err)
		}
		wantLogged(7)

		if _, err := c.Read(c.ctx, driver.ReadRequest{Queue: "q", Max: 1, Visibility: time.Hour}); err == nil || !strings.Contains(err.Error(), "message 1 ") {
			t.Errorf("Read = %v, want an error that names message 1", err)
		}
		if got := c.read("q", 10); !slices.Equal(sqldb.LeaseIDs(got), []int64{2, 4, 6}) {
			t.Errorf("the next Read gave %v, want messages 2, 4 and 6", got)
		}
		wantLogged(1, 3, 5, 7)
	})
}

func TestEachTargetGetsItsOwnBodiesWithTheirPrioritiesAndDelays(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		random := rand.New(rand.NewPCG(1, 2))
		messages, selected := make([]driver.Outgoing, 900), map[string][]int{}
		for i := range messages {
			messages[i] = driver.Outgoing{
				Body:     []byte(strconv.Itoa(i)),
				Priority: driver.Priority(random.IntN(5) / 4), Delay: time.Duration(random.IntN(5)/4) * time.Hour,
			}
			for _, name := range []string{"a", "b"} {
				if random.IntN(4) > 0 {
					selected[name] = append(selected[name], i)
				}
			}
		}
		c := d.open(t, "a", "b")
		for name := range selected {
			must(c.Subscribe(c.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: "news", Queue: name, Selector: name}}))(t)
		}
		must(c.Publish(c.ctx, driver.PublishRequest{Topic: "news", Messages: messages, Select: func(name string) []int { return selected[name] }}))(t)
		for name, want := range selected {
			got := must(c.Peek(c.ctx, driver.PeekRequest{Queue: name, Max: 1000}))(t).Messages
			if len(got) != len(want) {
				t.Fatalf("%s has %d messages, want %d", name, len(got), len(want))
			}
			for n, m := range got {
				sent := messages[want[n]]
				if string(m.Body) != string(sent.Body) || m.Priority != sent.Priority || m.VisibleAt.Sub(m.EnqueuedAt).Round(time.Second) != sent.Delay {
					t.Fatalf("message %d of %s is %+v, want %+v", n, name, m, sent)
				}
			}
		}
		d.wantRows(t, "oneq_dmsg d JOIN oneq_mesge m ON m.mg_id = d.mg_id WHERE dm_size <> mg_length", 0)
	})
}
