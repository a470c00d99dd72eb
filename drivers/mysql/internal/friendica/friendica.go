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

// reservedPID is the pid of every job that this driver holds. Friendica sends
// signals to a job's pid, so it must be no process's: above Linux's limit of
// 2^22, and below 2^31, from where kill takes it for a process group.
const reservedPID = "2000000000"

// Table is Friendica's workerqueue, w, with oneq_friendica, s, beside it.
type Table struct {
	// scanTimes holds, for each command, the time that its last walk took.
	scanTimes sync.Map
}

const (
	JoinSideTable = ` LEFT JOIN oneq_friendica s FORCE INDEX (PRIMARY) ON s.id = w.id`
	// NotRunning is false while one of Friendica's workers runs the job.
	NotRunning = `w.pid IN (0, ` + reservedPID + `)`
	// A job with an empty or a zero date counts as new.
	CreatedAt = `IF(w.created > ` + statement.EmptyDate + `, w.created, ` + mysqltext.Now + `)`
	// A job that Friendica runs has no deadline, and is always hidden a minute more.
	VisibleAt = `CASE
		WHEN NOT (` + NotRunning + `) THEN ` + mysqltext.Now + ` + INTERVAL 1 MINUTE
		WHEN w.next_try <= ` + statement.EmptyDate + ` THEN LEAST(` + CreatedAt + `, ` + mysqltext.Now + `)
		WHEN s.next_try = w.next_try THEN s.visible_at
		ELSE w.next_try END`
)

// IsCommand compares twice: by the column's collation, to use an index, and by
// bytes, because the collation ignores case, accents and trailing spaces.
func IsCommand(command string) string {
	return fmt.Sprintf(`w.command = _utf8mb4 %s AND CONVERT(w.command USING binary) = %[1]s`, mysqltext.Bytes(command))
}
