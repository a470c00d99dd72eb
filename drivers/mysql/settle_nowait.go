package mysql

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// lockedIDs names the messages for which a settling call could not wait. It
// names none if the lock was on something else, or is gone.
func (s *store) lockedIDs(ctx context.Context, t table, req driver.SettleRequest) (ids []int64, err error) {
	v := t.View(req.Queue)
	// A finished row, or another queue's, holds up a stale lease just as well.
	v.where = "TRUE"
	all := sqldb.LeaseIDs(req.Leases)
	err = s.runner.Tx(ctx, nil, func(q sqldb.Querier) (err error) {
		_, ids, err = tryLock(ctx, q, v, all)
		return err
	})
	return ids, err
}

// withLockedError runs a settling call, and if it has NoWait, turns its failure
// to get a lock into a LockedError.
func (s *store) withLockedError(ctx context.Context, t table, req driver.SettleRequest, settle func() error) error {
	for again := false; ; again = true {
		err := settle()
		if !req.NoWait || !mysqlerr.Locked(err) {
			return err
		}
		ids, err := s.lockedIDs(ctx, t, req)
		if err != nil {
			return err
		}
		// Most locks are those of another call, and are gone by now.
		if len(ids) > 0 || again {
			return &driver.LockedError{IDs: ids}
		}
	}
}
