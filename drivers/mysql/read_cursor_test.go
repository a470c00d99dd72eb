package mysql_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql"
)

// overlapped is a driver whose first Read has locked the first message of jobs,
// and stays under way until the test ends.
type overlapped struct {
	*env
	d driver.Driver
}

func overlap(t *testing.T, messages int) (overlapped, []int64) {
	e := newEnv(t, "")
	ids := e.send(e.queue("jobs"), numbered(messages)...)
	gate := e.begin()
	exec(t, e.db, `CREATE TABLE gate (id INT PRIMARY KEY, n INT)`, `INSERT INTO gate VALUES (1, 0)`, fmt.Sprintf(`
		CREATE TRIGGER stall BEFORE UPDATE ON oneq_workerqueue FOR EACH ROW
		BEGIN IF OLD.id = %d THEN UPDATE gate SET n = 2; END IF; END`, ids[0]))
	_, err := gate.Exec(`UPDATE gate SET n = 1`)
	e.ok(err)
	d, err := mysql.Open(e.ctx(), e.url)
	e.ok(err)
	first := make(chan error)
	go func() {
		_, err := d.Read(context.Background(), driver.ReadRequest{Queue: "jobs", Max: 1, Visibility: time.Hour})
		first <- err
	}()
	t.Cleanup(func() {
		e.ok(gate.Rollback())
		e.ok(<-first)
		e.ok(d.Close())
	})
	e.eventually("the first Read is at the gate", func() bool {
		return value[int](t, e.db, `SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'UPDATE gate%'`) > 0
	})
	return overlapped{e, d}, ids
}

func (o overlapped) reads(limit int, want ...int64) (leases []driver.Lease) {
	o.Helper()
	read, err := o.d.Read(o.ctx(), driver.ReadRequest{Queue: "jobs", Max: limit, Visibility: time.Hour})
	o.ok(err)
	var got []int64
	for _, m := range read.Messages {
		got, leases = append(got, m.ID), append(leases, m.Lease)
	}
	if !slices.Equal(got, want) {
		o.Fatalf("read %v, want %v", got, want)
	}
	return leases
}

func (o overlapped) unread(leases []driver.Lease) {
	o.Helper()
	_, err := o.d.Unread(o.ctx(), driver.SettleRequest{Queue: "jobs", Leases: leases})
	o.ok(err)
}

func TestOverlappingReadsKeepTheOrder(t *testing.T) {
	o, ids := overlap(t, 20)
	o.reads(8, ids[1:9]...)
	o.reads(2, ids[9:11]...)
	more := o.send(o.c.Queue("jobs"), queue.Outgoing{Priority: queue.Low}, queue.Outgoing{Priority: queue.High})
	o.reads(2, more[1], ids[11])
	o.reads(9, slices.Concat(ids[12:], more[:1])...)
	o.reads(1)
}

func TestOverlappingReadsFindAMessageBehindThem(t *testing.T) {
	o, ids := overlap(t, 10)
	// Another process undoes these, so the driver cannot know.
	release := fmt.Sprint(`UPDATE oneq_workerqueue SET next_try = created WHERE id = `, ids[1])
	o.reads(3, ids[1:4]...)
	exec(t, o.db, release)
	time.Sleep(time.Second)
	o.reads(1, ids[1])

	// With nothing ahead, they find it at once.
	o.reads(6, ids[4:]...)
	exec(t, o.db, release)
	o.reads(1, ids[1])
}

func TestUndoneReadComesFirstAmongOverlappingReads(t *testing.T) {
	o, ids := overlap(t, 10)
	undone := o.reads(2, ids[1:3]...)
	o.reads(2, ids[3:5]...)
	o.unread(undone)
	o.reads(3, ids[1], ids[2], ids[5])
}

func TestReadThatLostADeadlockKeepsTheOrder(t *testing.T) {
	e := newEnv(t, "pool_size=1")
	q := e.queue("jobs")
	ids := e.send(q, numbered(4)...)
	exec(t, e.db, `
		CREATE TRIGGER lose BEFORE UPDATE ON oneq_workerqueue FOR EACH ROW
		BEGIN IF @lost IS NULL THEN SET @lost = 1; SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213; END IF; END`)
	if got := e.read(q, 2, 2); got[0].ID != ids[0] || got[1].ID != ids[1] {
		t.Errorf("read %d and %d, want %v", got[0].ID, got[1].ID, ids[:2])
	}
}
