package mysql_test

import (
	"fmt"
	"testing"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

// A trigger makes each row slow, so that a few hundred outlast the timeout.
// MySQL's timeout applies to SELECT only, where the same steps get shorter.
func TestPurgeAndPruneMakeProgressUnderAStatementTimeout(t *testing.T) {
	t.Parallel()
	const rows = 500
	for _, table := range []string{"oneq_workerqueue", "oneq_archive"} {
		t.Run(table, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t, "")
			q := e.queue("jobs")
			e.send(q, numbered(2*rows)...)
			e.ok(q.Archive(e.ctx(), receipts(e.read(q, rows, rows))...))
			e.eventually("the sweeper has passed", func() bool {
				return value[int](e, e.db, `SELECT COUNT(*) FROM oneq_workerqueue WHERE command = 'jobs'`) == rows
			})
			exec(t, e.db, `CREATE TRIGGER slow BEFORE DELETE ON `+table+` FOR EACH ROW DO SLEEP(0.005)`)
			timeout := "max_execution_time=2000"
			if e.isMariaDB() {
				timeout = "max_statement_time=2"
			}
			q = e.open(timeout).Queue("jobs")
			purged, err := q.Purge(e.ctx())
			e.ok(err)
			pruned, err := q.PruneArchive(e.ctx(), 0)
			e.ok(err)
			if m := e.metrics(q); purged != rows || pruned != rows || m.Length != 0 || m.Total != 2*rows {
				t.Errorf("purged %d and pruned %d, want %d each; the metrics are %+v", purged, pruned, rows, m)
			}
		})
	}
}

// Each page starts where the last one ended, also among rows that agree in all but their IDs.
func TestPurgeVisitsEachRowAFewTimes(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	e.queue("jobs")
	exec(t, e.db, fmt.Sprintf(`
		INSERT INTO oneq_workerqueue (command, parameter, priority, created, next_try)
		SELECT IF(i %% 10 = 0, 'other', 'jobs'), '', 10 + i %% 3 * 10, UTC_TIMESTAMP(), UTC_TIMESTAMP() - INTERVAL i %% 7 DAY FROM %s`, series(4)))
	db := testserver.DB(t, e.url)
	db.SetMaxOpenConns(1)
	q := e.onPool(db).Queue("jobs")
	before := visited(db)
	n, err := q.Purge(e.ctx())
	if visits := visited(db) - before; err != nil || n != 9000 || visits > 3*9000 {
		t.Errorf("Purge removed %d with error %v, and visited %d entries", n, err, visits)
	}
	e.wantNoRows(`SELECT COUNT(*) - 1000 FROM oneq_workerqueue WHERE done = 0`)
}

func TestPurgeLeavesAJobThatFriendicaIsRunning(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "friendica=true")
	q := e.queue("Notifier")
	ids := e.send(q, numbered(3)...)
	e.read(q, 1, 1)
	exec(t, e.db, fmt.Sprintf(`UPDATE workerqueue SET pid = %d, executed = UTC_TIMESTAMP() WHERE id = %d`, firstPID, ids[1]))
	n, err := q.Purge(e.ctx())
	if left := value[int](t, e.db, `SELECT IFNULL(SUM(id), 0) FROM workerqueue WHERE done = 0`); err != nil || n != 2 || int64(left) != ids[1] {
		t.Errorf("Purge gave %d, %v and left job %d, want 2 and job %d", n, err, left, ids[1])
	}
}
