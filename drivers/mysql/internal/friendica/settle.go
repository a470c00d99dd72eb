package friendica

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Hide returns the statements that hide jobs until a time. They set pid, because Friendica's
// claim checks nothing else, and executed, so that Friendica's check for stale workers later
// clears that pid. After that, only next_try hides the job, so Friendica can take it over if
// this process has died.
func (*Table) Hide(leases []driver.Lease, at, until time.Time) []string {
	if !until.After(at) {
		return writeState(leases, "0", statement.EmptyDate, mysqltext.Time(at.Truncate(time.Second)), mysqltext.Time(at))
	}
	return writeState(leases, reservedPID, mysqltext.Time(at.Truncate(time.Second)), mysqltext.Time(RoundUp(until)), mysqltext.Time(until))
}

// Unread returns the statements that decrement the read counts of jobs, and make them visible
// again, at once or after a delay from at.
func (t *Table) Unread(leases []driver.Lease, at time.Time, delay time.Duration) []string {
	former := slices.Clone(leases)
	for i := range former {
		former[i].ReadCount = max(former[i].ReadCount-1, 0)
	}
	if delay > 0 {
		return t.Hide(former, at, at.Add(delay))
	}
	return writeState(former, "0", statement.EmptyDate, statement.EmptyDate, statement.EmptyDate)
}

// WriteNote returns the statements that give jobs a note. Each job must have a row in the side
// table, as it does after Hide or Unread.
func (*Table) WriteNote(ids []int64, text string) []string {
	return statement.ByIDs(`
		UPDATE oneq_friendica FORCE INDEX (PRIMARY) SET headers = `+statement.WithNote("headers", "read_count", text)+`
		WHERE id IN`, ids)
}

// writeState returns the statements that update the jobs in workerqueue and store their leases
// in the side table.
func writeState(leases []driver.Lease, pid, executed, nextTry, visibleAt string) []string {
	statements := statement.ByIDs(fmt.Sprintf(`
		UPDATE workerqueue FORCE INDEX (PRIMARY) SET pid = %s, executed = %s, next_try = %s
		WHERE id IN`, pid, executed, nextTry), sqldb.LeaseIDs(leases))
	for part := range slices.Chunk(leases, statement.MaxIDs) {
		values := make([]string, len(part))
		for i, lease := range part {
			values[i] = fmt.Sprintf("(%d,%d,%d,%s,%s)", lease.ID, lease.ReadCount, lease.Token, nextTry, visibleAt)
		}
		statements = append(statements, fmt.Sprintf(`
			INSERT INTO oneq_friendica (id, read_count, token, next_try, visible_at) VALUES %s
			ON DUPLICATE KEY UPDATE read_count = VALUES(read_count), token = VALUES(token), next_try = %s, visible_at = %s`,
			strings.Join(values, ","), nextTry, visibleAt))
	}
	return statements
}

// Finish returns the statements that mark jobs as done. Friendica deletes such a row an hour
// after the time in its executed column.
func (*Table) Finish(ids []int64) []string {
	return statement.ByIDs(`
		UPDATE workerqueue FORCE INDEX (PRIMARY)
		SET done = 1, executed = IF(executed > `+statement.EmptyDate+`, executed, UTC_TIMESTAMP())
		WHERE done = 0 AND id IN`, ids)
}

// RoundUp rounds t up to a whole second, the precision of Friendica's columns, so that no job
// becomes visible early.
func RoundUp(t time.Time) time.Time {
	return t.Add(time.Second - 1).Truncate(time.Second)
}
