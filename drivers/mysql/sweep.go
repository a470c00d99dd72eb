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

// insertSentinel goes with a DELETE from oneq_workerqueue, so that a row
// stands above any that is gone. A REPEATABLE READ transaction that looks for a
// missing ID locks the gap where it was, and without the fence that could be
// the gap in which all senders insert. The next sweep removes it.
const insertSentinel = `
	INSERT INTO oneq_workerqueue (command, parameter, created, next_try, done)
	VALUES (x'', x'', ` + mysqltext.Now + `, ` + mysqltext.Now + `, 1)`

// scheduleSweep notes that rows may have been marked done.
func (s *store) scheduleSweep() {
	s.needsSweep.Store(true)
	s.sweeper.Kick()
}

// sweepOnClose keeps short-lived processes from leaving all their rows behind.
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

// count adds to a queue's removed rows. It goes in the transaction that deletes
// them, so that no snapshot sees the total change. The slots take turns, or
// concurrent Deletes would wait for each other's commits.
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
	// Sweepers that count in one order cannot deadlock.
	for _, queue := range slices.Sorted(maps.Keys(counts)) {
		statements = append(statements, t.countRemoved(queue, counts[queue]))
	}
	return len(ids) == sweepBatch, sqldb.ExecFinal(ctx, q, statements...)
}
