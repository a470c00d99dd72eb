package jeus_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/store/doctor"
)

var sideTables = []string{"records", "message_keys", "message_groups", "group_members", "group_pending"}

func inGroups(groups ...string) []driver.Outgoing {
	messages := outgoing(len(groups))
	for i, name := range groups {
		messages[i].Group = name
	}
	return messages
}

func (c client) sendAll(queue string, messages ...driver.Outgoing) driver.SendResult {
	c.tb.Helper()
	return must(c.Send(c.ctx, driver.SendRequest{Queue: queue, Messages: messages, Tx: c.tx}))(c.tb)
}

// wantRead reads every visible message of "jobs", and wants those with the IDs.
func (c client) wantRead(want ...int64) []driver.Lease {
	c.tb.Helper()
	leases := c.read("jobs", 100)
	var got []int64
	for _, l := range leases {
		got = append(got, l.ID)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		c.tb.Fatalf("read the messages %v, want %v", got, want)
	}
	return leases
}

// upkeep runs one step of the upkeep of "jobs".
func (c client) upkeep() {
	c.tb.Helper()
	step := must(c.Peek(c.ctx, driver.PeekRequest{Queue: "jobs", List: driver.ListRecords}))(c.tb).Upkeep
	if step == nil {
		c.tb.Fatal("the queue has no upkeep")
	}
	must(step(c.ctx))(c.tb)
}

func TestUpkeepAdvancesAGroupPastMessagesThatAnotherProgramDeleted(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "jobs")
		ids := c.sendAll("jobs", inGroups(append(slices.Repeat([]string{"long"}, 300), "gone", "intact", "intact")...)...).IDs
		d.exec(t, fmt.Sprintf(`DELETE FROM oneq_dmsg WHERE dm_id <= %d OR dm_id = %d`, ids[297], ids[300]))
		c.wantRead(ids[301])
		c.upkeep()
		c.wantRead(ids[298])
		d.wantRows(t, "oneq_mq_group_members", 4)
		d.wantRows(t, "oneq_mq_message_groups", 2)
	})
}

func TestALowerIDThatCommitsLateIsNoSecondHead(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		c := d.open(t, "jobs")
		tx := d.begin(t, sql.LevelDefault)
		late := c.in(tx).sendAll("jobs", inGroups("g")...).IDs[0]
		early := c.sendAll("jobs", inGroups("g", "g")...).IDs
		head := c.wantRead(early[0])
		check(t, tx.Tx.Commit())
		c.wantRead()
		c.settle(c.Delete, "jobs", head)
		c.settle(c.Delete, "jobs", c.wantRead(late))
		c.settle(c.Delete, "jobs", c.wantRead(early[1]))
		for _, table := range sideTables[2:] {
			d.wantRows(t, "oneq_mq_"+table, 0)
		}
	})
}

func TestNoFollowerPassesOneThatATransactionHasLocked(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		c := d.open(t, "jobs")
		ids := c.sendAll("jobs", inGroups("g", "g", "g")...).IDs
		tx := d.begin(t, sql.LevelDefault)
		must(tx.Tx.Exec(fmt.Sprintf(`UPDATE oneq_dmsg SET dm_size = dm_size + 1 WHERE dm_id = %d`, ids[1])))(t)
		c.settle(c.Delete, "jobs", c.wantRead(ids[0]))
		c.wantRead()
		check(t, tx.Tx.Rollback())
		if c.wantRead(ids[1]); len(c.get("jobs", ids[2])) != 1 || !c.get("jobs", ids[2])[0].Blocked {
			t.Error("the last message is not blocked")
		}
	})
}

func TestAHoldKeepsItsGroupWhileAFollowerLeaves(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "jobs")
		ids := c.sendAll("jobs", inGroups("g", "g", "g", "g")...).IDs
		must(c.Delete(c.ctx, driver.SettleRequest{Queue: "jobs", Leases: c.wantRead(ids[0]), HoldGroup: true}))(t)
		cancel := func(id int64) { c.settle(c.Delete, "jobs", []driver.Lease{c.get("jobs", id)[0].Lease}) }
		cancel(ids[1])
		c.wantRead()
		d.exec(t, `UPDATE oneq_mq_group_members SET held_until = 1 WHERE held_until > 0`)
		cancel(ids[3])
		c.wantRead(ids[2])
	})
}

func TestASendWithOneOldKeyStoresEachNewMessageOnce(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "jobs")
		old, window := keyed(driver.Key{Name: "old"}, ""), keyed(driver.Key{Name: "window", Window: time.Hour}, "")
		holder := c.sendAll("jobs", old).IDs[0]
		res := c.sendAll("jobs", window, old, keyed(driver.Key{Name: "new"}, ""))
		if res.IDs[1] != holder || !slices.Equal(res.Duplicate, []bool{false, true, false}) {
			t.Fatalf("got %+v, want a duplicate of %d between two new messages", res, holder)
		}
		c.settle(c.Delete, "jobs", c.wantRead(holder, res.IDs[0], res.IDs[2]))
		if res := c.sendAll("jobs", window, old); !slices.Equal(res.Duplicate, []bool{true, false}) {
			t.Errorf("after the Delete, got %+v", res)
		}
	})
}

// sometimesInTx runs call number n, in a caller's transaction if n is a multiple of three.
func (d database) sometimesInTx(ctx context.Context, n int, call func(driver.Tx) error) error {
	if n%3 != 0 {
		return call(nil)
	}
	tx, err := d.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := call(driver.SQLTx{Tx: tx}); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// groupWorkers delete messages whose bodies name their groups, and check that no two of a group
// are out at once.
type groupWorkers struct {
	database
	left    atomic.Int64
	running sync.Map
}

func (w *groupWorkers) work(ctx context.Context, c client) error {
	for i := 0; w.left.Load() > 0; i++ {
		read, err := c.Read(ctx, driver.ReadRequest{Queue: "jobs", Max: 2, Visibility: time.Hour})
		if err != nil {
			return err
		}
		for _, m := range read.Messages {
			if other, overlaps := w.running.LoadOrStore(string(m.Body), m.ID); overlaps {
				return fmt.Errorf("the messages %d and %d of one group are out at once", m.ID, other)
			}
		}
		time.Sleep(2 * time.Millisecond)
		for _, m := range read.Messages {
			w.running.Delete(string(m.Body))
			err := w.sometimesInTx(ctx, i, func(tx driver.Tx) error {
				_, err := c.Delete(ctx, driver.SettleRequest{Queue: "jobs", Leases: []driver.Lease{m.Lease}, Tx: tx})
				return err
			})
			if w.left.Add(-1); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestSendsThatRaceTheHeadsDeleteAreNeitherStrandedNorOverlapping(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		const senders, rounds = 3, 25
		clients, workers := []client{d.open(t, "jobs"), d.open(t)}, groupWorkers{database: d}
		must(clients[0].Migrate(t.Context(), driver.MigrateRequest{}))(t)
		workers.left.Store(2 * senders * rounds)
		g, ctx := errgroup.WithContext(clients[0].ctx)
		for n := range senders {
			g.Go(func() error { return workers.work(ctx, clients[n%2]) })
			g.Go(func() (err error) {
				for i := 0; i < rounds && err == nil; i++ {
					messages := inGroups(strconv.Itoa((n+i)%4), strconv.Itoa((n+i+1)%4))
					messages[0].Body, messages[1].Body = []byte(messages[0].Group), []byte(messages[1].Group)
					err = d.sometimesInTx(ctx, i, func(tx driver.Tx) error {
						_, err := clients[n%2].Send(ctx, driver.SendRequest{Queue: "jobs", Messages: messages, Tx: tx})
						return err
					})
				}
				return err
			})
		}
		check(t, g.Wait())
		if m := clients[0].metrics("jobs"); m.Visible+m.Delayed+m.InFlight != 0 {
			t.Errorf("messages are left: %+v", m)
		}
	})
}

func keyed(key driver.Key, group string) driver.Outgoing {
	return driver.Outgoing{Body: []byte("body"), Key: &key, Group: group}
}

func TestAnOldSnapshotDoesNotMakeADuplicateOfADeletedMessage(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		c, message := d.open(t, "jobs"), keyed(driver.Key{Name: "k"}, "")
		first := c.sendAll("jobs", message).IDs[0]
		tx := d.begin(t, sql.LevelRepeatableRead)
		check(t, tx.Tx.QueryRow(`SELECT COUNT(*) FROM oneq_dmsg`).Scan(new(int)))
		c.settle(c.Delete, "jobs", c.wantRead(first))
		sent, err := c.Send(c.ctx, driver.SendRequest{Queue: "jobs", Messages: []driver.Outgoing{message}, Tx: tx})
		if d.dialect == jeus.Postgres {
			wantError(t, err, "40001")
			return
		}
		if check(t, err); sent.Duplicate[0] {
			t.Fatal("the message is a duplicate of one that is gone")
		}
		if again := c.in(tx).sendAll("jobs", message); !again.Duplicate[0] || again.IDs[0] != sent.IDs[0] {
			t.Errorf("the transaction's second send gave %+v, want a duplicate of %d", again, sent.IDs[0])
		}
	})
}

func TestSendsAloneRemoveDeadKeys(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "jobs")
		const rounds, batch = 8, 1024
		for round := range rounds {
			messages := make([]driver.Outgoing, batch)
			for i := range messages {
				messages[i] = keyed(driver.Key{Name: fmt.Sprint(round, "-", i)}, "")
			}
			d.exec(t, `DELETE FROM oneq_dmsg`)
			c.sendAll("jobs", messages...)
		}
		if n := d.count(t, "oneq_mq_message_keys"); n < batch || n > 3*batch {
			t.Errorf("%d of %d keys have a row, and %d are held", n, rounds*batch, batch)
		}
	})
}

// useEveryFeature needs the empty queue "jobs", and leaves rows in every side table.
func (c client) useEveryFeature() {
	t := c.tb
	t.Helper()
	swap := &driver.Swap{Record: driver.Record{Name: "r", Value: []byte{0, 255}, Version: 7}}
	if !must(c.Send(c.ctx, driver.SendRequest{Queue: "jobs", Swap: swap}))(t).Swapped {
		t.Fatal("the record was not stored")
	}
	for _, maxAge := range []time.Duration{0, time.Nanosecond} {
		records := must(c.Peek(c.ctx, driver.PeekRequest{Queue: "jobs", List: driver.ListRecords, MaxAge: maxAge}))(t).Records
		if len(records) != 1 || !slices.Equal(records[0].Value, swap.Record.Value) {
			t.Fatalf("the records are %v, want %v", records, swap.Record)
		}
	}
	replaced, window := keyed(driver.Key{Name: "é'", Replace: true}, "g"), keyed(driver.Key{Name: "w", Window: time.Hour}, "g")
	ids := c.sendAll("jobs", replaced, window).IDs
	must(c.Subscribe(c.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: "news", Queue: "jobs"}}))(t)
	must(c.Publish(c.ctx, driver.PublishRequest{Topic: "news", Messages: []driver.Outgoing{replaced, window}, NoWait: true, Select: func(string) []int { return []int{0, 1} }}))(t)
	keys := must(c.Peek(c.ctx, driver.PeekRequest{Queue: "jobs", List: driver.ListKeys, Max: 10}))(t).Keys
	groups := must(c.Peek(c.ctx, driver.PeekRequest{Queue: "jobs", List: driver.ListGroups, Max: 10}))(t).Groups
	if len(keys) != 2 || keys[0].ID != ids[1] || keys[1].ID <= ids[1] || !slices.Equal(groups, []driver.Group{{Name: "g", Length: 2, HeadID: ids[1]}}) {
		t.Fatalf("after sending %v, the keys are %v and the groups %v", ids, keys, groups)
	}
	must(c.Delete(c.ctx, driver.SettleRequest{Queue: "jobs", Leases: c.wantRead(ids[1]), HoldGroup: true}))(t)
	c.upkeep()
	if c.wantRead(); c.metrics("jobs").Blocked != 1 {
		t.Fatal("the follower is not counted as blocked")
	}
}

func TestPurgeAndDropLeaveNoSideRows(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "jobs")
		c.useEveryFeature()
		must(c.Drop(c.ctx, driver.DropRequest{Queue: "jobs"}))(t)
		for _, table := range sideTables {
			d.wantRows(t, "oneq_mq_"+table, 0)
		}
		c = d.open(t, "jobs")
		c.useEveryFeature()
		must(c.Purge(c.ctx, driver.PurgeRequest{Queue: "jobs"}))(t)
		for _, table := range sideTables[1:4] {
			d.wantRows(t, "oneq_mq_"+table, 0)
		}
	})
}

func TestRowsThatAnEarlierReleasesDropLeftAreIgnoredAndRemoved(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t, "jobs")
		c.useEveryFeature()
		d.exec(t, `DELETE FROM oneq_dmsg`, `DELETE FROM oneq_dsub`, `DELETE FROM oneq_dest`)
		must(c.Create(c.ctx, driver.CreateRequest{Queue: "jobs"}))(t)
		c.useEveryFeature()
		for range sideTables {
			c.upkeep()
		}
		for _, table := range sideTables {
			d.wantRows(t, "oneq_mq_"+table+" WHERE queue_id NOT IN (SELECT dt_id FROM oneq_dest)", 0)
		}
	})
}

func TestDoctorReleasesFollowersWhoseGroupsAreLost(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		for _, loss := range []string{`DELETE FROM oneq_mq_group_members`, `DROP TABLE oneq_mq_group_members`} {
			c := d.open(t, "jobs")
			ids := c.sendAll("jobs", inGroups(loss, loss)...).IDs
			if found := c.findings(doctor.Schema); len(found) > 0 {
				t.Fatalf("a sound group has the findings %+v", found)
			}
			d.exec(t, loss)
			d.applyRemedies(c, doctor.Schema, "1 blocked messages have lost their groups")
			c.wantRead(ids...)
		}
	})
}

// On MySQL, the rows of a group's new members go in the round trip of the COMMIT.
func TestAMissingPrivilegeForTheLastWriteNeedsAMigration(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		admin := d.open(t, "jobs", "plain")
		app, user := d.newUser(t)
		must(admin.Migrate(admin.ctx, driver.MigrateRequest{Grant: user}))(t)
		d.exec(t, "REVOKE INSERT ON oneq_mq_group_members FROM "+user)
		c := app.open(t)
		must(c.Subscribe(c.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: "news", Queue: "jobs"}}))(t)
		c.send("plain", 1)
		_, sent := c.Send(c.ctx, driver.SendRequest{Queue: "jobs", Messages: inGroups("g")})
		_, published := c.Publish(c.ctx, driver.PublishRequest{Topic: "news", Messages: inGroups("g"), Select: func(string) []int { return []int{0} }})
		_, moved := c.Move(c.ctx, driver.MoveRequest{Queue: "plain", Leases: c.read("plain", 1), To: "jobs", Messages: inGroups("g")})
		for call, err := range map[string]error{"Send": sent, "Publish": published, "Move": moved} {
			if !errors.Is(err, driver.ErrNeedsMigration) || errors.Is(err, driver.ErrNotStored) {
				t.Errorf("%s gave %v, want ErrNeedsMigration alone", call, err)
			}
		}
		d.wantRows(t, "oneq_dmsg", 1)
	})
}

func TestALockTimeoutInTheRoundTripOfTheCommitStoresNothing(t *testing.T) {
	onEach(t, []jeus.Dialect{jeus.MySQL}, func(t *testing.T, d database) {
		c := d.with("innodb_lock_wait_timeout=1").open(t, "jobs")
		c.sendAll("jobs", inGroups("g")...)
		// This locks the gap that the next member goes into.
		tx := d.begin(t, sql.LevelRepeatableRead)
		check(t, tx.Tx.QueryRow(`SELECT SUM(held_until) FROM oneq_mq_group_members FOR UPDATE`).Scan(new(int)))
		if _, err := c.Send(c.ctx, driver.SendRequest{Queue: "jobs", Messages: inGroups("h")}); !errors.Is(err, driver.ErrNotStored) {
			t.Errorf("got %v, want ErrNotStored", err)
		}
		d.wantRows(t, "oneq_dmsg", 1)
	})
}

// The second send reads the clock, and then waits for the key until its window has ended. With a
// group, it does both in one transaction.
func TestAMessageIsNotEnqueuedInsideTheWindowThatItOutwaited(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		const window = 300 * time.Millisecond
		c := d.open(t, "jobs")
		keyed := func(name string) []driver.Outgoing {
			return []driver.Outgoing{{Key: &driver.Key{Name: name, Window: window}, Group: "g"}}
		}
		c.sendAll("jobs", keyed("first use")...)
		tx := d.begin(t, sql.LevelReadCommitted)
		first := c.in(tx).sendAll("jobs", keyed("k")...).IDs[0]
		committed := make(chan error, 1)
		time.AfterFunc(2*window, func() { committed <- tx.Tx.Commit() })
		second := c.sendAll("jobs", keyed("k")...).IDs[0]
		check(t, <-committed)
		if gap := c.get("jobs", second)[0].EnqueuedAt.Sub(c.get("jobs", first)[0].EnqueuedAt); gap < window {
			t.Errorf("message %d was enqueued %v after message %d, whose window is %v", second, gap, first, window)
		}
	})
}
