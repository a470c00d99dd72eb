package mysql

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// peekExact looks one message up by its primary key.
func (s *store) peekExact(ctx context.Context, t table, v view, req driver.PeekRequest) (driver.PeekResult, error) {
	// The sum is unsigned, so that it cannot overflow.
	clauses := fmt.Sprintf(`FROM %s WHERE %s AND w.id = %d`, v.byID, v.where, uint64(req.After)+1)
	find := func(q sqldb.Querier) ([]row, error) { return v.selectRows(ctx, q, driver.ResultBytes, clauses) }
	var rows []row
	err := s.runner.Tx(ctx, req.Tx, func(q sqldb.Querier) (err error) {
		if isCallerTx(q) {
			rows, err = s.findForTx(ctx, q, find)
		} else {
			rows, err = find(q)
		}
		if err != nil || len(rows) > 0 {
			return err
		}
		return s.checkExists(ctx, q, t, req.Queue)
	})
	if err != nil || len(rows) == 0 {
		return driver.PeekResult{}, err
	}
	if !rows[0].loaded() {
		return driver.PeekResult{}, rows[0].notSent()
	}
	messages, damage := s.messages(ctx, req.Queue, rows)
	return driver.PeekResult{Messages: messages, Now: rows[0].now}, damage
}

// findForTx returns rows as the caller's transaction has changed them, and otherwise as they
// were last committed. A locking SELECT would do that, but would block the message's reader, or
// with a gap lock every sender. A plain SELECT may see an old snapshot. So the transaction's
// answer is used only if it equals the newest version, which is always so after its own change.
func (s *store) findForTx(ctx context.Context, tx sqldb.Querier, find func(sqldb.Querier) ([]row, error)) ([]row, error) {
	if err := s.checkLocation(ctx, tx); err != nil {
		return nil, err
	}
	rows, err := find(tx)
	if err != nil {
		return nil, err
	}
	err = s.pool.Do(connwatch.Urgent(ctx), func(conn sqldb.Conn) error {
		var newest []row
		err := readUncommitted(ctx, conn, func() (err error) {
			newest, err = find(conn)
			return err
		})
		if err != nil || slices.EqualFunc(rows, newest, sameVersion) {
			return err
		}
		return sqldb.ReadInTx(ctx, conn, s.runner.Begin, func() (err error) {
			rows, err = find(conn)
			return err
		})
	})
	return rows, err
}

// sameVersion reports whether two selections of one message saw the same state.
func sameVersion(a, b row) bool {
	// The visibility time of a Friendica job that was never hidden may be the present time.
	sameTime := a.VisibleAt.Equal(b.VisibleAt) || a.VisibleAt.Equal(a.now) && b.VisibleAt.Equal(b.now)
	return a.Lease == b.Lease && sameTime && a.Blocked == b.Blocked && bytes.Equal(a.headers, b.headers)
}
