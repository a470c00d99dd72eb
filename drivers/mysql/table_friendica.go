package mysql

import (
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/friendica"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// friendicaTable adapts Friendica's workerqueue to the table interface. Package friendica has
// most of its SQL.
type friendicaTable struct {
	friendica.Table
	token uint64
}

func (*friendicaTable) View(command string) view {
	const byID = "workerqueue w FORCE INDEX (PRIMARY)"
	return view{
		table: "workerqueue w", byID: byID + friendica.JoinSideTable, byIDUnjoined: byID, nonIndexCondition: "(w.pid + w.priority >= 0 OR w.executed > w.created)",
		where: "w.done = 0 AND " + friendica.IsCommand(command), settleable: friendica.NotRunning,
		// A run by Friendica counts while it lasts, so that an earlier note does not make the job
		// look as if it were waiting for a retry.
		readCount: `IFNULL(s.read_count, 0) + (NOT (` + friendica.NotRunning + `))`,
		// When Friendica defers a job, this token changes, which makes earlier receipts stale.
		token:   `IF(s.next_try = w.next_try, s.token, CRC32(CONCAT(w.created, w.next_try)))`,
		created: friendica.CreatedAt, visible: friendica.VisibleAt, archived: "NULL",
		headers: "s.headers", body: "IFNULL(CONVERT(w.parameter USING binary), x'')",
	}
}

// Exists always succeeds, because Friendica keeps no list of commands.
func (*friendicaTable) Exists(context.Context, sqldb.Querier, string) error { return nil }

// Claim does not increment retrial, because that would use up the job's retries in Friendica.
func (t *friendicaTable) Claim(_ sqldb.Querier, rows []row, at, until time.Time) []string {
	leases := make([]driver.Lease, len(rows))
	for i := range rows {
		rows[i].ReadCount++
		rows[i].Token = t.token
		leases[i] = rows[i].Lease
	}
	return t.Hide(leases, at, until)
}

func (t *friendicaTable) Pages(command string, last int64) pager {
	return pagesByID(fmt.Sprintf(`FROM workerqueue w WHERE %s AND w.id <= %d`, t.View(command).where, last), friendica.NotRunning, 0)
}

func (t *friendicaTable) Purge(_ string, ids []int64) []string { return t.Finish(ids) }
