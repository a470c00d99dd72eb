package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
	"github.com/oneq-go/queue/internal/wait"
)

// Drop runs in one transaction. While it waits for a lock, the queue's senders wait behind it.
// So it waits only briefly, then rolls back and retries.
func (s *store) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.DropResult{}, err
	}
	if t != s.own {
		return driver.DropResult{}, fmt.Errorf("%w: %q is a Friendica command, which can be purged but not dropped", errors.ErrUnsupported, req.Queue)
	}
	defer s.known.Delete(req.Queue)
	defer s.idle.Delete(req.Queue)
	d := &dropCall{store: s, queue: req.Queue, rows: t.View(req.Queue)}
	d.rows.where = "w.command = " + mysqltext.Bytes(req.Queue)
	err = s.retryWhileBusy(ctx, "Drop", req.Queue, func(n int) error {
		d.lockTimeout = 100 * time.Millisecond
		// Wait longer on every eighth attempt. On a slow disk, the commits of busy senders
		// alone can exceed the usual timeout.
		if n%8 == 0 {
			d.lockTimeout *= 5
		}
		return s.runner.Tx(ctx, nil, func(q sqldb.Querier) error { return d.try(ctx, q) })
	})
	if mysqlerr.TimedOut(err) {
		err = fmt.Errorf("the queue is too long to drop within the server's statement timeout, so first Purge it and prune its archive: %w", err)
	}
	if err == nil {
		s.removeSideRows(ctx, req.Queue)
	}
	return driver.DropResult{}, err
}

// removeSideRows only logs a failure, because the queue is gone and its rows are harmless.
func (s *store) removeSideRows(ctx context.Context, queue string) {
	if err := s.side.Dropped(ctx, queue); err != nil {
		s.logger.WarnContext(ctx, "oneq: cannot remove the records, keys and groups of a dropped queue", "queue", queue, "error", err)
	}
}

// noLimit overrides sql_select_limit.
const noLimit = ` LIMIT 18446744073709551615`

// dropCall holds the state of one Drop across its attempts.
type dropCall struct {
	*store
	queue string
	// rows selects all rows of the queue, including the finished rows.
	rows        view
	lockTimeout time.Duration
	// busy holds the IDs of the locked rows that made the last attempt fail.
	busy []int64
}

func (d *dropCall) try(ctx context.Context, q sqldb.Querier) error {
	// If the rows that blocked the last attempt are still locked, fail now, before lockQueue
	// blocks the senders.
	if _, busy, err := tryLock(ctx, q, d.rows, d.busy); err != nil {
		return err
	} else if len(busy) > 0 {
		return errBusy
	}
	if err := d.lockQueue(ctx, q); err != nil {
		return err
	}
	// The queue's lock prevents new rows, so this list of IDs is complete.
	ids, err := statement.SelectIDs(ctx, q, `SELECT w.id FROM oneq_workerqueue w FORCE INDEX (due) WHERE w.done IN (0, 1) AND `+d.rows.where+noLimit)
	if err != nil {
		return err
	}
	if err := d.lockRows(ctx, q, ids); err != nil {
		return err
	}
	var statements []string
	if len(ids) > 0 {
		statements = append(statement.ByIDs(deleteOwn+` WHERE retrial >= 0 AND id IN`, ids), insertSentinel)
	}
	// A transaction that writes to oneq_archive or oneq_removed holds a lock on a message's
	// row. All those rows are locked now, so it is safe to clear both tables.
	name := mysqltext.Bytes(d.queue)
	return sqldb.ExecFinal(ctx, q, append(statements,
		statement.NoSafeUpdates+`DELETE w FROM oneq_archive w FORCE INDEX (PRIMARY) WHERE read_count >= 0 AND command = `+name,
		statement.NoSafeUpdates+`DELETE w FROM oneq_removed w FORCE INDEX (PRIMARY) WHERE removed >= 0 AND command = `+name,
		`DELETE FROM oneq_subscriptions WHERE command = `+name,
		`DELETE FROM oneq_queues WHERE name = `+name)...)
}

// lockQueue locks the queue's row exclusively, which waits for current writers and blocks new
// writers. A statement timeout limits the wait: with NOWAIT, busy senders would starve the
// Drop, and a lock wait timeout is at least a second.
func (d *dropCall) lockQueue(ctx context.Context, q sqldb.Querier) error {
	bounded := fmt.Sprintf(`SELECT /*+ MAX_EXECUTION_TIME(%d) */`, d.lockTimeout.Milliseconds())
	if d.server.MariaDB {
		bounded = fmt.Sprintf(`SET STATEMENT max_statement_time = %g FOR SELECT`, d.lockTimeout.Seconds())
	}
	err := scanQueue(ctx, q, d.queue, bounded+` 1 FROM oneq_queues WHERE name = `+mysqltext.Bytes(d.queue)+statement.ForUpdate, new(int))
	if mysqlerr.TimedOut(err) || mysqlerr.Locked(err) {
		return errBusy
	}
	return err
}

// lockRows locks the messages' rows. It retries for up to lockTimeout, to give running Reads
// and settling calls time to commit.
func (d *dropCall) lockRows(ctx context.Context, q sqldb.Querier, ids []int64) (err error) {
	const attempts = 10
	for range attempts {
		if _, ids, err = tryLock(ctx, q, d.rows, ids); err != nil || len(ids) == 0 {
			return err
		}
		if err := wait.For(ctx, d.lockTimeout/attempts); err != nil {
			return err
		}
	}
	d.busy = ids
	return errBusy
}
