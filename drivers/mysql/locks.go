package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
	"github.com/oneq-go/queue/internal/wait"
)

// A statement that waits for a lock holds a connection, keeps its own locks, and
// makes later statements wait behind it. MySQL's shortest lock wait timeout is a
// second, and only a session can set it. So a call that must harm no other locks
// its rows with a SELECT that does not wait, and tries again later.

// lockFree locks those of the view's rows among ids that no other transaction
// holds. It also returns those that one does. q is READ COMMITTED.
func lockFree(ctx context.Context, q sqldb.Querier, v view, ids []int64) (locked, busy []int64, err error) {
	query := `SELECT w.id FROM ` + v.alone + ` WHERE ` + v.where + ` AND ` + v.offIndex + ` AND w.id IN`
	queries := byIDs(query, ids)
	for i := range queries {
		queries[i] += forUpdate + skipLocked
	}
	if locked, err = selectIDs(ctx, q, queries...); err != nil {
		return nil, nil, err
	}
	busy, err = selectIDs(ctx, q, byIDs(query, without(ids, locked))...)
	return locked, busy, err
}

func without(ids, others []int64) []int64 {
	drop := make(map[int64]bool, len(others))
	for _, id := range others {
		drop[id] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return drop[id] })
}

// whichLocked names the messages for which a settling call could not wait. It
// names none if the lock was on something else, or is gone.
func (s *store) whichLocked(ctx context.Context, t table, req driver.SettleRequest) (ids []int64, err error) {
	v := t.view(req.Queue)
	// A finished row, or another queue's, holds up a stale lease just as well.
	v.where = "TRUE"
	all := sqldb.LeaseIDs(req.Leases)
	err = s.run.Tx(ctx, nil, func(q sqldb.Querier) (err error) {
		_, ids, err = lockFree(ctx, q, v, all)
		return err
	})
	return ids, err
}

// withoutWaiting runs a settling call, and if it has NoWait, turns its failure
// to get a lock into a LockedError.
func (s *store) withoutWaiting(ctx context.Context, t table, req driver.SettleRequest, settle func() error) error {
	for again := false; ; again = true {
		err := settle()
		if !req.NoWait || !mysqlerr.Locked(err) {
			return err
		}
		ids, err := s.whichLocked(ctx, t, req)
		if err != nil {
			return err
		}
		// Most locks are those of another call, and are gone by now.
		if len(ids) > 0 || again {
			return &driver.LockedError{IDs: ids}
		}
	}
}

// errBusy says that an open transaction holds a lock that a Purge or Drop needs.
var errBusy = errors.New("an open transaction holds a lock")

// outlast calls try until it stops failing with errBusy, and holds no connection
// in between. The pauses keep the tries to a small share of the time.
func (s *store) outlast(ctx context.Context, call, queue string, try func(n int) error) error {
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
