package mysql_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// onEachFastPath runs a test for each form of the fast path's statements. The driver has a
// single connection, which is that of e.db.
func onEachFastPath(t *testing.T, test func(e, other *env, d driver.Driver, noWait bool)) {
	t.Parallel()
	for _, pipelined := range []bool{false, true} {
		for _, noWait := range []bool{false, true} {
			t.Run(fmt.Sprintf("multiStatements=%t,NoWait=%t", pipelined, noWait), func(t *testing.T) {
				other := newEnv(t, "")
				e := *other
				e.db = testserver.DB(t, withOptions(e.url, fmt.Sprint("multiStatements=", pipelined)))
				e.db.SetMaxOpenConns(1)
				d, err := mysql.New(e.ctx(), e.db, mysql.Options{})
				e.ok(err)
				t.Cleanup(func() { e.ok(d.Close()) })
				test(&e, other, d, noWait)
			})
		}
	}
}

func (e *env) leases(d driver.Driver, n int) (leases []driver.Lease) {
	e.Helper()
	read, err := d.Read(e.ctx(), driver.ReadRequest{Queue: "jobs", Max: n, Visibility: time.Hour})
	e.ok(err)
	for _, m := range read.Messages {
		leases = append(leases, m.Lease)
	}
	if len(leases) != n {
		e.Fatalf("read %d messages, want %d", len(leases), n)
	}
	return leases
}

// Two senders give the leases two tokens, and 700 leases take two statements.
func TestValidLeasesAreSettledAtTheFirstTry(t *testing.T) {
	onEachFastPath(t, func(e, _ *env, d driver.Driver, noWait bool) {
		q := e.queue("jobs")
		e.send(q, numbered(300)...)
		e.send(e.open("").Queue("jobs"), numbered(403)...)
		leases := e.leases(d, 703)
		kept := []driver.Lease{leases[0], leases[350], leases[702]}
		leases = slices.DeleteFunc(leases, func(l driver.Lease) bool { return slices.Contains(kept, l) })
		rollbacks := func() (n int) {
			e.ok(e.db.QueryRow(`SHOW SESSION STATUS LIKE 'Com_rollback'`).Scan(new(string), &n))
			return n
		}
		before := rollbacks()
		shown, err := d.SetVisibility(e.ctx(), driver.SetVisibilityRequest{Queue: "jobs", Leases: leases, NoWait: noWait})
		e.ok(err)
		if m := e.metrics(q); m.InFlight != 3 {
			e.Errorf("the metrics are %+v, want three in flight", m)
		}
		deleted, err := d.Delete(e.ctx(), driver.SettleRequest{Queue: "jobs", Leases: leases, NoWait: noWait})
		e.ok(err)
		if n := rollbacks() - before; n != 0 || slices.Contains(shown.Held, false) || slices.Contains(deleted.Held, false) {
			e.Errorf("%d transactions were rolled back, and the leases held as %v and %v", n, shown.Held, deleted.Held)
		}
		if m := e.metrics(q); m.Length != 3 || m.InFlight != 3 || m.Total != 703 {
			e.Errorf("the metrics are %+v, want three of 703 left, and in flight", m)
		}
	})
}

// A scan of consecutive IDs whose last row is gone reaches the next row, which is locked here.
func TestStaleLeasesAmongConsecutiveIDsSpareTheirRowsAndWaitForNoOther(t *testing.T) {
	onEachFastPath(t, func(e, other *env, d driver.Driver, noWait bool) {
		q := e.queue("jobs")
		for _, lastIsGone := range []bool{false, true} {
			ids := e.send(q, numbered(20)...)
			tx := other.begin()
			e.send(e.queue("other").With(queue.SQLTx(tx)), body("uncommitted"))
			leases, want := e.leases(d, 20), slices.Repeat([]bool{true}, 20)
			left := 0
			if lastIsGone {
				exec(e, e.db, fmt.Sprint(`DELETE FROM oneq_workerqueue WHERE id = `, ids[19]))
				want[19] = false
			} else {
				leases[7].ReadCount++
				want[7], left = false, 1
			}
			deleted, err := d.Delete(e.ctx(), driver.SettleRequest{Queue: "jobs", Leases: leases, NoWait: noWait})
			e.ok(err)
			e.ok(tx.Rollback())
			n := value[int](e, e.db, fmt.Sprintf(`SELECT COUNT(*) FROM oneq_workerqueue WHERE done = 0 AND id BETWEEN %d AND %d`, ids[0], ids[19]))
			if !slices.Equal(deleted.Held, want) || n != left {
				e.Errorf("the leases held as %v and %d messages are left, want %v and %d", deleted.Held, n, want, left)
			}
		}
	})
}

// The optimizer is most likely to scan the whole table if a statement wants nearly all of it.
func TestSettlingMostOfATableWaitsForNoRowBesideItsOwn(t *testing.T) {
	onEachFastPath(t, func(e, other *env, d driver.Driver, noWait bool) {
		q := e.queue("jobs")
		e.send(q, numbered(1)...)
		first := e.read(q, 1, 1)
		e.ok(q.With(queue.SQLTx(other.begin())).SetVisibility(e.ctx(), time.Hour, first[0].Receipt))
		for _, n := range []int{2, 4, 5, 40, 400} {
			e.send(q, numbered(n)...)
			leases := e.leases(d, n)
			_, err := d.SetVisibility(e.ctx(), driver.SetVisibilityRequest{Queue: "jobs", Leases: leases, Visibility: time.Hour, NoWait: noWait})
			e.ok(err)
			_, err = d.Delete(e.ctx(), driver.SettleRequest{Queue: "jobs", Leases: leases, NoWait: noWait})
			e.ok(err)
			if m := e.metrics(q); m.Length != 1 {
				e.Fatalf("%d messages are left after a Delete of %d, want one", m.Length, n)
			}
		}
	})
}
