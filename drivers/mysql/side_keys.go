package mysql

import (
	"context"
	"errors"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

var _ sidetable.NewKeySender = sideHost{}

// SendWithNewKeys takes two round trips: the INSERT of a plain send, which locks the queue, and the
// keys with the COMMIT. If it stores nothing, the transaction that follows explains why.
func (h sideHost) SendWithNewKeys(ctx context.Context, req driver.SendRequest, keys *sidetable.NewKeys) (ids []int64, err error) {
	to := singleTarget(req.Queue)
	entries, err := h.entries(h.own, req.Queue, req.Messages)
	if err != nil || !h.fitsOneInsert(to, entries) {
		return nil, err
	}
	err = h.runner.StoreTx(ctx, nil, func(q sqldb.Querier) (err error) {
		if ids, err = h.insertGuarded(ctx, q, to, entries); err != nil {
			return err
		}
		return keys.Insert(ctx, sideConn{migrate.SQLConn(q), q}, ids, req.NoWait, h.server.MariaDB)
	})
	switch {
	case err == nil:
		return ids, nil
	case req.NoWait && mysqlerr.Locked(err):
		return nil, &driver.LockedError{}
	case errors.Is(err, driver.ErrNotStored):
		return nil, nil
	}
	return nil, err
}
