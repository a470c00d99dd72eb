package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/store/sqldb"
	"github.com/oneq-go/queue/internal/wait"
)

// A statement that waits for a lock holds a connection, keeps its own locks, and makes later
// statements queue behind it. MySQL's shortest lock wait timeout is a second, and cannot be
// set for a single statement. So a call that must not delay other calls locks its rows with a
// SELECT that does not wait, and retries later.

// tryLock locks the view's rows with the given IDs, without waiting. It returns the IDs that
// it locked, and the IDs that another transaction has locked. q must be a READ COMMITTED
// transaction.
func tryLock(ctx context.Context, q sqldb.Querier, v view, ids []int64) (locked, busy []int64, err error) {
	query := `SELECT w.id FROM ` + v.byIDUnjoined + ` WHERE ` + v.where + ` AND ` + v.nonIndexCondition + ` AND w.id IN`
	queries := statement.ByIDs(query, ids)
	for i := range queries {
		queries[i] += statement.ForUpdate + statement.SkipLocked
	}
	if locked, err = statement.SelectIDs(ctx, q, queries...); err != nil {
		return nil, nil, err
	}
	busy, err = statement.SelectIDs(ctx, q, statement.ByIDs(query, without(ids, locked))...)
	return locked, busy, err
}

func without(ids, others []int64) []int64 {
	drop := make(map[int64]bool, len(others))
	for _, id := range others {
		drop[id] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return drop[id] })
}

// retryWhileBusy calls try until it returns something other than errBusy, and holds no
// connection between attempts. Each pause grows with the duration of the attempt, so that
// attempts take only a small share of the time.
func (s *store) retryWhileBusy(ctx context.Context, call, queue string, try func(n int) error) error {
	const warnAfter = 5 * time.Second
	first, warned := time.Now(), false
	for n := 1; ; n++ {
		start := time.Now()
		if err := try(n); !errors.Is(err, errBusy) {
			return err
		}
		if time.Since(first) >= s.server.LockLimit {
			return fmt.Errorf("%w on the queue, for longer than the %v that innodb_lock_wait_timeout allows", errBusy, s.server.LockLimit)
		}
		if !warned && time.Since(first) > warnAfter {
			warned = true
			s.logger.WarnContext(ctx, "oneq: "+call+" is waiting for an open transaction that has used the queue; information_schema.innodb_trx lists the open ones", "queue", queue)
		}
		pause := backoff.After(n, 20*time.Millisecond, time.Second) + min(2*time.Since(start), time.Second)
		if err := wait.For(ctx, pause); err != nil {
			return fmt.Errorf("%w while waiting for an open transaction that has used the queue", err)
		}
	}
}
