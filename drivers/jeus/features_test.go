package jeus_test

import (
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// wantLocked wants each settling call with NoWait to report the IDs as locked.
func (c client) wantLocked(leases []driver.Lease, ids ...int64) {
	c.tb.Helper()
	request := driver.SettleRequest{Queue: "q", Leases: leases, NoWait: true}
	_, deleteErr := c.Delete(c.ctx, request)
	_, renewErr := c.SetVisibility(c.ctx, driver.SetVisibilityRequest{Queue: "q", Leases: leases, NoWait: true})
	_, moveErr := c.Move(c.ctx, driver.MoveRequest{Queue: "q", Leases: leases, To: "to", Messages: outgoing(len(leases)), NoWait: true})
	for i, err := range []error{deleteErr, renewErr, moveErr} {
		if locked, ok := errors.AsType[*driver.LockedError](err); !ok || !slices.Equal(locked.IDs, ids) {
			c.tb.Errorf("call %d gave %v, want a LockedError with the IDs %v", i, err, ids)
		}
	}
}

func TestNoWaitNamesTheLockedMessagesAndChangesNothing(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "q", "to")
		c.send("q", 5)
		leases := c.read("q", 5)
		c.settle(c.Delete, "q", leases[:1])
		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).settle(c.Delete, "q", []driver.Lease{leases[1], leases[3]})
		if d.dialect == jeus.SQLite {
			c.wantLocked(leases)
		} else {
			c.wantLocked(leases, leases[1].ID, leases[3].ID)
		}
		check(t, tx.Tx.Rollback())
		if m := c.metrics("q"); m.InFlight != 4 {
			t.Errorf("metrics = %+v, want 4 in flight", m)
		}

		moved := must(c.Move(c.ctx, driver.MoveRequest{Queue: "q", Leases: leases, To: "to", Messages: outgoing(5), NoWait: true}))(t)
		want := []int64{0}
		for _, lease := range c.read("to", 5) {
			want = append(want, lease.ID)
		}
		if !slices.Equal(moved.IDs, want) {
			t.Errorf("Move gave the IDs %v, want %v", moved.IDs, want)
		}
	})
}

func TestNoWaitReportsALockOnTheWholeQueue(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		c := d.open(t, "q", "to")
		c.send("q", 1)
		leases := c.read("q", 1)
		must(d.begin(t, sql.LevelDefault).Tx.ExecContext(c.ctx, map[jeus.Dialect]string{
			jeus.Postgres: "LOCK TABLE oneq_dmsg", jeus.MySQL: "UPDATE oneq_dest SET dt_valid = TRUE",
		}[d.dialect]))(t)
		c.wantLocked(leases)
	})
}

func TestDryRunNamesTheGrantsThatAreMissing(t *testing.T) {
	onEach(t, servers, func(t *testing.T, admin database) {
		admin.open(t, "exists")
		d, user := admin.newUser(t)
		admin.grant(t, user, "SELECT, UPDATE, DELETE", allTables...)
		c := d.open(t)
		for _, step := range []struct{ queue, table string }{{"exists", "oneq_dmsg"}, {"missing", "oneq_dest"}} {
			request := driver.CreateRequest{Queue: step.queue, DryRun: true}
			_, err := c.Create(c.ctx, request)
			wantError(t, err, "lacks INSERT on table")
			wantError(t, err, step.table)
			admin.exec(t, strings.Split(strings.Split(err.Error(), " run ")[1], "; ")...)
			must(c.Create(c.ctx, request))(t)
		}
		admin.wantRows(t, "oneq_dest", 1)
		// The same grants cover each queue that is made later.
		d.open(t, "later").wantDelivered("later", outgoing(1))
	})
}

func TestCheckHealthFailsOnlyIfTheStoreTakesNoWrites(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "q")
		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).send("q", 1)
		must(c.CheckHealth(c.ctx, driver.CheckHealthRequest{}))(t)
		check(t, tx.Tx.Commit())

		d.db.SetMaxOpenConns(1)
		c = newClient(t, must(jeus.New(t.Context(), d.db, jeus.Options{Dialect: d.dialect}))(t))
		d.exec(t, map[jeus.Dialect]string{
			jeus.SQLite: "PRAGMA query_only = ON", jeus.Postgres: "SET default_transaction_read_only = on", jeus.MySQL: "SET SESSION TRANSACTION READ ONLY",
		}[d.dialect])
		_, err := c.CheckHealth(c.ctx, driver.CheckHealthRequest{})
		wantError(t, err, "_only")
	})
}

func TestOpeningOnlyToLookCreatesNothing(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		d.exec(t, "CREATE TABLE unrelated (id BIGINT)")
		look := opening.ExistingOnly(t.Context())
		if _, err := driver.Open(look, d.url); !errors.Is(err, opening.ErrNoStore) {
			t.Fatalf("Open = %v, want ErrNoStore", err)
		}
		if _, err := d.db.ExecContext(t.Context(), "SELECT 1 FROM oneq_meta"); err == nil {
			t.Error("oneq_meta was created")
		}
		if d.dialect == jeus.SQLite {
			d.wantRows(t, "pragma_journal_mode WHERE journal_mode = 'wal'", 0)
		}
		d.open(t)
		newClient(t, must(driver.Open(look, d.url))(t))
	})
}

func TestMySQLPollReadsNoHiddenMessages(t *testing.T) {
	t.Parallel()
	d := onServer(t, jeus.MySQL, testserver.MySQLURL(t))
	d.db.SetMaxOpenConns(1)
	c := newClient(t, must(jeus.New(t.Context(), d.db, jeus.Options{Dialect: d.dialect}))(t), "hidden", "due")
	const hidden = 5000
	must(c.Send(c.ctx, driver.SendRequest{Queue: "hidden", Messages: slices.Repeat([]driver.Outgoing{{Delay: time.Hour}}, hidden)}))(t)
	c.send("due", 1)
	rowsRead := func() (n int) {
		check(t, d.db.QueryRowContext(c.ctx, "SHOW SESSION STATUS LIKE 'Handler_read_next'").Scan(new(string), &n))
		return n
	}
	before := rowsRead()
	var wakes [2]atomic.Int64
	for i, name := range []string{"hidden", "due"} {
		defer must(c.Watch(c.ctx, driver.WatchRequest{Queue: name, Wake: func() { wakes[i].Add(1) }}))(t).Stop()
	}
	c.eventually("a poll wakes only the queue that is due", func() bool { return wakes[1].Load() > wakes[0].Load()+1 })
	if n := rowsRead() - before; n >= hidden {
		t.Errorf("the polls read %d rows", n)
	}
}
