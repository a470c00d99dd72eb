package friendica

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// None of Friendica's indexes covers both the command and the reading order. So a Read has two
// query plans. It can sort all jobs of its command, which is fast if the command has few jobs.
// Or it can scan the jobs of all commands in reading order until it has enough, which is fast
// if the command has many.

const (
	// fewJobs is the backlog below which a Read always uses the sorting plan.
	fewJobs = 500
	// sortCost estimates the time that each job adds to a sort.
	sortCost = 5 * time.Microsecond
)

// visibleSecond is the time at which a job became visible, in whole seconds, which is the
// precision of Friendica's own rows. Jobs of the same second are ordered by ID.
var visibleSecond = mysqltext.Micros(VisibleAt) + ` DIV 1000000`

// countJobs counts a command's unfinished jobs, up to limit. It reads only the index, so it
// also counts commands that differ only in case.
func countJobs(ctx context.Context, q sqldb.Querier, command string, limit int) (n int, err error) {
	err = q.QueryRowContext(ctx, fmt.Sprintf(`
		SELECT COUNT(*) FROM (
			SELECT 1 FROM workerqueue FORCE INDEX (done_command_parameter)
			WHERE done = 0 AND command = _utf8mb4 %s LIMIT %d
		) jobs`, mysqltext.Bytes(command), limit)).Scan(&n)
	return n, err
}

// Probe reports whether the command has a visible job.
func (t *Table) Probe(ctx context.Context, q sqldb.Querier, command string) (bool, error) {
	ids, err := t.Candidates(ctx, q, command, 1)
	return len(ids) > 0, err
}

// Candidates returns the IDs of up to n visible jobs in reading order, and locks none. It uses
// the sorting plan if that is likely to be faster than the command's last index scan was. The
// server's optimizer cannot make this choice, because the cost of a scan depends on how many
// jobs of other commands come first.
func (t *Table) Candidates(ctx context.Context, q sqldb.Querier, command string, n int) ([]int64, error) {
	stored, _ := t.scanTimes.Load(command)
	scan, _ := stored.(time.Duration)
	limit := max(fewJobs, int(scan/sortCost))
	jobs, err := countJobs(ctx, q, command, limit)
	if err != nil || jobs == 0 {
		return nil, err
	}
	if jobs < limit {
		// Lower the recorded scan time a little, so that the scan is tried again eventually.
		// The jobs that made it slow may be gone by then.
		t.scanTimes.Store(command, scan-time.Duration(jobs)*sortCost/20)
		return statement.SelectIDs(ctx, q, sortJobs(command, n))
	}
	start := time.Now()
	defer func() { t.scanTimes.Store(command, time.Since(start)) }()
	return statement.SelectIDs(ctx, q, scanJobs(command, n))
}

func sortJobs(command string, n int) string {
	return fmt.Sprintf(`
		SELECT w.id FROM workerqueue w FORCE INDEX (done_command_parameter) %s
		WHERE w.done = 0 AND %s AND %s <= %s
		ORDER BY w.priority, %s, w.id LIMIT %d`, JoinSideTable, IsCommand(command), VisibleAt, mysqltext.Now, visibleSecond, n)
}

// anyPriority is always true. Written this way, it gives each of the five standard priorities
// its own index range, which ends where that priority's hidden jobs begin.
const anyPriority = `(w.priority IN (10, 20, 30, 40, 50) OR w.priority <= 9 OR w.priority >= 51
	OR w.priority BETWEEN 11 AND 19 OR w.priority BETWEEN 21 AND 29
	OR w.priority BETWEEN 31 AND 39 OR w.priority BETWEEN 41 AND 49)`

// scanJobs returns a query that scans the index twice: for jobs that were never deferred,
// which have an empty next_try, and for deferred jobs that are now due. With a single scan, a
// steady flow of new jobs would starve the deferred jobs.
func scanJobs(command string, n int) string {
	scan := func(nextTry string) string {
		return fmt.Sprintf(`
			SELECT w.id, w.priority, %[1]s AS turn
			FROM workerqueue w FORCE INDEX (done_priority_next_try) %[2]s
			WHERE w.done = 0 AND `+anyPriority+` AND %[3]s
				AND %[4]s AND %[5]s <= %[6]s
			ORDER BY w.priority, w.next_try, w.id LIMIT %[7]d`, visibleSecond, JoinSideTable, nextTry, IsCommand(command), VisibleAt, mysqltext.Now, n)
	}
	return fmt.Sprintf(`SELECT id FROM ((%s) UNION ALL (%s)) jobs ORDER BY priority, turn, id LIMIT %d`,
		scan(`w.next_try <= `+statement.EmptyDate), scan(`w.next_try > `+statement.EmptyDate+` AND w.next_try <= UTC_TIMESTAMP() + INTERVAL 1 SECOND`), n)
}

// Lockable locks the unfinished jobs among ids and returns their IDs. It gives each of these
// jobs a row in the side table, because locking a missing row takes a gap lock. skip is empty
// or [statement.SkipLocked].
func (*Table) Lockable(ctx context.Context, q sqldb.Querier, ids []int64, skip string) (locked []int64, err error) {
	for part := range slices.Chunk(ids, statement.MaxIDs) {
		some, err := statement.SelectIDs(ctx, q, `
			SELECT id FROM workerqueue FORCE INDEX (PRIMARY)
			WHERE id IN (`+sqldb.IDList(part)+`) AND done = 0 FOR UPDATE`+skip)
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
