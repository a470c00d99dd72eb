package jeus_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestPurgeAndDropWaitForAnOpenSendAndStopNoOneElse(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		c := d.open(t, "q")
		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).send("q", 1)

		brief, cancel := context.WithTimeout(c.ctx, 300*time.Millisecond)
		defer cancel()
		if _, err := c.Drop(brief, driver.DropRequest{Queue: "q"}); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Drop = %v, want it to wait for the transaction", err)
		}
		var (
			purge  errgroup.Group
			purged driver.PurgeResult
		)
		purge.Go(func() (err error) {
			purged, err = c.Purge(c.ctx, driver.PurgeRequest{Queue: "q"})
			return err
		})
		for range 5 {
			time.Sleep(50 * time.Millisecond)
			c.send("q", 1)
			c.settle(c.Delete, "q", c.read("q", 1))
		}
		check(t, tx.Tx.Commit())
		check(t, purge.Wait())
		if purged.Removed != 1 {
			t.Errorf("Purge removed %d, want the transaction's message", purged.Removed)
		}
	})
}

// snapshot returns a transaction that sees nothing committed after the call.
func (d database) snapshot(t *testing.T) driver.SQLTx {
	tx := d.begin(t, sql.LevelRepeatableRead)
	check(t, tx.Tx.QueryRowContext(t.Context(), `SELECT COUNT(*) FROM oneq_dest`).Scan(new(int)))
	return tx
}

func TestOldSnapshotStoresIntoTheQueuesAsTheyAreNow(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		c := d.open(t, "purged", "remade")
		c.subscribe("leaves")
		tx := d.snapshot(t)
		must(c.Purge(c.ctx, driver.PurgeRequest{Queue: "purged"}))(t)
		must(c.Drop(c.ctx, driver.DropRequest{Queue: "remade"}))(t)
		must(c.Unsubscribe(c.ctx, driver.UnsubscribeRequest{Topic: "news", Queue: "leaves"}))(t)
		c.subscribe("purged", "remade", "new")

		c.in(tx).publish("news", 1)
		for _, name := range []string{"purged", "remade", "new"} {
			c.in(tx).send(name, 1)
		}
		c.subscribe("late")
		check(t, tx.Tx.Commit())
		for name, want := range map[string]int{"purged": 2, "remade": 2, "new": 2, "leaves": 0, "late": 0} {
			if got := len(c.read(name, 10)); got != want {
				t.Errorf("%s has %d messages, want %d", name, got, want)
			}
		}
	})
}

func TestTransactionWorksOnAPoolOfOneConnection(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		d.db.SetMaxOpenConns(1)
		c := newClient(t, must(jeus.New(t.Context(), d.db, jeus.Options{Dialect: d.dialect}))(t))
		c.subscribe("q")
		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).publish("news", 2)
		c.in(tx).send("q", 1)
		c.in(tx).settle(c.Delete, "q", c.in(tx).read("q", 1))
		check(t, tx.Tx.Commit())
		if m := c.metrics("q"); m.Visible != 2 || m.Total != 3 {
			t.Errorf("metrics = %+v, want 2 visible of 3", m)
		}
	})
}

func TestOpenTransactionLocksOnlyItsOwnMessages(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		c := d.open(t)
		c.subscribe("q", "other")
		c.publish("news", 20)
		gone := c.read("q", 1)
		c.settle(c.Delete, "q", gone)
		gone = append(gone, driver.Lease{ID: 1 << 40, ReadCount: 1, Token: gone[0].Token})

		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).settle(c.Delete, "q", c.in(tx).read("q", 2))
		must(c.Delete(c.ctx, driver.SettleRequest{Queue: "q", Leases: gone, Tx: tx}))(t)
		if _, err := c.Send(c.ctx, driver.SendRequest{Queue: "soon", Messages: outgoing(1), Tx: tx}); !errors.Is(err, driver.ErrNoQueue) {
			t.Fatalf("Send to a missing queue = %v", err)
		}
		c.in(tx).publish("news", 1)

		c.subscribe("soon")
		c.publish("news", 1)
		c.settle(c.Delete, "other", c.read("other", 100))
		rest := c.read("q", 100)
		if len(rest) != 18 {
			t.Errorf("another reader got %d messages, want 18", len(rest))
		}
		c.settle(c.Delete, "q", rest)
	})
}

func TestMySQLTransactionReadsAndSettlesPastItsSnapshot(t *testing.T) {
	onEach(t, []jeus.Dialect{jeus.MySQL}, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 5)
		tx := d.snapshot(t)
		others := c.read("q", 5)
		c.send("q", 2)
		c.in(tx).settle(c.Delete, "q", c.read("q", 1))
		if got := c.in(tx).read("q", 2); len(got) != 1 || got[0].ID != 7 {
			t.Errorf("the transaction read %v, want message 7 alone", got)
		}
		c.settle(c.Delete, "q", others)
	})
}

// After SQLite has rolled a transaction back by itself, as it may for a full disk
// or an interrupted write, each further statement would commit alone.
func TestSQLiteTransactionThatAFailureRolledBackTakesNoMoreWork(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t, "q")
		d.exec(t,
			`CREATE TRIGGER mild BEFORE INSERT ON oneq_dmsg WHEN NEW.dm_size = 1 BEGIN SELECT RAISE(ABORT, 'refused'); END`,
			`CREATE TRIGGER grave BEFORE INSERT ON oneq_dmsg WHEN NEW.dm_size = 2 BEGIN SELECT RAISE(ROLLBACK, 'disk on fire'); END`)
		tx := d.begin(t, sql.LevelDefault)
		send := func(size int) error {
			_, err := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: []driver.Outgoing{{Body: make([]byte, size)}}, Tx: tx})
			return err
		}
		if send(1) == nil {
			t.Fatal("a refused Send succeeded")
		}
		check(t, send(0))
		if send(2) == nil {
			t.Fatal("a Send that was rolled back succeeded")
		}
		if err := send(0); !errors.Is(err, sql.ErrTxDone) {
			t.Errorf("the next Send = %v, want sql.ErrTxDone", err)
		}
		if tx.Tx.Commit() == nil {
			t.Error("the lost transaction committed")
		}
		d.wantRows(t, "oneq_dmsg", 0)
		d.wantRows(t, "oneq_mesge", 0)
	})
}

func TestMySQLTransactionThatLostADeadlockTakesNoMoreWork(t *testing.T) {
	onEach(t, []jeus.Dialect{jeus.MySQL}, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 2)
		leases := c.read("q", 2)
		txs := []driver.SQLTx{d.begin(t, sql.LevelDefault), d.begin(t, sql.LevelDefault)}
		for i, tx := range txs {
			c.in(tx).settle(c.Delete, "q", leases[i:i+1])
		}
		var (
			group errgroup.Group
			loser driver.SQLTx
		)
		for i, tx := range txs {
			group.Go(func() error {
				_, err := c.Delete(c.ctx, driver.SettleRequest{Queue: "q", Leases: leases[1-i : 2-i], Tx: tx})
				if err != nil {
					loser = tx
				}
				return err
			})
		}
		if group.Wait() == nil {
			t.Fatal("neither transaction lost the deadlock")
		}
		if _, err := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: outgoing(1), Tx: loser}); !errors.Is(err, sql.ErrTxDone) {
			t.Errorf("the next Send = %v, want sql.ErrTxDone", err)
		}
		if loser.Tx.Commit() == nil {
			t.Error("the lost transaction committed")
		}
		d.wantRows(t, "oneq_mesge", 2)
	})
}

func TestMySQLLockWaitTimeoutEndsTheTransactionOnlyIfTheServerRolledItBack(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]struct {
		next error
		rows int
	}{"OFF": {nil, 3}, "ON": {sql.ErrTxDone, 1}} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			server := testserver.New(t, testserver.MySQL, testserver.Config{Settings: map[string]string{"innodb_rollback_on_timeout": setting}})
			d := onServer(t, jeus.MySQL, server.Database(t))
			c := d.open(t, "q")
			c.send("q", 1)
			leases := c.read("q", 1)
			c.in(d.begin(t, sql.LevelDefault)).settle(c.Delete, "q", leases)

			tx := d.begin(t, sql.LevelDefault)
			c.in(tx).send("q", 1)
			must(tx.Tx.ExecContext(c.ctx, `SET innodb_lock_wait_timeout = 1`))(t)
			if _, err := c.Delete(c.ctx, driver.SettleRequest{Queue: "q", Leases: leases, Tx: tx}); err == nil || !strings.Contains(err.Error(), "1205") {
				t.Fatalf("Delete = %v, want a lock wait timeout", err)
			}
			if _, err := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: outgoing(1), Tx: tx}); !errors.Is(err, want.next) {
				t.Errorf("the next Send = %v, want %v", err, want.next)
			}
			if err := tx.Tx.Commit(); !errors.Is(err, want.next) {
				t.Errorf("Commit = %v, want %v", err, want.next)
			}
			d.wantRows(t, "oneq_mesge", want.rows)
		})
	}
}

func TestTransactionOnAnotherDatabaseIsToldSo(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "q")
		tx := newDatabase(t, d.dialect).begin(t, sql.LevelDefault)
		if _, err := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: outgoing(1), Tx: tx}); !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), "the driver's database") {
			t.Errorf("Send = %v, want an ErrInvalid that names the cause", err)
		}
	})
}

// A planner would rather scan a small table, and so wait for each locked row.
func TestSettlingMostOfASmallTableWaitsForNoOpenSend(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		c := d.open(t)
		c.subscribe("q")
		c.send("q", 4)
		c.in(d.begin(t, sql.LevelDefault)).send("q", 1)
		c.settle(c.Delete, "q", c.read("q", 10))
		c.publish("news", 4)
		c.settle(c.Archive, "q", c.read("q", 10))
		must(c.PruneArchive(c.ctx, driver.PruneArchiveRequest{Queue: "q"}))(t)
		d.wantRows(t, "oneq_mesge", 0)
	})
}
