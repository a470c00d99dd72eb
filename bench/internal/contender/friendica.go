package contender

import (
	"context"
	"database/sql"
	"errors"

	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/internal/store/friendica"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

const friendicaCommand = "Notifier"

const workerQueue = "CREATE TABLE workerqueue " + friendica.WorkerQueue

func createWorkerQueue(ctx context.Context, url string) error {
	return testserver.Exec(ctx, url, workerQueue)
}

// OneqOnFriendica is oneq on Friendica's table, in place of its own.
var OneqOnFriendica = Oneq{Store: MySQL, Option: "friendica=true", friendica: true}.As("oneq, Friendica's table")

// SkipLocked is the loop that a careful programmer would write for Friendica's table.
var SkipLocked = Contender{Name: "SKIP LOCKED", Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	db, err := scratchMySQL(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	_, err = db.ExecContext(ctx, workerQueue)
	return skipLocked{table{db, "SELECT parameter FROM workerqueue"}}, err
}}

type skipLocked struct{ table }

func (q skipLocked) Send(ctx context.Context, bodies [][]byte) error {
	return q.insert(ctx, "INSERT INTO workerqueue (command, parameter, priority, created) VALUES ",
		"('"+friendicaCommand+"', ?, 30, UTC_TIMESTAMP())", bodies)
}

// Take takes one message, whatever the limit.
func (q skipLocked) Take(ctx context.Context, _ int, got func([]byte)) (int, error) {
	// The index gives the order, since a sort would lock every candidate, and
	// READ COMMITTED takes no gap locks.
	const next = `
		SELECT id, parameter FROM workerqueue FORCE INDEX (done_pid_priority_created)
		WHERE done = 0 AND pid = 0 AND command = ? AND next_try < UTC_TIMESTAMP()
		ORDER BY priority, created
		LIMIT 1 FOR UPDATE SKIP LOCKED`
	var id int64
	var body []byte
	err := inTx(ctx, q.db, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx *sql.Tx) error {
		if err := tx.QueryRowContext(ctx, next, friendicaCommand).Scan(&id, &body); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "UPDATE workerqueue SET pid = 1, executed = UTC_TIMESTAMP() WHERE id = ?", id)
		return err
	})
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	got(body)
	_, err = q.db.ExecContext(ctx, "DELETE FROM workerqueue WHERE id = ?", id)
	return 1, err
}
