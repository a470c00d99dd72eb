package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
)

// maxDropWait is longer than the default deadlock_timeout, after which the server cancels
// an autovacuum that blocks the Drop.
const maxDropWait = 3 * time.Second

// holdersSQL lists the open transactions that hold a lock on a queue's tables. It leaves
// out vacuums, because the server cancels an autovacuum only for a lock request that is
// waiting.
const holdersSQL = `
	SELECT ARRAY(
		SELECT DISTINCT virtualtransaction FROM pg_locks
		WHERE relation IN (to_regclass(format('pgmq.%I', lower('q_' || $1::text))), to_regclass(format('pgmq.%I', lower('a_' || $1::text))))
		  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
		  AND granted AND mode <> 'ShareUpdateExclusiveLock')`

// Drop needs an exclusive lock, and while it waits for that lock, every user of the queue
// waits behind it. So Drop tries briefly, and then waits in the client until the
// transactions that held the queue have ended. Each retry has a longer lock timeout, or a
// steady series of transactions would starve the Drop.
func (s *store) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	defer s.queues.Delete(req.Queue)
	retry := s.newLockRetry()
	for lockWait := shortLockWait; ; lockWait = min(2*lockWait, maxDropWait) {
		failure := s.withReplicaIdentity(ctx, func() error {
			return s.transactOnce(ctx, lockWait, func(tx pgx.Tx) error { return dropQueue(ctx, tx, req.Queue) })
		})
		if failure == nil {
			s.removeFormerRows(ctx, req.Queue)
		}
		if !lockTimedOut(failure) {
			return driver.DropResult{}, failure
		}
		var first, holders []string
		for waiting := true; waiting; waiting = slices.ContainsFunc(holders, func(id string) bool { return slices.Contains(first, id) }) {
			if err := retry.pause(ctx, failure); err != nil {
				return driver.DropResult{}, err
			}
			if err := s.run(ctx, nil, statement{sql: holdersSQL, args: []any{req.Queue}, scan: into(&holders)}); err != nil {
				return driver.DropResult{}, err
			}
			if first == nil {
				first = slices.Clone(holders)
			}
		}
	}
}

// dropQueue also removes a queue of which only some parts are left.
func dropQueue(ctx context.Context, tx pgx.Tx, name string) error {
	if err := lockName(ctx, tx, name); err != nil {
		return err
	}
	p, err := readParts(ctx, inTx(ctx, tx), name)
	if err != nil {
		return err
	}
	if !p.listed && (p.otherCase || !p.queue && !p.archive) {
		return driver.ErrNoQueue
	}
	// Prefer pgmq's function, which also removes what pgmq registered with its extension or
	// with pg_partman. Skip it for this driver's partitions, because it assumes that
	// pg_partman manages every partitioned queue.
	if p.pgmqDrops && p.meta && p.queue && p.archive && !p.ownPartitions {
		if _, err := tx.Exec(ctx, "SELECT pgmq.drop_queue($1::text)", name); err != nil {
			return err
		}
	}
	for _, table := range p.tables() {
		if err := execAll(ctx, tx, "DROP TABLE IF EXISTS "+table); err != nil {
			return err
		}
	}
	if p.listed {
		// Names that differ only in case shared the tables.
		if _, err := tx.Exec(ctx, "DELETE FROM pgmq.meta WHERE lower(queue_name) = lower($1::text)", name); err != nil {
			return err
		}
	}
	if p.mayUnsubscribe {
		_, err = tx.Exec(ctx, "DELETE FROM oneq.subscriptions WHERE queue_name = $1", name)
	}
	return err
}
