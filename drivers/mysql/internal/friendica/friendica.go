// Package friendica holds the SQL and the checks with which the mysql driver works
// on the workerqueue table of a live Friendica, beside Friendica's own workers.
// Each command, such as Notifier, is a queue, and each job is a message.
//
// Every statement calls workerqueue w, and the side table oneq_friendica s. The
// side table holds what workerqueue has no column for, such as headers and leases.
package friendica

import (
	"fmt"
	"sync"

	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
)

// reservedPID is the pid of every job that this driver has claimed. Friendica sends signals to
// a job's pid, so the value must never belong to a process. It is above Linux's limit of 2^22,
// and below 2^31, because kill treats larger values as process groups.
const reservedPID = "2000000000"

// Table finds and changes jobs in workerqueue and its side table. The zero value is ready to
// use.
type Table struct {
	// scanTimes maps each command to the duration of its last index scan.
	scanTimes sync.Map
}

// SQL fragments for a job's row.
const (
	// JoinSideTable goes after workerqueue in a FROM clause.
	JoinSideTable = ` LEFT JOIN oneq_friendica s FORCE INDEX (PRIMARY) ON s.id = w.id`
	// NotRunning is a condition that is false while one of Friendica's workers runs the job.
	NotRunning = `w.pid IN (0, ` + reservedPID + `)`
	// CreatedAt is the job's creation time. An empty or zero date counts as the present time.
	CreatedAt = `IF(w.created > ` + statement.EmptyDate + `, w.created, ` + mysqltext.Now + `)`
	// VisibleAt is the time at which the job becomes visible. A job that Friendica is running
	// has no deadline, so its time is always one minute from now.
	VisibleAt = `CASE
		WHEN NOT (` + NotRunning + `) THEN ` + mysqltext.Now + ` + INTERVAL 1 MINUTE
		WHEN w.next_try <= ` + statement.EmptyDate + ` THEN LEAST(` + CreatedAt + `, ` + mysqltext.Now + `)
		WHEN s.next_try = w.next_try THEN s.visible_at
		ELSE w.next_try END`
)

// IsCommand returns a condition that selects a command's jobs. It compares by the column's
// collation, so that the server can use an index, and also by bytes, because the collation
// ignores case, accents and trailing spaces.
func IsCommand(command string) string {
	return fmt.Sprintf(`w.command = _utf8mb4 %s AND CONVERT(w.command USING binary) = %[1]s`, mysqltext.Bytes(command))
}
