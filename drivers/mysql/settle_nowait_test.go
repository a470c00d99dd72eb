package mysql_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

func TestNoWaitNamesTheLockedMessagesAndChangesNothing(t *testing.T) {
	t.Parallel()
	onBothTables(t, func(e *env, q *queue.Queue) {
		d, name, tx := e.driverAt(e.url), q.Name(), e.begin()
		e.queue("dead")
		ids := e.send(q, numbered(3)...)
		read, err := d.Read(e.ctx(), driver.ReadRequest{Queue: name, Max: 3, Visibility: time.Hour})
		e.ok(err)
		leases := []driver.Lease{read.Messages[0].Lease, read.Messages[1].Lease, read.Messages[2].Lease}
		_, err = d.Delete(e.ctx(), driver.SettleRequest{Queue: name, Leases: leases[1:2], Tx: driver.SQLTx{Tx: tx}})
		e.ok(err)
		move := func(leases []driver.Lease) (driver.SettleResult, error) {
			return d.Move(e.ctx(), driver.MoveRequest{Queue: name, Leases: leases, To: "dead", Messages: make([]driver.Outgoing, len(leases)), NoWait: true})
		}
		locked := func(want ...int64) func(driver.SettleResult, error) {
			return func(_ driver.SettleResult, err error) {
				e.Helper()
				if l, ok := errors.AsType[*driver.LockedError](err); !ok || !slices.Equal(l.IDs, want) {
					e.Errorf("got %v, want a LockedError for %v", err, want)
				}
			}
		}
		for _, some := range [][]driver.Lease{leases, leases[1:2]} {
			req := driver.SettleRequest{Queue: name, Leases: some, NoWait: true}
			locked(ids[1])(d.Delete(e.ctx(), req))
			locked(ids[1])(d.Archive(e.ctx(), req))
			locked(ids[1])(d.Unread(e.ctx(), req))
			locked(ids[1])(d.SetVisibility(e.ctx(), driver.SetVisibilityRequest{Queue: name, Leases: some, NoWait: true}))
			locked(ids[1])(move(some))
		}
		if m := e.metrics(q); m.InFlight != 3 {
			e.Fatalf("the metrics are %+v, want three in flight", m)
		}

		_, err = tx.Exec(`SELECT 1 FROM oneq_queues WHERE name = 'dead' FOR UPDATE`)
		e.ok(err)
		locked()(move(leases[:1]))
		e.ok(tx.Commit())
		moved, err := move(leases)
		e.ok(err)
		dead := e.read(e.queue("dead"), 3, 2)
		if want := []int64{dead[0].ID, 0, dead[1].ID}; !slices.Equal(moved.IDs, want) {
			e.Errorf("Move gave the IDs %v, want %v", moved.IDs, want)
		}
	})
}
