package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/oneq-go/queue/drivers/mysql/internal/friendica"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

const (
	sweepDelay = time.Second
	sweepBatch = 2000
	// closeSweepTimeout bounds the sweep in Close.
	closeSweepTimeout = time.Second
)

// insertSentinel inserts a finished row that belongs to no queue. It goes with a DELETE from
// oneq_workerqueue, so that some row always has a higher ID than any deleted row. A REPEATABLE
// READ transaction that tries to lock a deleted ID locks the gap where that row was. Without
// the sentinel, this could be the gap at the end of the table, which would block every sender.
// A later sweep deletes the sentinel.
const insertSentinel = `
	INSERT INTO oneq_workerqueue (command, parameter, created, next_try, done)
	VALUES (x'', x'', ` + mysqltext.Now + `, ` + mysqltext.Now + `, 1)`

// scheduleSweep starts the sweeper after a call that may have marked rows as done.
func (s *store) scheduleSweep() {
	s.needsSweep.Store(true)
	s.sweeper.Kick()
}

// sweepOnClose removes finished rows during Close. Without it, a process that exits before
// sweepDelay has passed would never sweep.
func (s *store) sweepOnClose() {
	ctx, cancel := context.WithTimeout(context.Background(), closeSweepTimeout)
	defer cancel()
	for s.needsSweep.Load() {
		if _, err := s.sweep(ctx); err != nil {
			if ctx.Err() == nil {
				s.logger.Warn("oneq: cannot remove finished rows at Close; the next client that finishes a message will", "error", err)
			}
			return
		}
	}
}

// sweep removes one batch of finished rows, whichever process finished them.
func (s *store) sweep(ctx context.Context) (more bool, err error) {
	s.needsSweep.Store(false)
	err = s.runner.Tx(ctx, nil, func(q sqldb.Querier) (err error) {
		more, err = s.own.sweep(ctx, q)
		return err
	})
	if err == nil && !more && s.friendica != nil {
		err = s.runner.Tx(ctx, nil, func(q sqldb.Querier) (err error) {
			more, err = friendica.Sweep(ctx, q, sweepBatch)
			return err
		})
	}
	if more || err != nil {
		s.needsSweep.Store(true)
	}
	return more && err == nil, err
}

const deleteOwn = statement.NoSafeUpdates + `DELETE w FROM oneq_workerqueue w FORCE INDEX (PRIMARY)`

// countRemoved returns the statement that adds to a queue's count of removed rows. It must run
// in the transaction that deletes the rows, so that no snapshot sees the queue's total change.
// Successive calls use different slots, so that concurrent Deletes do not wait for each
// other's commits.
func (t *ownTable) countRemoved(queue string, removed int64) string {
	const slots = 32
	return fmt.Sprintf(`
		INSERT INTO oneq_removed (command, slot, removed) VALUES (%s, %d, %d)
		ON DUPLICATE KEY UPDATE removed = removed + %[3]d`, mysqltext.Bytes(queue), (t.token+t.counts.Add(1))%slots, removed)
}

func (t *ownTable) sweep(ctx context.Context, q sqldb.Querier) (more bool, err error) {
	var ids []int64
	counts := map[string]int64{}
	err = sqldb.Each(ctx, q, fmt.Sprintf(`
		SELECT w.id, w.command
		FROM (SELECT id FROM oneq_workerqueue FORCE INDEX (due) WHERE done = 1 LIMIT %d) finished
		STRAIGHT_JOIN oneq_workerqueue w FORCE INDEX (PRIMARY) ON w.id = finished.id
		FOR UPDATE SKIP LOCKED`, sweepBatch), nil,
		func(rows *sql.Rows) error {
			var (
				id    int64
				queue string
			)
			err := rows.Scan(&id, &queue)
			ids = append(ids, id)
			counts[queue]++
			return err
		})
	if sentinels := counts[""]; err != nil || (int64(len(ids)) == sentinels && sentinels <= 1) {
		return false, err
	}
	delete(counts, "")
	statements := append([]string{insertSentinel}, statement.ByIDs(deleteOwn+` WHERE done = 1 AND id IN`, ids)...)
	// Update the counts in sorted order, so that concurrent sweepers cannot deadlock.
	for _, queue := range slices.Sorted(maps.Keys(counts)) {
		statements = append(statements, t.countRemoved(queue, counts[queue]))
	}
	return len(ids) == sweepBatch, sqldb.ExecFinal(ctx, q, statements...)
}
