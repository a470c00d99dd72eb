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

// A statement that waits for a lock holds a connection, keeps its own locks, and
// makes later statements wait behind it. MySQL's shortest lock wait timeout is a
// second, and only a session can set it. So a call that must harm no other locks
// its rows with a SELECT that does not wait, and tries again later.

// tryLock locks those of the view's rows among ids that no other transaction
// holds. It also returns those that one does. q is READ COMMITTED.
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

// retryWhileBusy calls try until it stops failing with errBusy, and holds no connection
// in between. The pauses keep the tries to a small share of the time.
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
