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

// Hide sets pid, which is all that Friendica's claim checks, and executed, so
// that its stale check clears that pid. From then next_try alone hides the job,
// and Friendica takes over if this process is gone.
func (*Table) Hide(leases []driver.Lease, at, until time.Time) []string {
	if !until.After(at) {
		return writeState(leases, "0", statement.EmptyDate, mysqltext.Time(at.Truncate(time.Second)), mysqltext.Time(at))
	}
	return writeState(leases, reservedPID, mysqltext.Time(at.Truncate(time.Second)), mysqltext.Time(RoundUp(until)), mysqltext.Time(until))
}

func (*Table) Unread(leases []driver.Lease) []string {
	former := slices.Clone(leases)
	for i := range former {
		former[i].ReadCount = max(former[i].ReadCount-1, 0)
	}
	return writeState(former, "0", statement.EmptyDate, statement.EmptyDate, statement.EmptyDate)
}

// writeState writes the state of jobs, and their leases beside them.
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

// Finish leaves the row for Friendica to remove, an hour after executed.
func (*Table) Finish(ids []int64) []string {
	return statement.ByIDs(`
		UPDATE workerqueue FORCE INDEX (PRIMARY)
		SET done = 1, executed = IF(executed > `+statement.EmptyDate+`, executed, UTC_TIMESTAMP())
		WHERE done = 0 AND id IN`, ids)
}

// RoundUp returns a time that Friendica's whole seconds can hold, and that is not early.
func RoundUp(t time.Time) time.Time {
	return t.Add(time.Second - 1).Truncate(time.Second)
}
