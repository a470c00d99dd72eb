package mysql_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue"
)

// inBackground starts a call, and returns a channel for its error.
func (e *env) inBackground(call func(context.Context) error) <-chan error {
	ctx, done := e.ctx(), make(chan error, 1)
	go func() { done <- call(ctx) }()
	return done
}

// stillWaiting gives calls the time to reach the server, and checks that none has returned.
func (e *env) stillWaiting(calls ...<-chan error) {
	e.Helper()
	time.Sleep(300 * time.Millisecond)
	for _, call := range calls {
		select {
		case err := <-call:
			e.Fatalf("a call returned %v while the transaction was open", err)
		default:
		}
	}
}

func TestOneLockedMessageFailsNoOtherDelete(t *testing.T) {
	t.Parallel()
	onBothTables(t, func(e *env, q *queue.Queue) {
		e.send(q, numbered(41)...)
		all, tx := receipts(e.read(q, 41, 41)), e.begin()
		e.ok(q.With(queue.SQLTx(tx)).SetVisibility(e.ctx(), time.Hour, all[0]))
		// The first locked message delays one batch, so that the second goes into the next batch with the other calls.
		var blocked []<-chan error
		for range 2 {
			blocked = append(blocked, e.inBackground(func(ctx context.Context) error { return q.Delete(ctx, all[0]) }))
			time.Sleep(20 * time.Millisecond)
		}
		var others []<-chan error
		for _, r := range all[1:] {
			others = append(others, e.inBackground(func(ctx context.Context) error { return q.Delete(ctx, r) }))
		}
		for _, other := range others {
			e.ok(<-other)
		}
		e.stillWaiting(blocked...)
		e.ok(tx.Rollback())
		e.refused(errors.Join(<-blocked[0], <-blocked[1]), queue.ErrStaleReceipt, "")
		if m := e.metrics(q); m.Length != 0 {
			e.Fatalf("%d messages are left", m.Length)
		}
	})
}

func TestBlockedRenewalsLeaveThePoolFree(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "pool_size=3")
	tx, other := e.begin(), e.queue("other")
	var renewals []<-chan error
	for i := range 6 {
		q := e.queue(fmt.Sprint("jobs", i))
		e.send(q, body("m"))
		r := e.read(q, 1, 1)[0].Receipt
		e.ok(q.With(queue.SQLTx(tx)).Delete(e.ctx(), r))
		renewals = append(renewals, e.inBackground(func(ctx context.Context) error { return q.SetVisibility(ctx, time.Hour, r) }))
	}
	e.stillWaiting(renewals...)
	e.send(other, body("m"))
	e.ok(tx.Commit())
	for _, renewal := range renewals {
		e.refused(<-renewal, queue.ErrStaleReceipt, "")
	}
}

func TestDropAndPurgeBehindAnOpenTransactionStallNobody(t *testing.T) {
	t.Parallel()
	drop := func(ctx context.Context, e *env) error { return e.c.Drop(ctx, "jobs") }
	purge := func(ctx context.Context, e *env) error {
		_, err := e.c.Queue("jobs").Purge(ctx)
		return err
	}
	sent := func(e *env, in *queue.Queue) { e.send(in, body("late")) }
	read := func(e *env, in *queue.Queue) { e.read(in, 1, 1) }
	for name, c := range map[string]struct {
		call func(context.Context, *env) error
		hold func(*env, *queue.Queue)
	}{"Drop behind a Send": {drop, sent}, "Drop behind a Read": {drop, read}, "Purge behind a Read": {purge, read}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t, "pool_size=2")
			q, other, tx := e.queue("jobs"), e.queue("other"), e.begin()
			e.send(q, numbered(5)...)
			c.hold(e, q.With(queue.SQLTx(tx)))
			// As many calls wait as the pool has connections.
			call := func(ctx context.Context) error { return c.call(ctx, e) }
			first, second := e.inBackground(call), e.inBackground(call)
			e.stillWaiting(first, second)
			for _, q := range []*queue.Queue{q, other} {
				e.send(q, body("m"))
				e.eventually("a message has been read and deleted", func() bool {
					msgs, err := q.Read(e.ctx(), queue.ReadOptions{Max: 1})
					e.ok(errors.Join(err, q.Delete(e.ctx(), receipts(msgs)...)))
					return len(msgs) == 1
				})
			}
			e.stillWaiting(first, second)
			e.ok(tx.Commit())
			for _, err := range []error{<-first, <-second} {
				if !errors.Is(err, queue.ErrNoQueue) {
					e.ok(err)
				}
			}
			e.wantNoRows(`SELECT COUNT(*) FROM oneq_workerqueue WHERE command = 'jobs' AND done = 0`)
		})
	}
}

func TestDropIsNotStarvedOnABusyQueue(t *testing.T) {
	e := newEnv(t, "")
	q := e.queue("jobs")
	var wg sync.WaitGroup
	for range 4 {
		q, ctx := e.open("").Queue("jobs"), e.ctx()
		wg.Go(func() {
			var err error
			for err == nil {
				_, sendErr := q.SendBatch(ctx, numbered(5))
				msgs, readErr := q.Read(ctx, queue.ReadOptions{Max: 4})
				err = errors.Join(sendErr, readErr, q.Delete(ctx, receipts(msgs)...))
			}
			if !errors.Is(err, queue.ErrNoQueue) {
				t.Error(err)
			}
		})
	}
	e.eventually("the queue is busy", func() bool { return e.metrics(q).Total > 200 })
	e.ok(e.c.Drop(e.ctx(), "jobs"))
	wg.Wait()
	e.wantNoRows(`SELECT COUNT(*) FROM oneq_workerqueue WHERE command = 'jobs'`)
	e.wantNoRows(`SELECT COUNT(*) FROM oneq_removed`)
}

func TestRowThatATriggerRefusesFailsNoOtherCall(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	q := e.queue("jobs")
	e.send(q, numbered(2)...)
	for _, on := range []string{"oneq_workerqueue", "oneq_archive"} {
		exec(t, e.db, fmt.Sprintf(`
			CREATE TRIGGER refuse_%s BEFORE INSERT ON %[1]s FOR EACH ROW
			BEGIN IF NEW.parameter = '[0]' THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'not that one'; END IF; END`, on))
	}
	// The core retries each call of a batch separately only if the error is an ErrInvalid.
	_, err := q.Send(e.ctx(), body("[0]"))
	e.refused(err, queue.ErrInvalid, "not that one")
	both := receipts(e.read(q, 2, 2))
	e.refused(q.Archive(e.ctx(), both[0]), queue.ErrInvalid, "not that one")
	e.ok(q.Archive(e.ctx(), both[1]))
}
