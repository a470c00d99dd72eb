package mysql_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql"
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
		e.yields(q, "[]")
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

// There a COMMIT opens the next transaction, in which a Send would never be committed.
func TestSessionsThatChainTransactionsAreRefused(t *testing.T) {
	e := newEnv(t, "")
	c, err := queue.Open(e.ctx(), withOptions(e.url, "completion_type=1"))
	if err == nil {
		c.Close()
	}
	e.refused(err, queue.ErrInvalid, "completion_type")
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
	if err := losing.SetVisibility(ctx, time.Hour, held[1]); err == nil {
		t.Error("there was no deadlock")
	}
	e.ok(<-won)
	e.ok(winner.Rollback())
	if _, err := losing.Send(ctx, body("alone")); err == nil || loser.Commit() == nil {
		t.Error("the transaction went on after the server had rolled it back")
	}
	e.yields(q)
}
