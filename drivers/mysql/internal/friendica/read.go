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

// None of Friendica's indexes has both the command and the reading order. So a
// read either sorts the jobs of its command, which suits a rare one, or walks
// all jobs in order until it has enough, which suits a common one.

const (
	// fewJobs is the backlog below which a command is always sorted.
	fewJobs = 500
	// sortCost is about what each job adds to a sort.
	sortCost = 5 * time.Microsecond
)

// visibleSecond is when a job became visible, in the whole seconds that Friendica's
// own rows have. Within a second, jobs go by ID.
var visibleSecond = mysqltext.Micros(VisibleAt) + ` DIV 1000000`

// countJobs counts, up to a limit and from the index alone, the unfinished jobs
// of a command and of those that differ from it only in case.
func countJobs(ctx context.Context, q sqldb.Querier, command string, limit int) (n int, err error) {
	err = q.QueryRowContext(ctx, fmt.Sprintf(`
		SELECT COUNT(*) FROM (
			SELECT 1 FROM workerqueue FORCE INDEX (done_command_parameter)
			WHERE done = 0 AND command = _utf8mb4 %s LIMIT %d
		) jobs`, mysqltext.Bytes(command), limit)).Scan(&n)
	return n, err
}

func (t *Table) Probe(ctx context.Context, q sqldb.Querier, command string) (bool, error) {
	ids, err := t.Candidates(ctx, q, command, 1)
	return len(ids) > 0, err
}

// Candidates sorts if that should be faster than the command's last walk was.
// The server cannot choose: a walk's cost depends on how many jobs of other
// commands come first.
func (t *Table) Candidates(ctx context.Context, q sqldb.Querier, command string, n int) ([]int64, error) {
	stored, _ := t.scanTimes.Load(command)
	scan, _ := stored.(time.Duration)
	limit := max(fewJobs, int(scan/sortCost))
	jobs, err := countJobs(ctx, q, command, limit)
	if err != nil || jobs == 0 {
		return nil, err
	}
	if jobs < limit {
		// The memory of a slow walk fades, since the jobs in its way may have gone.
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

// anyPriority is always true. Spelt so, it gives each of the five a range of the
// index that ends where its hidden jobs begin.
const anyPriority = `(w.priority IN (10, 20, 30, 40, 50) OR w.priority <= 9 OR w.priority >= 51
	OR w.priority BETWEEN 11 AND 19 OR w.priority BETWEEN 21 AND 29
	OR w.priority BETWEEN 31 AND 39 OR w.priority BETWEEN 41 AND 49)`

// scanJobs walks twice. Jobs that were never put off have an empty next_try,
// and in one walk a steady flow of them would starve those that came back.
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

// Lockable gives each job a side row, since locking a missing one locks its gap.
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
