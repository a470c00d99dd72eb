package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// marker is the pid of every job that this driver holds. Friendica sends
// signals to a job's pid, so it must be no process's: above Linux's limit of
// 2^22, and below 2^31, from where kill takes it for a process group.
const marker = "2000000000"

// friendicaTable is Friendica's workerqueue, w, with oneq_friendica, s, beside it.
type friendicaTable struct {
	token uint64
	// walks holds, for each command, the time that its last walk took.
	walks sync.Map
}

const (
	withSide = ` LEFT JOIN oneq_friendica s FORCE INDEX (PRIMARY) ON s.id = w.id`
	// unowned is false while one of Friendica's workers runs the job.
	unowned = `w.pid IN (0, ` + marker + `)`
	// A job with an empty or a zero date counts as new.
	jobCreated = `IF(w.created > ` + never + `, w.created, ` + mysqltext.Now + `)`
	// A job that Friendica runs has no deadline, and is always hidden a minute more.
	jobVisible = `CASE
		WHEN NOT (` + unowned + `) THEN ` + mysqltext.Now + ` + INTERVAL 1 MINUTE
		WHEN w.next_try <= ` + never + ` THEN LEAST(` + jobCreated + `, ` + mysqltext.Now + `)
		WHEN s.next_try = w.next_try THEN s.visible_at
		ELSE w.next_try END`
)

// isCommand compares twice: by the column's collation, to use an index, and by
// bytes, because the collation ignores case, accents and trailing spaces.
func isCommand(command string) string {
	return fmt.Sprintf(`w.command = _utf8mb4 %s AND CONVERT(w.command USING binary) = %[1]s`, mysqltext.Bytes(command))
}

func (*friendicaTable) view(command string) view {
	const byID = "workerqueue w FORCE INDEX (PRIMARY)"
	return view{
		table: "workerqueue w", byID: byID + withSide, alone: byID, offIndex: "(w.pid + w.priority >= 0 OR w.executed > w.created)",
		where: "w.done = 0 AND " + isCommand(command), settleable: unowned,
		readCount: `GREATEST(IFNULL(s.read_count, 0), NOT (` + unowned + `))`,
		// Once Friendica defers a job its token changes, and receipts go stale.
		token:   `IF(s.next_try = w.next_try, s.token, CRC32(CONCAT(w.created, w.next_try)))`,
		created: jobCreated, visible: jobVisible, archived: "NULL",
		headers: "s.headers", body: "IFNULL(CONVERT(w.parameter USING binary), x'')",
	}
}

// exists finds every command, since Friendica keeps no list of them.
func (*friendicaTable) exists(context.Context, sqldb.Querier, string) error { return nil }

// lockable gives each job a side row, since locking a missing one locks its gap.
func (*friendicaTable) lockable(ctx context.Context, q sqldb.Querier, ids []int64, skip string) (locked []int64, err error) {
	for run := range slices.Chunk(ids, maxIDs) {
		some, err := selectIDs(ctx, q, `
			SELECT id FROM workerqueue FORCE INDEX (PRIMARY)
			WHERE id IN (`+sqldb.IDList(run)+`) AND done = 0 FOR UPDATE`+skip)
		if err == nil && len(some) > 0 {
			_, err = q.ExecContext(ctx, `
				INSERT INTO oneq_friendica (id) VALUES (`+strings.ReplaceAll(sqldb.IDList(some), ",", "),(")+`)
				ON DUPLICATE KEY UPDATE id = id`)
		}
		if err != nil {
			return nil, err
		}
		locked = append(locked, some...)
	}
	return locked, nil
}

// claim leaves retrial alone, which would use up Friendica's retries.
func (t *friendicaTable) claim(_ sqldb.Querier, rows []row, at, until time.Time) []string {
	leases := make([]driver.Lease, len(rows))
	for i := range rows {
		rows[i].ReadCount++
		rows[i].Token = t.token
		leases[i] = rows[i].Lease
	}
	return t.hide(leases, at, until)
}

// hide sets pid, which is all that Friendica's claim checks, and executed, so
// that its stale check clears that pid. From then next_try alone hides the job,
// and Friendica takes over if this process is gone.
func (*friendicaTable) hide(leases []driver.Lease, at, until time.Time) []string {
	if !until.After(at) {
		return stamp(leases, "0", never, mysqltext.Time(at.Truncate(time.Second)), mysqltext.Time(at))
	}
	return stamp(leases, marker, mysqltext.Time(at.Truncate(time.Second)), mysqltext.Time(roundUp(until)), mysqltext.Time(until))
}

func (*friendicaTable) unread(leases []driver.Lease) []string {
	former := slices.Clone(leases)
	for i := range former {
		former[i].ReadCount = max(former[i].ReadCount-1, 0)
	}
	return stamp(former, "0", never, never, never)
}

// stamp writes the state of jobs, and their leases beside them.
func stamp(leases []driver.Lease, pid, executed, nextTry, visibleAt string) []string {
	statements := byIDs(fmt.Sprintf(`
		UPDATE workerqueue FORCE INDEX (PRIMARY) SET pid = %s, executed = %s, next_try = %s
		WHERE id IN`, pid, executed, nextTry), sqldb.LeaseIDs(leases))
	for run := range slices.Chunk(leases, maxIDs) {
		values := make([]string, len(run))
		for i, lease := range run {
			values[i] = fmt.Sprintf("(%d,%d,%d,%s,%s)", lease.ID, lease.ReadCount, lease.Token, nextTry, visibleAt)
		}
		statements = append(statements, fmt.Sprintf(`
			INSERT INTO oneq_friendica (id, read_count, token, next_try, visible_at) VALUES %s
			ON DUPLICATE KEY UPDATE read_count = VALUES(read_count), token = VALUES(token), next_try = %s, visible_at = %s`,
			strings.Join(values, ","), nextTry, visibleAt))
	}
	return statements
}

// finish leaves the row for Friendica to remove, an hour after executed.
func (*friendicaTable) finish(ids []int64) []string {
	return byIDs(`
		UPDATE workerqueue FORCE INDEX (PRIMARY)
		SET done = 1, executed = IF(executed > `+never+`, executed, UTC_TIMESTAMP())
		WHERE done = 0 AND id IN`, ids)
}

// roundUp returns a time that Friendica's whole seconds can hold, and that is not early.
func roundUp(t time.Time) time.Time {
	return t.Add(time.Second - 1).Truncate(time.Second)
}
