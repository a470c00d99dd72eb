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
	// View returns the unfinished messages of a queue.
	View(queue string) view
	// Exists returns an ErrNoQueue if the queue is missing.
	Exists(ctx context.Context, q sqldb.Querier, queue string) error
	// Probe cheaply reports whether a queue may have a visible message.
	Probe(ctx context.Context, q sqldb.Querier, queue string) (bool, error)
	// Ready returns those of the queues that have a visible message or are missing.
	Ready(ctx context.Context, q sqldb.Querier, queues []string) ([]string, error)
	// Pages lists the messages for a Purge, up to the ID last.
	Pages(queue string, last int64) pager
	// Candidates returns up to n visible messages in reading order, and locks none.
	Candidates(ctx context.Context, q sqldb.Querier, queue string, n int) ([]int64, error)
	// Lockable returns those of ids that can be locked through the view, in the
	// caller's transaction, without locking a gap. skip is empty or SKIP LOCKED.
	Lockable(ctx context.Context, q sqldb.Querier, ids []int64, skip string) ([]int64, error)

	// Claim hides rows until a time, and gives them their new leases. Its
	// statements suit q, which may be the caller's transaction.
	Claim(q sqldb.Querier, rows []row, at, until time.Time) []string
	Hide(leases []driver.Lease, at, until time.Time) []string
	Unread(leases []driver.Lease) []string
	Finish(ids []int64) []string
	Purge(queue string, ids []int64) []string

	// MetricsQuery returns a query for one row of the columns that Metrics scans.
	MetricsQuery(queue string) string
}

// ownTable is oneq_workerqueue.
type ownTable struct {
	token uint64
	pid   int
	// sentinelID is the ID of a fence that this driver has committed, or zero.
	sentinelID atomic.Int64
	// counts numbers the additions to oneq_removed.
	counts atomic.Uint64
}

const ownReadCount = "w.retrial + (w.pid <> 0)"

func (*ownTable) View(queue string) view {
	const byID = "oneq_workerqueue w FORCE INDEX (PRIMARY)"
	return view{
		table: "oneq_workerqueue w", byID: byID, byIDUnjoined: byID, nonIndexCondition: "w.retrial >= 0",
		where: "w.done = 0 AND w.command = " + mysqltext.Bytes(queue), settleable: "TRUE",
		readCount: ownReadCount, token: "w.token", created: "w.created", visible: "w.next_try", archived: "NULL",
		headers: "w.headers", body: "w.parameter",
	}
}
