package mysql

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// lockedIDs returns the IDs of the request's messages that another transaction has locked. The
// result is empty if the lock that failed the call was on something else, or has been
// released.
func (s *store) lockedIDs(ctx context.Context, t table, req driver.SettleRequest) (ids []int64, err error) {
	v := t.View(req.Queue)
	// Check every row with these IDs. A stale lease may name a row that is finished or in
	// another queue, and a lock on that row also fails the call.
	v.where = "TRUE"
	all := sqldb.LeaseIDs(req.Leases)
	err = s.runner.Tx(ctx, nil, func(q sqldb.Querier) (err error) {
		_, ids, err = tryLock(ctx, q, v, all)
		return err
	})
	return ids, err
}

// withLockedError calls settle. If the request has NoWait and settle fails to get a lock, it
// returns a LockedError that names the locked messages.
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
		// If no row is locked now, retry once. Most locks belong to another short call that
		// has already finished.
		if len(ids) > 0 || again {
			return &driver.LockedError{IDs: ids}
		}
	}
}
