package mysql

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// table hides the differences between oneq_workerqueue and Friendica's workerqueue. The
// methods that return statements require that the rows are already locked.
type table interface {
	// View returns the unfinished messages of a queue.
	View(queue string) view
	// Exists returns an ErrNoQueue if the queue is missing.
	Exists(ctx context.Context, q sqldb.Querier, queue string) error
	// Probe cheaply reports whether a queue may have a visible message.
	Probe(ctx context.Context, q sqldb.Querier, queue string) (bool, error)
	// Ready returns the queues, among those given, that have a visible message or do not
	// exist.
	Ready(ctx context.Context, q sqldb.Querier, queues []string) ([]string, error)
	// Pages returns a pager over the messages that a Purge removes, which have IDs up to last.
	Pages(queue string, last int64) pager
	// Candidates returns up to n visible messages in reading order, and locks none.
	Candidates(ctx context.Context, q sqldb.Querier, queue string, n int) ([]int64, error)
	// Lockable returns the IDs, among ids, that the caller's transaction can lock through the
	// view without taking a gap lock. skip is empty or SKIP LOCKED.
	Lockable(ctx context.Context, q sqldb.Querier, ids []int64, skip string) ([]int64, error)

	// Claim returns the statements that hide rows until a time, and sets the new leases in
	// rows. q is the transaction that will run the statements, and may be the caller's.
	Claim(q sqldb.Querier, rows []row, at, until time.Time) []string
	// Hide returns the statements that hide messages until a time. at is the server's current time.
	Hide(leases []driver.Lease, at, until time.Time) []string
	// Unread returns the statements that undo a Read. Unless delay is zero, they hide the
	// messages for that long from at, the server's current time.
	Unread(leases []driver.Lease, at time.Time, delay time.Duration) []string
	// WriteNote returns the statements that give messages a note with their current read count.
	// They must follow the statements of Hide or Unread.
	WriteNote(ids []int64, text string) []string
	// Finish returns the statements that mark messages as done.
	Finish(ids []int64) []string
	// Purge returns the statements that remove messages for a Purge.
	Purge(queue string, ids []int64) []string

	// MetricsQuery returns the SELECT behind Metrics. Its one row has the queue's counts and times.
	MetricsQuery(queue string) string
}

// ownTable is the driver's own message table, oneq_workerqueue.
type ownTable struct {
	token uint64
	pid   int
	// sentinelID is the ID of a sentinel row that this driver has committed, or zero. See
	// insertSentinel.
	sentinelID atomic.Int64
	// counts is the number of calls of countRemoved, which selects the next slot.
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
