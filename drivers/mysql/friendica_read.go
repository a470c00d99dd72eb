package mysql

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/oneq-go/queue/internal/sqldb"
)

// None of Friendica's indexes has both the command and the reading order. So a
// read either sorts the jobs of its command, which suits a rare one, or walks
// all jobs in order until it has enough, which suits a common one.

// fewJobs is the backlog below which a command is always sorted.
const fewJobs = 500

// jobTurn is when a job became visible, in the whole seconds that Friendica's
// own rows have. Within a second, jobs go by ID.
var jobTurn = micros(jobVisible) + ` DIV 1000000`

// countJobs counts, up to a limit and from the index alone, the unfinished jobs
// of a command and of those that differ from it only in case.
func countJobs(ctx context.Context, q sqldb.Querier, command string, limit int) (n int, err error) {
	err = q.QueryRowContext(ctx, fmt.Sprintf(`
		SELECT COUNT(*) FROM (
			SELECT 1 FROM workerqueue FORCE INDEX (done_command_parameter)
			WHERE done = 0 AND command = _utf8mb4 %s LIMIT %d
		) jobs`, binary(command), limit)).Scan(&n)
	return n, err
}

func (t *friendicaTable) probe(ctx context.Context, q sqldb.Querier, command string) (bool, error) {
	ids, err := t.candidates(ctx, q, command, 1)
	return len(ids) > 0, err
}

func (t *friendicaTable) candidates(ctx context.Context, q sqldb.Querier, command string, n int) ([]int64, error) {
	jobs, err := countJobs(ctx, q, command, fewJobs)
	switch {
	case err != nil || jobs == 0:
		return nil, err
	case jobs < fewJobs:
		t.plans.Delete(command)
		return selectIDs(ctx, q, sortJobs(command, n))
	}
	stored, _ := t.plans.LoadOrStore(command, new(planner))
	p := stored.(*planner)
	plan, start := p.choose(), time.Now()
	defer func() { p.record(plan, time.Since(start)) }()
	if plan == sorting {
		return selectIDs(ctx, q, sortJobs(command, n))
	}
	return selectIDs(ctx, q, walkJobs(command, n))
}

func sortJobs(command string, n int) string {
	return fmt.Sprintf(`
		SELECT w.id FROM workerqueue w FORCE INDEX (done_command_parameter) %s
		WHERE w.done = 0 AND %s AND %s <= %s
		ORDER BY w.priority, %s, w.id LIMIT %d`, withSide, isCommand(command), jobVisible, now, jobTurn, n)
}

// walkJobs walks twice. Jobs that were never put off have an empty next_try,
// and in one walk a steady flow of them would starve those that came back.
// Naming the five priorities makes ranges that end where hidden jobs begin.
func walkJobs(command string, n int) string {
	walk := func(nextTry string) string {
		return fmt.Sprintf(`
			SELECT w.id, w.priority, %[1]s AS turn
			FROM workerqueue w FORCE INDEX (done_priority_next_try) %[2]s
			WHERE w.done = 0 AND (w.priority IN (10, 20, 30, 40, 50) OR w.priority NOT IN (10, 20, 30, 40, 50)) AND %[3]s
				AND %[4]s AND %[5]s <= %[6]s
			ORDER BY w.priority, w.next_try, w.id LIMIT %[7]d`, jobTurn, withSide, nextTry, isCommand(command), jobVisible, now, n)
	}
	return fmt.Sprintf(`SELECT id FROM ((%s) UNION ALL (%s)) jobs ORDER BY priority, turn, id LIMIT %d`,
		walk(`w.next_try <= `+never), walk(`w.next_try > `+never+` AND w.next_try <= UTC_TIMESTAMP() + INTERVAL 1 SECOND`), n)
}

const (
	walking = iota
	sorting
)

// planner picks the plan that was last the faster. The server cannot: the cost
// of a walk depends on how many jobs of other commands come first.
type planner struct {
	mu sync.Mutex
	// cost is what each plan took when last used, less a tenth of the time spent
	// on the other since. So the slower is tried again, but seldom.
	cost [2]time.Duration
}

func (p *planner) choose() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Sorting even fewJobs takes this long.
	const quick = 2 * time.Millisecond
	if p.cost[walking] <= max(p.cost[sorting], quick) {
		return walking
	}
	return sorting
}

func (p *planner) record(plan int, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cost[plan] = took
	p.cost[1-plan] = max(p.cost[1-plan]-took/10, 0)
}
