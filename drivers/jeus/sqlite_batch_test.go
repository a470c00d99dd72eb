package jeus_test

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

// The senders wait behind an open transaction, so that they are batched into shared
// commits. Some name a missing queue, some fail half way or roll everything back, and
// some are cancelled.
func TestSQLiteWritersThatShareACommitEachGetTheirOwnOutcome(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t, "q")
		d.exec(t,
			`CREATE TRIGGER mild BEFORE INSERT ON oneq_dmsg WHEN NEW.dm_priority = 1 BEGIN SELECT RAISE(ABORT, 'refused'); END`,
			`CREATE TRIGGER grave BEFORE INSERT ON oneq_dmsg WHEN NEW.dm_priority = 2 BEGIN SELECT RAISE(ROLLBACK, 'disk on fire'); END`)
		faults := []struct {
			queue    string
			priority driver.Priority
			leaves   bool
			cause    string
		}{
			{queue: "q"},
			{queue: "missing", cause: "no such queue"},
			{queue: "q", priority: driver.High, cause: "refused"},
			{queue: "q", priority: driver.Critical, cause: "disk on fire"},
			{queue: "q", leaves: true},
		}
		var stored sync.Map
		for round := range 40 {
			tx := d.begin(t, sql.LevelDefault)
			c.in(tx).read("q", 1)
			leaving, leave := context.WithCancel(c.ctx)
			var senders sync.WaitGroup
			for i := range 12 {
				fault, ctx, body := faults[0], c.ctx, strconv.Itoa(100*round+i)
				if i%4 == round%4 {
					fault = faults[round%len(faults)]
				}
				if fault.leaves {
					ctx = leaving
				}
				senders.Go(func() {
					result, err := c.Send(ctx, driver.SendRequest{Queue: fault.queue, Messages: []driver.Outgoing{{Body: []byte(body), Priority: fault.priority}}})
					switch {
					case err == nil && fault.cause == "":
						stored.Store(body, result.IDs[0])
					case fault.leaves && errors.Is(err, context.Canceled):
					case err == nil || fault.cause == "" || !strings.Contains(err.Error(), fault.cause):
						t.Errorf("Send with the fault %+v = %v", fault, err)
					}
				})
			}
			time.Sleep(2 * time.Millisecond)
			check(t, tx.Tx.Rollback())
			time.Sleep(time.Duration(round) * 40 * time.Microsecond)
			leave()
			senders.Wait()
		}
		found := must(c.Peek(c.ctx, driver.PeekRequest{Queue: "q", Max: 1000}))(t).Messages
		for _, m := range found {
			if id, _ := stored.LoadAndDelete(string(m.Body)); id != m.ID {
				t.Errorf("message %d has the body %s, whose Send gave the ID %v", m.ID, m.Body, id)
			}
		}
		for body := range stored.Range {
			t.Errorf("the body %s was accepted and is lost", body)
		}
		d.wantRows(t, "oneq_mesge", len(found))
	})
}

// A deferred constraint stands in for a full disk: both let every statement
// pass, and refuse the commit.
func TestASharedCommitThatSQLiteRefusesFailsOnlyItsCause(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		db := must(sql.Open("sqlite", strings.TrimPrefix(d.url, "sqlite:")+"?_pragma=foreign_keys(1)"))(t)
		t.Cleanup(func() { db.Close() })
		c := newClient(t, must(jeus.New(t.Context(), db, jeus.Options{Dialect: jeus.SQLite}))(t), "q")
		d.exec(t,
			`CREATE TABLE orphans (id INTEGER PRIMARY KEY, parent REFERENCES orphans DEFERRABLE INITIALLY DEFERRED)`,
			`CREATE TRIGGER late AFTER INSERT ON oneq_dmsg WHEN NEW.dm_priority = 1 BEGIN INSERT INTO orphans (parent) VALUES (-1); END`)
		const rounds, sound = 10, 5
		for range rounds {
			tx := d.begin(t, sql.LevelDefault)
			c.in(tx).read("q", 1)
			var senders sync.WaitGroup
			for _, priority := range append(make([]driver.Priority, sound), driver.High) {
				senders.Go(func() {
					_, err := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: []driver.Outgoing{{Priority: priority}}})
					if (err != nil) != (priority == driver.High) {
						t.Errorf("Send with the priority %v = %v", priority, err)
					}
				})
			}
			time.Sleep(2 * time.Millisecond)
			check(t, tx.Tx.Rollback())
			senders.Wait()
		}
		d.wantRows(t, "oneq_dmsg", rounds*sound)
	})
}

func TestASQLiteReadThatLeavesASharedCommitCostsNoReadCount(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t, "q")
		const rounds, readers = 30, 8
		c.send("q", rounds*readers)
		var returned atomic.Int64
		for round := range rounds {
			tx := d.begin(t, sql.LevelDefault)
			c.in(tx).read("q", 1)
			leaving, leave := context.WithCancel(c.ctx)
			var reads sync.WaitGroup
			for i := range readers {
				ctx := []context.Context{c.ctx, leaving}[i%2]
				reads.Go(func() {
					result, err := c.Read(ctx, driver.ReadRequest{Queue: "q", Max: 1, Visibility: time.Hour})
					if err != nil && (ctx == c.ctx || !errors.Is(err, context.Canceled)) {
						t.Errorf("Read = %v", err)
					}
					returned.Add(int64(len(result.Messages)))
				})
			}
			time.Sleep(2 * time.Millisecond)
			check(t, tx.Tx.Rollback())
			time.Sleep(time.Duration(round) * 60 * time.Microsecond)
			leave()
			reads.Wait()
		}
		d.wantRows(t, "oneq_dmsg WHERE dm_lvid = 1", int(returned.Load()))
		d.wantRows(t, "oneq_dmsg WHERE dm_lvid > 1", 0)
	})
}

func TestALongWaitForSQLitesWriteLockIsLogged(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		db := must(sql.Open("sqlite", strings.TrimPrefix(d.url, "sqlite:")))(t)
		t.Cleanup(func() { db.Close() })
		log := new(storetest.Log)
		c := newClient(t, must(jeus.New(t.Context(), db, jeus.Options{Dialect: d.dialect, Logger: log.Logger()}))(t), "q")
		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).send("q", 1)
		sent := make(chan error, 1)
		go func() {
			_, err := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: outgoing(1)})
			sent <- err
		}()
		c.eventually("the wait is logged", func() bool { return log.Has("write lock") })
		check(t, tx.Tx.Commit())
		check(t, <-sent)
	})
}
