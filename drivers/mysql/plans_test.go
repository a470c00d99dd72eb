package mysql_test

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// visited is the server's own count of the index entries that a pool's one
// session has visited. It shows a bad plan on any machine, however loaded.
func visited(db *sql.DB) (n int) {
	// Only MariaDB counts the entries that a condition on the index rejects.
	for _, name := range []string{"Handler_read_next", "Handler_read_rnd_next", "Handler_icp_attempts"} {
		var count int
		_ = db.QueryRow(`SHOW SESSION STATUS LIKE '`+name+`'`).Scan(new(string), &count)
		n += count
	}
	return n
}

func TestReadVisitsFewRowsOfALargeTable(t *testing.T) {
	e := newEnv(t, "friendica=true")
	e.queue("jobs")
	// A quarter each: delayed and more urgent, finished, another queue's, and ready.
	const rows = `
		(command, parameter, priority, done, created, next_try)
		SELECT IF(i %% 4 = 2, 'other', '%s'), '[]', IF(i %% 4 = 3, 30, 20), i %% 4 = 1, UTC_TIMESTAMP(),
			IF(i %% 4 = 0, UTC_TIMESTAMP() + INTERVAL 1 DAY, ` + nullDate + `)
		FROM %s`
	exec(t, e.db, fmt.Sprintf(`INSERT INTO oneq_workerqueue`+rows, "jobs", series(4)), fmt.Sprintf(`INSERT INTO workerqueue`+rows, "Notifier", series(4)),
		`UPDATE workerqueue SET priority = 40 WHERE command = 'other'`)
	e.send(e.queue("Rare"), numbered(20)...)

	db := testserver.DB(t, e.url)
	db.SetMaxOpenConns(1)
	c := e.onPool(db)
	// Notifier's share includes counting its jobs up to a limit, at three visits each.
	for name, most := range map[string]int{"jobs": 200, "Rare": 500, "Notifier": 2000} {
		before := visited(db)
		msgs, err := c.Queue(name).Read(e.ctx(), queue.ReadOptions{Max: 10, Visibility: time.Hour})
		e.ok(err)
		if n := visited(db) - before; len(msgs) != 10 || n == 0 || n > most {
			t.Errorf("reading %d messages of %s visited %d entries, want at most %d", len(msgs), name, n, most)
		}
	}
}

// No index has a queue in ID order. So the first message of a long queue is found
// by a walk past the older rows of other queues, which After cuts short.
func TestPeekAtOneMessageVisitsFewRows(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	for _, name := range []string{"first", "second"} {
		e.queue(name)
		exec(t, e.db, fmt.Sprintf(`
			INSERT INTO oneq_workerqueue (command, parameter, created, next_try)
			SELECT '%s', '', UTC_TIMESTAMP(), UTC_TIMESTAMP() + INTERVAL 1 DAY FROM %s`, name, series(4)))
	}
	e.send(e.queue("short"), numbered(10)...)
	e.queue("empty")
	second := int64(value[int](t, e.db, `SELECT MIN(id) FROM oneq_workerqueue WHERE command = 'second'`))
	exec(t, e.db, `ANALYZE TABLE oneq_workerqueue`)
	db := testserver.DB(t, e.url)
	db.SetMaxOpenConns(1)
	c := e.onPool(db)
	for name, after := range map[string]int64{"first": 0, "second": second - 1, "short": 0, "empty": 0} {
		before := visited(db)
		_, err := c.Queue(name).Peek(e.ctx(), queue.PeekOptions{Max: 1, After: after})
		if n := visited(db) - before; err != nil || n > 100 {
			t.Errorf("Peek at %s visited %d entries, with error %v", name, n, err)
		}
	}
}
