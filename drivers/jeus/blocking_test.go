package jeus_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

// boundedContext returns a context for calls that must not wait for an open transaction.
// It ends before MySQL's own limit on a wait for a lock.
func boundedContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func lockMessage(ctx context.Context, tx driver.SQLTx, id int64) error {
	return tx.Tx.QueryRowContext(ctx, fmt.Sprintf("SELECT dm_id FROM oneq_dmsg WHERE dm_id = %d FOR UPDATE", id)).Scan(&id)
}

func TestBlockedDeleteFailsNoOther(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		q := must(storetest.Open(t, d.url).Create(t.Context(), "q"))(t)
		must(q.SendBatch(t.Context(), make([]queue.Outgoing, 41)))(t)
		messages := must(q.Read(t.Context(), queue.ReadOptions{Max: 41, Visibility: time.Hour}))(t)
		const blocked = 20
		tx := d.begin(t, sql.LevelDefault)
		check(t, lockMessage(t.Context(), tx, messages[blocked].ID))

		ctx := boundedContext(t)
		var deletes sync.WaitGroup
		for i, m := range messages {
			deletes.Go(func() {
				ctx, want := ctx, error(nil)
				if i == blocked {
					brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
					defer cancel()
					ctx, want = brief, context.DeadlineExceeded
				}
				if err := q.Delete(ctx, m.Receipt); !errors.Is(err, want) {
					t.Errorf("Delete %d gave %v, want %v", i, err, want)
				}
			})
		}
		deletes.Wait()
		d.wantRows(t, "oneq_dmsg", 1)
	})
}

func TestBlockedRenewalsLeaveThePoolFree(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		const handlers = 4
		c := storetest.Open(t, d.with(map[jeus.Dialect]string{jeus.Postgres: "pool_max_conns=2", jeus.MySQL: "pool_size=2"}[d.dialect]).url)
		other := must(c.Create(t.Context(), "other"))(t)
		var (
			consumers errgroup.Group
			locked    atomic.Int64
		)
		commit := make(chan struct{})
		for i := range handlers {
			q := must(c.Create(t.Context(), "q"+strconv.Itoa(i)))(t)
			must(q.Send(t.Context(), queue.Outgoing{}))(t)
			tx := d.begin(t, sql.LevelDefault)
			var once sync.Once
			consumers.Go(func() error {
				return q.Consume(t.Context(), func(_ context.Context, m queue.Message) (err error) {
					once.Do(func() {
						err = lockMessage(t.Context(), tx, m.ID)
						locked.Add(1)
						<-commit
						err = errors.Join(err, tx.Tx.Commit())
					})
					return err
				}, queue.ConsumeOptions{Visibility: time.Second, UntilEmpty: true, Logger: new(storetest.Log).Logger()})
			})
		}
		storetest.Eventually(t, "each handler holds its row", func() bool { return locked.Load() == handlers })
		waiters := map[jeus.Dialect]string{
			jeus.Postgres: "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
			jeus.MySQL: `information_schema.innodb_trx JOIN information_schema.processlist ON id = trx_mysql_thread_id
				WHERE db = DATABASE() AND trx_state = 'LOCK WAIT'`,
		}[d.dialect]
		// Each lease is due for renewal within this time. InnoDB refreshes its list
		// only after 100 ms without a query.
		ctx := boundedContext(t)
		for start := time.Now(); time.Since(start) < 2*time.Second && !t.Failed(); time.Sleep(150 * time.Millisecond) {
			d.wantRows(t, waiters, 0)
			if _, err := other.Send(ctx, queue.Outgoing{}); err != nil {
				t.Errorf("a Send to another queue gave %v", err)
			}
		}
		close(commit)
		check(t, consumers.Wait())
	})
}

// The other client's lock_timeout turns any wait behind the Purge or Drop into an
// error.
func TestPostgresPurgeAndDropBehindAnOpenTransactionKeepNobodyWaiting(t *testing.T) {
	onEach(t, onlyPostgres, func(t *testing.T, d database) {
		c, bystander := d.with("application_name=waiter").open(t, "purged", "dropped"), d.with("lock_timeout=20").open(t)
		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).send("purged", 1)
		c.in(tx).send("dropped", 1)
		var waiters errgroup.Group
		waiters.Go(func() error {
			_, err := c.Purge(c.ctx, driver.PurgeRequest{Queue: "purged"})
			return err
		})
		waiters.Go(func() error {
			_, err := c.Drop(c.ctx, driver.DropRequest{Queue: "dropped"})
			return err
		})
		// Purge and Drop each request the lock once. After that request times out, sends
		// are never blocked again.
		ctx, quiet := boundedContext(t), 0
		for ; quiet < 100 && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			quiet++
			for _, name := range []string{"purged", "dropped"} {
				if _, err := bystander.Send(ctx, driver.SendRequest{Queue: name, Messages: outgoing(1)}); err != nil {
					quiet = 0
				}
			}
			if quiet == 0 && d.count(t, "oneq_dmsg") > 300 {
				t.Fatal("Sends keep having to wait")
			}
		}
		check(t, ctx.Err())
		check(t, tx.Tx.Commit())
		check(t, waiters.Wait())
		d.wantRows(t, "oneq_dmsg", 0)
	})
}

// readCounter counts the Reads that reach a driver.
type readCounter struct {
	driver.Driver
	reads atomic.Int64
}

func (c *readCounter) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	defer c.reads.Add(1)
	return c.Driver.Read(ctx, req)
}

func TestIdleReadersShareOnePoll(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		const readers = 100
		counter := &readCounter{Driver: must(driver.Open(t.Context(), d.url))(t)}
		c, other := queue.New(counter), d.open(t)
		var reads sync.WaitGroup
		defer reads.Wait()
		defer c.Close()
		ended := make([]chan error, readers)
		for i := range ended {
			q := must(c.Create(t.Context(), "q"+strconv.Itoa(i)))(t)
			must(q.Send(t.Context(), queue.Outgoing{Delay: time.Hour}))(t)
			ended[i] = make(chan error, 1)
			reads.Go(func() {
				_, err := q.Read(t.Context(), queue.ReadOptions{Wait: time.Hour})
				ended[i] <- err
			})
		}
		ctx := boundedContext(t)
		for before := int64(-1); before < readers || counter.reads.Load() > before; time.Sleep(2 * time.Second) {
			if before = counter.reads.Load(); ctx.Err() != nil {
				t.Fatalf("idle readers keep reading, %d times so far", before)
			}
		}

		want := []error{queue.ErrNoQueue}
		must(other.Drop(ctx, driver.DropRequest{Queue: "q0"}))(t)
		for priority := driver.Lowest; priority <= driver.Critical; priority++ {
			message := driver.Outgoing{Priority: priority, Delay: 300 * time.Millisecond}
			must(other.Send(ctx, driver.SendRequest{Queue: "q" + strconv.Itoa(len(want)), Messages: []driver.Outgoing{message}}))(t)
			want = append(want, nil)
		}
		for i := range want {
			select {
			case err := <-ended[i]:
				if !errors.Is(err, want[i]) {
					t.Errorf("the Read of q%d gave %v, want %v", i, err, want[i])
				}
			case <-ctx.Done():
				t.Fatalf("the Read of q%d was not woken", i)
			}
		}
	})
}

func TestRowThatATriggerRefusesIsInvalid(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "q")
		c.send("q", 2)
		d.exec(t, map[jeus.Dialect][]string{
			jeus.SQLite: {`CREATE TRIGGER keep BEFORE DELETE ON oneq_dmsg WHEN OLD.dm_id = 1 BEGIN SELECT RAISE(ABORT, 'kept'); END`},
			jeus.Postgres: {
				`CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'kept'; END$$`,
				`CREATE TRIGGER keep BEFORE DELETE ON oneq_dmsg FOR EACH ROW WHEN (OLD.dm_id = 1) EXECUTE FUNCTION keep()`,
			},
			jeus.MySQL: {`CREATE TRIGGER keep BEFORE DELETE ON oneq_dmsg FOR EACH ROW IF OLD.dm_id = 1 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'kept'; END IF`},
		}[d.dialect]...)
		leases := c.read("q", 2)
		if _, err := c.Delete(c.ctx, driver.SettleRequest{Queue: "q", Leases: leases}); !errors.Is(err, driver.ErrInvalid) {
			t.Errorf("Delete = %v, want an ErrInvalid, on which the core splits a batch", err)
		}
		c.settle(c.Delete, "q", leases[1:])
	})
}
