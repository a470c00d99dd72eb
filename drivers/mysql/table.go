package mysql

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// table is what differs between oneq_workerqueue and Friendica's workerqueue.
// The methods that return statements are given rows that are locked already.
type table interface {
	// view returns the unfinished messages of a queue.
	view(queue string) view
	// exists returns an ErrNoQueue if the queue is missing.
	exists(ctx context.Context, q sqldb.Querier, queue string) error
	// probe cheaply reports whether a queue may have a visible message.
	probe(ctx context.Context, q sqldb.Querier, queue string) (bool, error)
	// due returns those of the queues that have a visible message or are missing.
	due(ctx context.Context, q sqldb.Querier, queues []string) ([]string, error)
	// pages lists the messages for a Purge, up to the ID last.
	pages(queue string, last int64) pager
	// candidates returns up to n visible messages in reading order, and locks none.
	candidates(ctx context.Context, q sqldb.Querier, queue string, n int) ([]int64, error)
	// lockable returns those of ids that can be locked through the view, in the
	// caller's transaction, without locking a gap. skip is empty or SKIP LOCKED.
	lockable(ctx context.Context, q sqldb.Querier, ids []int64, skip string) ([]int64, error)

	// claim hides rows until a time, and gives them their new leases. Its
	// statements suit q, which may be the caller's transaction.
	claim(q sqldb.Querier, rows []row, at, until time.Time) []string
	hide(leases []driver.Lease, at, until time.Time) []string
	unread(leases []driver.Lease) []string
	finish(ids []int64) []string
	purge(queue string, ids []int64) []string

	// metrics returns a query for one row of the columns that Metrics scans.
	metrics(queue string) string
}

// ownTable is oneq_workerqueue.
type ownTable struct {
	token uint64
	pid   int
	// fence is the ID of a fence that this driver has committed, or zero.
	fence atomic.Int64
	// counts numbers the additions to oneq_removed.
	counts atomic.Uint64
}

const ownReadCount = "w.retrial + (w.pid <> 0)"

func (*ownTable) view(queue string) view {
	const byID = "oneq_workerqueue w FORCE INDEX (PRIMARY)"
	return view{
		table: "oneq_workerqueue w", byID: byID, alone: byID, offIndex: "w.retrial >= 0",
		where: "w.done = 0 AND w.command = " + mysqltext.Bytes(queue), settleable: "TRUE",
		readCount: ownReadCount, token: "w.token", created: "w.created", visible: "w.next_try", archived: "NULL",
		headers: "w.headers", body: "w.parameter",
	}
}
