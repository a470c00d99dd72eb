package mysql_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

var sideTables = []string{"oneq_records", "oneq_message_keys", "oneq_message_groups", "oneq_group_members", "oneq_group_pending"}

func inGroup(group, text string) queue.Outgoing {
	return queue.Outgoing{Body: []byte(text), Group: group}
}

func withKey(key string) queue.Outgoing { return queue.Outgoing{Body: []byte(key), Key: key} }

func TestAGroupGoesOnAfterAnotherProgramDeletesItsHead(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	q := e.queue("jobs")
	ids := e.send(q, inGroup("g", "deleted"), inGroup("g", "done"), inGroup("g", "next"), inGroup("g", "last"))
	exec(t, e.db, fmt.Sprintf(`DELETE FROM oneq_workerqueue WHERE id = %d`, ids[0]), fmt.Sprintf(`UPDATE oneq_workerqueue SET done = 1 WHERE id = %d`, ids[1]))
	msgs, err := q.Read(e.ctx(), queue.ReadOptions{Max: 5, Visibility: time.Hour, Wait: testTimeout / 2})
	if e.ok(err); len(msgs) != 1 || msgs[0].ID != ids[2] {
		t.Fatalf("read %v, want only message %d", msgs, ids[2])
	}
}

func TestPurgeAndDropLeaveNoSideRows(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	e.useEveryFeature(e.queue("jobs"))
	e.ok(e.c.Drop(e.ctx(), "jobs"))
	for _, table := range sideTables {
		e.wantNoRows(`SELECT COUNT(*) FROM ` + table)
	}
	q := e.queue("jobs")
	e.useEveryFeature(q)
	storetest.Must(q.Purge(e.ctx()))(t)
	for _, table := range sideTables[1:4] {
		e.wantNoRows(`SELECT COUNT(*) FROM ` + table)
	}
}

func TestAQueueThatAnEarlierReleaseDroppedKeepsNoSettingsKeysOrGroups(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	e.useEveryFeature(e.queue("jobs"))
	exec(t, e.db, `DELETE FROM oneq_workerqueue`, `DELETE FROM oneq_subscriptions`, `DELETE FROM oneq_queues`)
	q := e.queue("jobs")
	if s := storetest.Must(q.Settings(e.ctx()))(t); s != (queue.Settings{}) {
		t.Errorf("the new queue has the settings %+v", s)
	}
	e.useEveryFeature(q)
}

// Gap locks would show beside the transaction's keys, members and messages, and at the end of each table.
func TestARepeatableReadTransactionWithKeysAndGroupsBlocksNobody(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	q := e.queue("jobs")
	e.send(q, inGroup("a", "a1"), inGroup("b", "b1"), inGroup("c", "c1"), inGroup("a", "a2"), inGroup("b", "b2"), inGroup("c", "c2"))
	heads := e.wantBodies(q, "a1", "b1", "c1")
	debounced := queue.Outgoing{Key: "r", Replace: true, Delay: time.Hour}
	last := e.send(q, withKey("d"), debounced)[1]

	// The transaction finds the last row of the table locked, and skips it.
	rival := e.begin()
	storetest.Must(rival.Exec(fmt.Sprintf(`UPDATE oneq_workerqueue SET executed = created WHERE id = %d`, last)))(t)
	tx := e.begin()
	inTx := q.With(queue.SQLTx(tx))
	e.send(inTx, debounced, withKey("d"), withKey("f"), withKey("z"), inGroup("b", "b3"), inGroup("n", "n1"))
	e.ok(rival.Rollback())
	e.ok(inTx.Delete(e.ctx(), heads[0].Receipt))
	storetest.Must(inTx.Cancel(e.ctx(), heads[2].ID))(t)

	e.send(q, withKey("a"), withKey("e"), withKey("zz"))
	e.send(q, inGroup("a", "a3"), inGroup("c", "c3"), inGroup("n", "n2"), inGroup("z", "z1"))
	e.ok(q.Delete(e.ctx(), heads[1].Receipt))
	e.ok(q.Delete(e.ctx(), receipts(e.wantBodies(q, "d", "a", "e", "zz", "n2", "z1", "b2"))...))
	second := e.begin()
	e.send(q.With(queue.SQLTx(second)), withKey("g"), inGroup("c", "c4"))
	e.ok(second.Rollback())
	e.ok(q.Configure(e.ctx(), func(s *queue.Settings) { s.ArchiveFor = time.Hour }))
	e.ok(tx.Commit())
	e.read(q, 10, len([]string{"f", "z", "a2", "b3", "n1"}))
}

func TestADuplicateInAnOldSnapshotLeavesTheHolderToItsReaders(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	q := e.queue("jobs")
	e.send(q, withKey("gone"))
	tx := e.begin()
	e.ok(tx.QueryRow(`SELECT COUNT(*) FROM oneq_workerqueue`).Scan(new(int)))
	e.ok(q.Delete(e.ctx(), e.wantBodies(q, "gone")[0].Receipt))
	holder := e.send(q, withKey("late"))[0]
	sent := storetest.Must(q.With(queue.SQLTx(tx)).SendKeyed(e.ctx(), withKey("late"), withKey("gone")))(t)
	if sent[0] != (queue.Sent{ID: holder, Duplicate: true}) || sent[1].Duplicate {
		t.Errorf("sent %+v, want a duplicate of %d and a new message", sent, holder)
	}
	e.send(q, body("plain"))
	e.ok(q.Delete(e.ctx(), receipts(e.wantBodies(q, "late", "plain"))...))
	e.ok(tx.Commit())
	e.wantBodies(q, "gone")
}

func TestAFeaturesFirstUseMayBeInATransactionThatHasRead(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	tx := e.begin()
	e.ok(tx.QueryRow(`SELECT COUNT(*) FROM oneq_queues`).Scan(new(int)))
	q := e.queue("jobs")
	e.send(q.With(queue.SQLTx(tx)), queue.Outgoing{Body: []byte("head"), Key: "k", Group: "g"}, inGroup("g", "follower"))
	e.ok(tx.Commit())
	e.wantBodies(q, "head")
}

// A sender that finds no row for a key writes it last, so racing senders meet only there.
func TestSendersThatRaceForNewKeysStoreEachOnce(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	q := e.queue("jobs")
	const rounds = 40
	var (
		g    errgroup.Group
		got  [3][]int64
		ctx  = e.ctx()
		pool = e.onPool(e.db)
	)
	for n, c := range []*queue.Client{e.c, e.open(""), pool} {
		g.Go(func() error {
			for i := range rounds {
				ids, err := c.Queue("jobs").SendBatch(ctx, []queue.Outgoing{withKey(fmt.Sprint("b", i)), withKey(fmt.Sprint("a", i))})
				if got[n] = append(got[n], ids...); err != nil {
					return err
				}
			}
			return nil
		})
	}
	e.ok(g.Wait())
	if m := e.metrics(q); m.Total != 2*rounds || !slices.Equal(got[0], got[1]) || !slices.Equal(got[0], got[2]) {
		t.Errorf("%d messages were stored, want %d, and the senders got the IDs %v", m.Total, 2*rounds, got)
	}
}

// A client's second keyed send takes the queue's ID from the first, and its keys for new.
func TestNewKeysAreNotTakenUnderAFormerQueuesID(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	q, other := e.queue("jobs"), e.open("")
	e.send(q, withKey("first"))
	e.ok(other.Drop(e.ctx(), "jobs"))
	again := storetest.Must(other.Create(e.ctx(), "jobs"))(t)
	out := []queue.Outgoing{withKey("z"), body("no key"), withKey("a")}
	first, second := e.send(q, out...), e.send(again, out...)
	if first[0] != second[0] || first[1] == second[1] || first[2] != second[2] {
		t.Errorf("the same messages got the IDs %v and %v", first, second)
	}
}

func TestANewKeyThatAnOpenTransactionHasTakenIsLocked(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	q := e.queue("jobs")
	d := storetest.Must(driver.Open(e.ctx(), e.url))(t)
	defer d.Close()
	send := func(key string) (driver.SendResult, error) {
		return d.Send(e.ctx(), driver.SendRequest{Queue: "jobs", Messages: []driver.Outgoing{{Key: &driver.Key{Name: key}}}, NoWait: true})
	}
	storetest.Must(send("first"))(t)
	tx := e.begin()
	holder := e.send(q.With(queue.SQLTx(tx)), withKey("a"))
	_, err := send("a")
	if _, locked := errors.AsType[*driver.LockedError](err); !locked {
		t.Fatalf("got %v, want a LockedError", err)
	}
	e.ok(tx.Commit())
	if res := storetest.Must(send("a"))(t); !slices.Equal(res.IDs, holder) || e.metrics(q).Total != 2 {
		t.Errorf("got %+v, want a duplicate of %v", res, holder)
	}
}

func TestLongKeysAndGroupsFitASmallPacket(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "maxAllowedPacket=1048576")
	q := e.queue("jobs")
	out := make([]queue.Outgoing, 1200)
	for i := range out {
		name := fmt.Sprintf("%0256d", i)
		out[i] = queue.Outgoing{Key: name, Group: name}
	}
	out[0].Body = []byte(strings.Repeat("x", 900_000))
	e.send(q, out...)
	e.ok(q.Delete(e.ctx(), receipts(e.read(q, len(out), len(out)))...))
	e.wantNoRows(`SELECT COUNT(*) FROM oneq_group_members`)
}

func TestSettlingAHeadVisitsFewRowsOfALongGroup(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	e.send(e.queue("jobs"), slices.Repeat([]queue.Outgoing{inGroup("g", "")}, 3000)...)
	db := testserver.DB(t, e.url)
	db.SetMaxOpenConns(1)
	d := storetest.Must(mysql.New(e.ctx(), db, mysql.Options{}))(t)
	defer d.Close()
	next := func() {
		read := storetest.Must(d.Read(e.ctx(), driver.ReadRequest{Queue: "jobs", Max: 10, Visibility: time.Hour}))(t).Messages
		if len(read) != 1 {
			t.Fatalf("read %d messages, want the head", len(read))
		}
		storetest.Must(d.Delete(e.ctx(), driver.SettleRequest{Queue: "jobs", Leases: []driver.Lease{read[0].Lease}}))(t)
	}
	// The first calls also read the catalog.
	next()
	before := visited(db)
	next()
	if n := visited(db) - before; n > 100 {
		t.Errorf("a Read and a Delete visited %d entries", n)
	}
}

func TestAFriendicaCommandHasSettingsButNoKeysOrGroups(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "friendica=true")
	q, other := e.queue(`Contact\Remove`), e.open("friendica=true")
	for _, m := range []queue.Outgoing{{Body: []byte("[]"), Key: "k"}, {Body: []byte("[]"), Group: "g"}} {
		_, err := q.Send(e.ctx(), m)
		e.refused(err, errors.ErrUnsupported, "Friendica command")
	}
	e.send(q, body("[1]"))
	e.ok(q.Pause(e.ctx()))
	e.wantBodies(other.Queue(q.Name()))
	if storetest.Must(e.queue("Notifier").Settings(e.ctx()))(t).Paused {
		t.Error("another command is paused too")
	}
	_, err := e.c.Queue("missing").Settings(e.ctx())
	e.refused(err, queue.ErrNoQueue, "missing")

	e.ok(q.Configure(e.ctx(), func(s *queue.Settings) { *s = queue.Settings{Rate: queue.Rate{Count: 1, Per: time.Hour}} }))
	e.send(q, body("[2]"))
	e.wantBodies(q, "[1]")

	ticks := e.queue("Cron")
	e.ok(ticks.Schedule(e.ctx(), queue.Schedule{Name: "tick", Cron: "@every 1s", Message: body("[3]")}))
	msgs, err := ticks.Read(e.ctx(), queue.ReadOptions{Max: 1, Wait: testTimeout / 2})
	if e.ok(err); len(msgs) != 1 || string(msgs[0].Body) != "[3]" {
		t.Errorf("read %v, want the schedule's job", msgs)
	}
}

func TestSessionSettingsMakeNoDifferenceToTheSideTables(t *testing.T) {
	t.Parallel()
	for _, options := range []string{
		"sql_mode='ANSI,NO_BACKSLASH_ESCAPES,ONLY_FULL_GROUP_BY,TRADITIONAL'&sql_safe_updates=1&auto_increment_increment=7",
		"sql_mode=''&character_set_connection=utf16&time_zone='-09:00'&clientFoundRows=true&parseTime=true",
		"charset=binary",
	} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t, "")
			var log storetest.Log
			d, err := mysql.New(e.ctx(), testserver.DB(t, withOptions(e.url, options)), mysql.Options{Friendica: true, Logger: log.Logger()})
			e.ok(err)
			e.c = queue.New(d)
			defer e.c.Close()
			e.useEveryFeature(e.queue("jobs"))
			e.ok(e.queue("Notifier").Pause(e.ctx()))
			storetest.Must(e.queue("jobs").Purge(e.ctx()))(t)
			e.ok(e.c.Drop(e.ctx(), "jobs"))
			e.wantNoRows(`SELECT COUNT(*) FROM oneq_records WHERE queue_name = 'jobs'`)
			if log.Has("WARN") {
				t.Errorf("the log has %q", &log)
			}
		})
	}
}

// The rows of a group's new members go in the round trip of the COMMIT.
func TestAMissingPrivilegeForTheLastWriteNeedsAMigration(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "friendica=true")
	url, account := e.newAccount()
	storetest.Must(e.c.Migrate(e.ctx(), queue.MigrateOptions{Grant: account}))(t)
	exec(t, e.db, `REVOKE INSERT ON oneq_group_members FROM `+account)
	q := storetest.Must(e.c.Subscribe(e.ctx(), queue.Subscription{Topic: "news", Queue: "jobs"}))(t)
	e.send(e.queue("plain"), body("plain"))
	d, grouped := e.driverAt(url), []driver.Outgoing{{Group: "g"}}
	read := storetest.Must(d.Read(e.ctx(), driver.ReadRequest{Queue: "plain", Max: 1, Visibility: time.Hour}))(t).Messages
	_, sent := d.Send(e.ctx(), driver.SendRequest{Queue: "jobs", Messages: grouped})
	_, published := d.Publish(e.ctx(), driver.PublishRequest{Topic: "news", Messages: grouped, Select: func(string) []int { return []int{0} }})
	_, moved := d.Move(e.ctx(), driver.MoveRequest{Queue: "plain", Leases: []driver.Lease{read[0].Lease}, To: "jobs", Messages: grouped})
	for call, err := range map[string]error{"Send": sent, "Publish": published, "Move": moved} {
		if !errors.Is(err, driver.ErrNeedsMigration) || errors.Is(err, driver.ErrNotStored) {
			t.Errorf("%s gave %v, want ErrNeedsMigration alone", call, err)
		}
	}
	e.wantBodies(q)
}
