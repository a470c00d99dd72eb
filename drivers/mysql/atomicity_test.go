package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// A release moves a row along the index, where a search that is under way may meet it again.
func TestReadReturnsAMovingMessageOnce(t *testing.T) {
	t.Run("alone", func(t *testing.T) { testMovingMessages(t, false) })
	t.Run("in a transaction", func(t *testing.T) { testMovingMessages(t, true) })
}

func testMovingMessages(t *testing.T, inTx bool) {
	const messages, movers = 3000, 6
	e := newEnv(t, "")
	ids := e.send(e.queue("jobs"), numbered(messages)...)
	d, err := mysql.Open(e.ctx(), e.url)
	e.ok(err)
	defer d.Close()

	var wg sync.WaitGroup
	defer wg.Wait()
	moving, stop := context.WithCancel(t.Context())
	defer stop()
	e.db.SetMaxIdleConns(movers)
	for mover := range movers {
		wg.Go(func() {
			for i := mover; moving.Err() == nil; i += movers {
				_, err := e.db.Exec(fmt.Sprint(`UPDATE oneq_workerqueue SET next_try = next_try + INTERVAL 1 MICROSECOND WHERE id = `, ids[messages/3+i%(messages/3)]))
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 20 {
		req, commit := driver.ReadRequest{Queue: "jobs", Max: 2 * messages}, func() error { return nil }
		if inTx {
			tx := e.begin()
			req.Tx, commit = driver.SQLTx{Tx: tx}, tx.Commit
		}
		read, err := d.Read(e.ctx(), req)
		e.ok(errors.Join(err, commit()))
		seen := map[int64]bool{}
		for _, m := range read.Messages {
			if seen[m.ID] {
				t.Fatalf("one Read returned message %d twice", m.ID)
			}
			seen[m.ID] = true
		}
	}
}

func TestFailedCallLeavesNothingInTheTransaction(t *testing.T) {
	e := newEnv(t, "friendica=true")
	// fails runs a call of which a constraint refuses the last statement, and commits.
	fails := func(q *queue.Queue, table, check string, call func(*queue.Queue) error) {
		t.Helper()
		exec(t, e.db, `ALTER TABLE `+table+` ADD CONSTRAINT refusal CHECK (`+check+`)`)
		tx := e.begin()
		if err := call(q.With(queue.SQLTx(tx))); err == nil || !strings.Contains(err.Error(), "refusal") {
			t.Fatalf("a call that breaks %s gave %v", check, err)
		}
		e.ok(tx.Commit())
		exec(t, e.db, `ALTER TABLE `+table+` DROP CONSTRAINT refusal`)
	}

	t.Run("Read", func(t *testing.T) {
		e := &env{TB: t, db: e.db, c: e.c}
		q := e.queue("Reading")
		e.send(q, body("[]"))
		fails(q, "oneq_friendica", "read_count = 0", func(q *queue.Queue) error {
			_, err := q.Read(e.ctx(), queue.ReadOptions{Visibility: time.Hour})
			return err
		})
		e.wantBodies(q, "[]")
	})
	t.Run("SetVisibility", func(t *testing.T) {
		e := &env{TB: t, db: e.db, c: e.c}
		q := e.queue("Hiding")
		e.send(q, body("[]"))
		m := e.read(q, 1, 1)[0]
		fails(q, "oneq_friendica", "visible_at < '"+m.VisibleAt.Add(24*time.Hour).UTC().Format(time.DateTime)+"'", func(q *queue.Queue) error {
			return q.SetVisibility(e.ctx(), 48*time.Hour, m.Receipt)
		})
		e.ok(q.Delete(e.ctx(), m.Receipt))
	})
	t.Run("Delete", func(t *testing.T) {
		e := &env{TB: t, db: e.db, c: e.c}
		q := e.queue("jobs")
		e.send(q, append(numbered(500), queue.Outgoing{Priority: queue.Lowest})...)
		held := receipts(e.read(q, 501, 501))
		fails(q, "oneq_workerqueue", "done = 0 OR priority <> 50", func(q *queue.Queue) error { return q.Delete(e.ctx(), held...) })
		if m := e.metrics(q); m.InFlight != 501 {
			t.Errorf("%d messages are left, want 501", m.InFlight)
		}
	})
}

// After a deadlock the server would commit each later statement by itself.
func TestTransactionThatLostADeadlockTakesNoMoreWork(t *testing.T) {
	e := newEnv(t, "")
	q := e.queue("jobs")
	e.send(q, numbered(2)...)
	held := receipts(e.read(q, 2, 2))
	loser, winner := e.begin(), e.begin()
	losing, winning := q.With(queue.SQLTx(loser)), q.With(queue.SQLTx(winner))
	// InnoDB rolls back the transaction that has changed fewer rows.
	e.send(winning, numbered(100)...)
	ctx, won := e.ctx(), make(chan error, 1)
	e.ok(losing.SetVisibility(ctx, time.Hour, held[0]))
	e.ok(winning.SetVisibility(ctx, time.Hour, held[1]))
	go func() { won <- winning.SetVisibility(ctx, time.Hour, held[0]) }()
	failure := losing.SetVisibility(ctx, time.Hour, held[1])
	e.ok(<-won)
	e.ok(winner.Rollback())
	e.wantRolledBack(loser, q, failure, "1213")
}

// wantRolledBack checks that a failure has ended tx, and left nothing to read.
func (e *env) wantRolledBack(tx *sql.Tx, q *queue.Queue, failure error, words string) {
	e.Helper()
	if failure == nil || !strings.Contains(failure.Error(), words) {
		e.Fatalf("got error %v, want a mention of %q", failure, words)
	}
	if _, err := q.With(queue.SQLTx(tx)).Send(e.ctx(), body("alone")); err == nil || tx.Commit() == nil {
		e.Error("the transaction went on after the server had rolled it back")
	}
	e.wantBodies(q)
}

// On MariaDB the test turns on what is the default from 11.6.2. MySQL has no
// such check, and there the Delete must succeed.
func TestTransactionWithAnOldSnapshotSucceedsOrRollsBack(t *testing.T) {
	e := newEnv(t, "")
	q, tx := e.queue("jobs"), e.begin()
	checks := value[int](t, e.db, `SELECT VERSION() LIKE '%MariaDB%'`) == 1
	if checks {
		_, err := tx.Exec(`SET innodb_snapshot_isolation = ON`)
		e.ok(err)
	}
	e.ok(tx.QueryRow(`SELECT COUNT(*) FROM oneq_workerqueue`).Scan(new(int)))
	in := q.With(queue.SQLTx(tx))
	e.send(in, body("first"))
	e.send(q, body("later than the snapshot"))
	err := in.Delete(e.ctx(), e.read(q, 1, 1)[0].Receipt)
	if checks {
		e.wantRolledBack(tx, q, err, "1020")
		return
	}
	e.ok(errors.Join(err, tx.Commit()))
	e.wantBodies(q, "first")
}

// testTimeoutEndsTransaction needs innodb_rollback_on_timeout.
func testTimeoutEndsTransaction(e *env) {
	q, tx := e.queue("jobs"), e.begin()
	e.send(q, body("held"))
	held := e.read(q, 1, 1)[0].Receipt
	e.ok(q.With(queue.SQLTx(e.begin())).SetVisibility(e.ctx(), time.Hour, held))
	_, err := tx.Exec(`SET innodb_lock_wait_timeout = 1`)
	e.ok(err)
	in := q.With(queue.SQLTx(tx))
	e.send(in, body("first"))
	e.wantRolledBack(tx, q, in.Delete(e.ctx(), held), "1205")
}

func TestTransactionOnAnotherDatabaseIsNamed(t *testing.T) {
	e := newEnv(t, "")
	other := &env{TB: t, db: testserver.DB(t, testserver.MySQLURL(t))}
	_, err := e.queue("jobs").With(queue.SQLTx(other.begin())).Send(e.ctx(), body("m"))
	e.refused(err, queue.ErrInvalid, "the driver's database")
}

func TestPublishMissesAQueueThatWasMadeAgainMeanwhile(t *testing.T) {
	e := newEnv(t, "")
	d, err := mysql.Open(e.ctx(), e.url)
	e.ok(err)
	defer d.Close()
	for _, inTx := range []bool{false, true} {
		for _, name := range []string{"kept", "remade"} {
			_, err := e.c.Subscribe(e.ctx(), queue.Subscription{Topic: "orders", Queue: name})
			e.ok(err)
		}
		// The driver selects between finding the subscribers and storing.
		remake := sync.OnceFunc(func() {
			e.ok(e.c.Drop(e.ctx(), "remade"))
			e.queue("remade")
		})
		req := driver.PublishRequest{
			Topic: "orders", Messages: []driver.Outgoing{{Body: []byte("m")}},
			Select: func(string) []int { remake(); return []int{0} },
		}
		commit := func() error { return nil }
		if inTx {
			tx := e.begin()
			req.Tx, commit = driver.SQLTx{Tx: tx}, tx.Commit
		}
		_, err := d.Publish(e.ctx(), req)
		e.ok(errors.Join(err, commit()))
		e.wantBodies(e.c.Queue("kept"), "m")
		e.wantBodies(e.c.Queue("remade"))
	}
}

// Both creation times change alike, and the changes must not cancel.
func TestPublishMissesTwoQueuesThatWereMadeAgainTogether(t *testing.T) {
	e := newEnv(t, "")
	d, err := mysql.Open(e.ctx(), e.url)
	e.ok(err)
	defer d.Close()
	names := []string{"a", "b"}
	for _, name := range names {
		_, err := e.c.Subscribe(e.ctx(), queue.Subscription{Topic: "orders", Queue: name})
		e.ok(err)
	}
	exec(t, e.db, `UPDATE oneq_queues SET created = '2020-01-01'`)
	remake := sync.OnceFunc(func() {
		for _, name := range names {
			e.ok(e.c.Drop(e.ctx(), name))
			e.queue(name)
		}
		exec(t, e.db, `UPDATE oneq_queues SET created = '2020-01-02'`)
	})
	published, err := d.Publish(e.ctx(), driver.PublishRequest{
		Topic: "orders", Messages: []driver.Outgoing{{Body: []byte("m")}},
		Select: func(string) []int { remake(); return []int{0} },
	})
	if err != nil || len(published.Queues) != 0 {
		t.Errorf("Publish reached %v with error %v, want no queue", published.Queues, err)
	}
}
