package mysql_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// traffic keeps a queue nearly empty, and records what went through it.
type traffic struct {
	sent, got      sync.Map
	backlog, total atomic.Int64
	stopped        atomic.Bool
}

func (tr *traffic) send(ctx context.Context, q *queue.Queue, sender int, end time.Time) error {
	for n := 0; time.Now().Before(end); n++ {
		if tr.backlog.Load() > 16 {
			time.Sleep(time.Millisecond)
			continue
		}
		text := fmt.Sprint(sender, "-", n)
		id, err := q.Send(ctx, body(text))
		if err != nil {
			return err
		}
		tr.sent.Store(id, text)
		tr.backlog.Add(1)
		tr.total.Add(1)
	}
	return nil
}

func (tr *traffic) read(ctx context.Context, q *queue.Queue, limit int) error {
	for !tr.stopped.Load() || tr.backlog.Load() > 0 {
		msgs, err := q.Read(ctx, queue.ReadOptions{Max: limit, Visibility: time.Hour})
		if err = errors.Join(err, q.Delete(ctx, receipts(msgs)...)); err != nil {
			return err
		}
		for _, m := range msgs {
			if _, twice := tr.got.LoadOrStore(m.ID, string(m.Body)); twice {
				return fmt.Errorf("message %d came twice", m.ID)
			}
		}
		if tr.backlog.Add(-int64(len(msgs))); len(msgs) == 0 {
			time.Sleep(time.Millisecond)
		}
	}
	return nil
}

// Each sender and reader has its own client, so that their calls are not batched together.
// ONEQ_TEST_SOAK sets how long they run, such as 1m.
func TestEightSendersAndEightReadersNeverSeeADeadlock(t *testing.T) {
	e := newEnv(t, "")
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("ONEQ_TEST_SOAK"), "10s"))
	e.ok(err)
	q := e.queue("jobs")
	e.db.SetMaxIdleConns(16)
	ctx, cancel := context.WithTimeout(t.Context(), duration+2*testTimeout)
	defer cancel()
	report := func(err error) {
		if err != nil {
			t.Error(err)
			cancel()
		}
	}
	var (
		tr               traffic
		senders, readers sync.WaitGroup
	)
	for i := range 8 {
		from, to := e.open("pool_size=2"), e.onPool(e.db)
		if i%2 == 0 {
			from, to = to, from
		}
		senders.Go(func() { report(tr.send(ctx, from.Queue("jobs"), i, time.Now().Add(duration))) })
		readers.Go(func() { report(tr.read(ctx, to.Queue("jobs"), 1+i/2)) })
	}
	senders.Wait()
	tr.stopped.Store(true)
	readers.Wait()
	for id, text := range tr.sent.Range {
		if came, _ := tr.got.Load(id); came != text {
			t.Fatalf("message %d was sent as %q and came as %v", id, text, came)
		}
	}
	if m := e.metrics(q); m.Length != 0 || m.Total != tr.total.Load() || m.Total == 0 {
		t.Errorf("after %d messages, Length is %d and Total %d", tr.total.Load(), m.Length, m.Total)
	}
	t.Logf("%d messages in %v", tr.total.Load(), duration)
}

// The table is small, because the optimizer is then most likely to choose a scan.
func TestNoCallWaitsForAnUnrelatedRow(t *testing.T) {
	onBothTables(t, func(e *env, q *queue.Queue) {
		neighbour := e.queue(q.Name() + "2")
		e.send(neighbour, numbered(2)...)
		e.send(q, numbered(40)...)
		held := e.read(neighbour, 2, 2)
		in := neighbour.With(queue.SQLTx(e.begin()))
		e.ok(in.SetVisibility(e.ctx(), time.Minute, held[0].Receipt))
		e.ok(in.Archive(e.ctx(), held[1].Receipt))
		e.send(in, numbered(1)...)

		all := receipts(e.read(q, 40, 40))
		e.ok(q.SetVisibility(e.ctx(), time.Hour, all...))
		e.ok(q.Delete(e.ctx(), all[:30]...))
		e.refused(q.Delete(e.ctx(), all[:32]...), queue.ErrStaleReceipt, "")
		e.ok(q.Archive(e.ctx(), all[32:36]...))
		_, err := q.PruneArchive(e.ctx(), 0)
		e.ok(err)
		_, err = q.Purge(e.ctx())
		e.ok(err)
		e.eventually("the sweeper has passed", func() bool {
			return value[int](e, e.db, `SELECT COUNT(*) FROM oneq_workerqueue WHERE command = 'jobs'`) == 0
		})
		if q.Name() == "jobs" {
			e.send(q, numbered(20)...)
			e.ok(e.c.Drop(e.ctx(), "jobs"))
		}
	})
}

// A claim updates consecutive rows as a range, whose scan must stop at its last.
func TestClaimWaitsForNoRowBesideItsOwn(t *testing.T) {
	e := newEnv(t, "")
	q, neighbour := e.queue("jobs"), e.queue("other")
	for _, reader := range []*queue.Queue{q, q.With(queue.SQLTx(e.begin()))} {
		open := neighbour.With(queue.SQLTx(e.begin()))
		for _, n := range []int{10, 1, 5, 4} {
			e.send(q, numbered(n)...)
			e.send(open, body("uncommitted"))
		}
		e.send(q, numbered(10)...)
		e.read(reader, 30, 30)
		e.send(neighbour, body("after"))
		e.wantBodies(neighbour, "after")
		e.wantBodies(q)
	}
}

// Under REPEATABLE READ a scan locks each row together with the gap before it.
func TestClaimInATransactionScansNoRange(t *testing.T) {
	e := newEnv(t, "")
	q, tx := e.queue("jobs"), e.begin()
	e.send(q, numbered(20)...)
	steps := func() (n int) {
		e.ok(tx.QueryRow(`SHOW SESSION STATUS LIKE 'Handler_read_next'`).Scan(new(string), &n))
		return n
	}
	before := steps()
	e.read(q.With(queue.SQLTx(tx)), 20, 20)
	if n := steps() - before; n != 0 {
		t.Errorf("the transaction took %d steps along an index, want none", n)
	}
}

func TestOverlappingDeletesInOppositeOrderBothFinish(t *testing.T) {
	onBothTables(t, func(e *env, q *queue.Queue) {
		other := e.open("friendica=true").Queue(q.Name())
		for range 3 {
			e.send(q, numbered(1200)...)
			all := receipts(e.read(q, 1200, 1200))
			ctx, second := e.ctx(), make(chan error)
			go func() { second <- other.Delete(ctx, reversed(all[100:])...) }()
			stale := 0
			for _, err := range []error{q.Delete(ctx, all[:1100]...), <-second} {
				if s, ok := errors.AsType[*queue.StaleError](err); ok {
					stale += len(s.Receipts)
				} else {
					e.ok(err)
				}
			}
			if left := e.metrics(q).Length; stale != 1000 || left != 0 {
				e.Fatalf("%d receipts were stale and %d messages are left, want 1000 and 0", stale, left)
			}
		}
	})
}

func TestUncommittedClaimLeavesTheRestToOthers(t *testing.T) {
	onBothTables(t, func(e *env, q *queue.Queue) {
		ids := e.send(q, numbered(100)...)
		first := e.read(q.With(queue.SQLTx(e.begin())), 1, 1)
		second := e.read(q.With(queue.SQLTx(e.begin())), 1, 1)
		if first[0].ID != ids[0] || second[0].ID != ids[1] {
			e.Fatalf("the claims got %d and %d, want %v", first[0].ID, second[0].ID, ids[:2])
		}
		e.ok(q.Delete(e.ctx(), receipts(e.read(q, 100, 98))...))
	})
}

func TestReadLooksPastManyLockedRows(t *testing.T) {
	onBothTables(t, func(e *env, q *queue.Queue) {
		e.send(q.With(queue.SQLTx(e.begin())), numbered(1500)...)
		e.send(q, body("[1]"), body("[2]"))
		e.read(q, 1, 1)
		e.read(q.With(queue.SQLTx(e.begin())), 1, 1)
	})
}

// Each of these would lock a gap or another's row under REPEATABLE READ, if done the plain way.
func TestOpenTransactionBlocksNobody(t *testing.T) {
	for name, work := range map[string]func(e *env, q, in *queue.Queue){
		"empty read": func(e *env, _, in *queue.Queue) { e.read(in, 10, 0) },
		"read of the last row": func(e *env, q, in *queue.Queue) {
			e.send(q, body("[]"))
			e.read(in, 10, 1)
		},
		"read past an uncommitted send": func(e *env, q, in *queue.Queue) {
			e.send(q.With(queue.SQLTx(e.begin())), body("[]"))
			e.read(in, 10, 0)
		},
		"delete of the last rows, which are gone": func(e *env, q, in *queue.Queue) {
			e.send(q, numbered(2)...)
			gone := receipts(e.read(q, 2, 2))
			e.ok(q.Delete(e.ctx(), gone...))
			exec(e, e.db, `DELETE FROM workerqueue`)
			e.refused(in.Delete(e.ctx(), gone...), queue.ErrStaleReceipt, "")
		},
		"delete with a receipt that another read has ended": func(e *env, q, in *queue.Queue) {
			e.send(q, body("[]"))
			old := e.read(q, 1, 1)[0].Receipt
			e.ok(q.SetVisibility(e.ctx(), 0, old))
			current := e.read(q, 1, 1)[0].Receipt
			e.refused(in.Delete(e.ctx(), old), queue.ErrStaleReceipt, "")
			e.ok(q.Delete(e.ctx(), current))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothTables(t, func(e *env, q *queue.Queue) {
				work(e, q, q.With(queue.SQLTx(e.begin())))
				e.send(q, body(`["after"]`))
				e.ok(q.Delete(e.ctx(), e.wantBodies(q, `["after"]`)[0].Receipt))
			})
		})
	}
}

func TestSkippingTheLastRowBlocksNoSender(t *testing.T) {
	e := newEnv(t, "")
	q := e.queue("jobs")
	// A reader is between its SELECT and its UPDATE.
	_, err := e.begin().Exec(`SELECT id FROM oneq_workerqueue WHERE id = ? FOR UPDATE`, e.send(q, body("locked"))[0])
	e.ok(err)
	e.read(q.With(queue.SQLTx(e.begin())), 10, 0)
	e.send(q, body("after"))
	e.wantBodies(q, "after")
}

func TestOpenTransactionBlocksNoCreateOrSubscribe(t *testing.T) {
	e := newEnv(t, "")
	subscribe := func(name string) {
		_, err := e.c.Subscribe(e.ctx(), queue.Subscription{Topic: "orders", Queue: name})
		e.ok(err)
	}
	subscribe("b")
	subscribe("d")
	in := e.c.With(queue.SQLTx(e.begin()))
	e.ok(in.Publish(e.ctx(), "orders", body("m")))
	_, err := in.Queue("c").Send(e.ctx(), body("m"))
	e.refused(err, queue.ErrNoQueue, "")
	for _, name := range []string{"a", "c", "e"} {
		subscribe(name)
	}
	e.send(in.Queue("c"), body("m"))
}

func TestTransactionOnThePoolsOnlyConnection(t *testing.T) {
	onBothTables(t, func(e *env, q *queue.Queue) {
		_, err := e.c.Subscribe(e.ctx(), queue.Subscription{Topic: "orders", Queue: "billing"})
		e.ok(err)
		e.send(q, numbered(2)...)
		gone := receipts(e.read(q, 2, 2))
		e.ok(q.Delete(e.ctx(), gone...))
		db := testserver.DB(e, e.url)
		db.SetMaxOpenConns(1)
		c := e.onPool(db)
		tx, err := db.BeginTx(e.ctx(), nil)
		e.ok(err)
		in := c.With(queue.SQLTx(tx))
		e.send(in.Queue(q.Name()), body("[]"))
		e.refused(in.Queue(q.Name()).Delete(e.ctx(), gone...), queue.ErrStaleReceipt, "")
		e.ok(in.Queue(q.Name()).Archive(e.ctx(), e.wantBodies(in.Queue(q.Name()), "[]")[0].Receipt))
		e.ok(in.Publish(e.ctx(), "orders", body("m")))
		e.send(q, body(`["outside"]`))
		e.ok(tx.Commit())
		e.wantBodies(q, `["outside"]`)
		e.wantBodies(e.c.Queue("billing"), "m")
	})
}

func TestDeadlockIsRetried(t *testing.T) {
	e := newEnv(t, "")
	q := e.queue("jobs")
	ids := e.send(q, numbered(2)...)
	both := receipts(e.read(q, 2, 2))
	// InnoDB rolls back the transaction that has changed fewer rows.
	tx := e.begin()
	e.send(q.With(queue.SQLTx(tx)), numbered(100)...)
	lock := func(id int64) {
		_, err := tx.Exec(`UPDATE oneq_workerqueue SET executed = UTC_TIMESTAMP() WHERE id = ?`, id)
		e.ok(err)
	}
	lock(ids[1])
	ctx, deleted := e.ctx(), make(chan error)
	go func() { deleted <- q.Delete(ctx, both...) }()
	e.eventually("Delete holds the first row", func() bool {
		return value[int](e, e.db, fmt.Sprintf(`SELECT COUNT(*) FROM oneq_workerqueue WHERE id = %d FOR UPDATE SKIP LOCKED`, ids[0])) == 0
	})
	lock(ids[0])
	e.ok(tx.Rollback())
	e.ok(<-deleted)
}

func TestDropWaitsForAnOpenSendAndLeavesNothing(t *testing.T) {
	e := newEnv(t, "")
	q, tx := e.queue("jobs"), e.begin()
	e.send(q.With(queue.SQLTx(tx)), body("late"))
	ctx, dropped := e.ctx(), make(chan error)
	go func() { dropped <- e.c.Drop(ctx, "jobs") }()
	select {
	case err := <-dropped:
		t.Fatalf("Drop returned %v before the sender's commit", err)
	case <-time.After(200 * time.Millisecond):
	}
	e.ok(tx.Commit())
	e.ok(<-dropped)
	e.wantBodies(e.queue("jobs"))
}

func TestTotalIsSteadyWhileRowsAreRemoved(t *testing.T) {
	e := newEnv(t, "")
	q, other := e.queue("jobs"), e.queue("other")
	for range 30 {
		e.send(q, numbered(100)...)
		e.send(other, numbered(3)...)
	}
	all := receipts(e.read(q, 3000, 3000))
	ctx, settled := e.ctx(), make(chan error, 1)
	go func() {
		settled <- errors.Join(q.Archive(ctx, all[:2500]...), q.Delete(ctx, all[2500]), q.Delete(ctx, all[2501:]...))
	}()
	e.eventually("every row is swept", func() bool {
		left := value[int](e, e.db, `SELECT COUNT(*) FROM oneq_workerqueue WHERE command = 'jobs'`)
		if a, b := e.metrics(q).Total, e.metrics(other).Total; a != 3000 || b != 90 {
			t.Fatalf("the totals are %d and %d, want 3000 and 90", a, b)
		}
		return left == 0
	})
	e.ok(<-settled)
}

func TestCloseSweeps(t *testing.T) {
	e := newEnv(t, "")
	e.queue("jobs")
	// The sweep in Close has a time limit, which a loaded machine may pass.
	e.eventually("a short-lived client leaves no finished row", func() bool {
		c := e.open("")
		q := c.Queue("jobs")
		e.send(q, body("m"))
		e.ok(q.Delete(e.ctx(), e.read(q, 1, 1)[0].Receipt))
		e.ok(c.Close())
		return value[int](e, e.db, `SELECT COUNT(*) FROM oneq_workerqueue WHERE command = 'jobs'`) == 0
	})
}
