package mysql

import (
	"context"
	"database/sql"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// sideMessages implements sidetable.Messages. A Friendica command has no keys and no groups, so
// only Insert is called for one.
type sideMessages struct {
	s     *store
	q     sqldb.Querier
	t     table
	queue string
}

func (m sideMessages) Insert(ctx context.Context, msgs []driver.Outgoing) ([]int64, error) {
	entries, err := m.s.entries(m.t, m.queue, msgs)
	if err != nil {
		return nil, err
	}
	if m.t != m.s.own {
		return m.s.insertJobs(ctx, m.q, entries)
	}
	return m.s.insertChunks(ctx, m.q, "oneq_workerqueue", entries, m.s.own.insert)
}

var lockClauses = [...]string{
	sidetable.NoLock: "", sidetable.SkipLocked: statement.ForUpdate + statement.SkipLocked, sidetable.WaitForLock: statement.ForUpdate,
}

func (m sideMessages) Inspect(ctx context.Context, ids []int64, lock sidetable.Lock) ([]sidetable.Message, error) {
	if lock == sidetable.NoLock || !isCallerTx(m.q) {
		return m.find(ctx, m.q, ids, lock)
	}
	var newest []sidetable.Message
	err := m.s.pool.Do(connwatch.Urgent(ctx), func(conn sqldb.Conn) error {
		if lock == sidetable.SkipLocked {
			// Skipping a locked row locks the gap after it, which must not be the end of the table.
			return addSentinelAbove(ctx, conn, ids[len(ids)-1])
		}
		// A lock would keep the message from its readers until the caller commits. It is needed only
		// for a message that is gone, to learn whether an open transaction may yet bring it back.
		return readUncommitted(ctx, conn, func() (err error) {
			newest, err = m.find(ctx, conn, ids, sidetable.NoLock)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	present := make([]int64, len(newest))
	for i := range newest {
		present[i] = newest[i].ID
	}
	locked, err := m.find(ctx, m.q, without(ids, present), lock)
	return append(newest, locked...), err
}

func (m sideMessages) find(ctx context.Context, q sqldb.Querier, ids []int64, lock sidetable.Lock) (found []sidetable.Message, err error) {
	v := m.t.View(m.queue)
	for _, query := range statement.ByIDs(`SELECT w.id, `+v.readCount+`, `+v.token+` FROM `+v.byID+` WHERE `+v.where+` AND w.id IN`, ids) {
		err := sqldb.Each(ctx, q, query+lockClauses[lock], nil, func(rows *sql.Rows) error {
			var l driver.Lease
			err := rows.Scan(&l.ID, &l.ReadCount, &l.Token)
			found = append(found, sidetable.Message{ID: l.ID, ReadCount: l.ReadCount, Grouped: inGroup(l)})
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (m sideMessages) Promote(ctx context.Context, ids []int64) error {
	return sqldb.ExecLater(ctx, m.q, statement.ByIDs(updateOwn+`w.next_try = GREATEST(`+mysqltext.Now+`, `+unparked+`) WHERE `+isParked+` AND w.id IN`, ids)...)
}

func (m sideMessages) Remove(ctx context.Context, ids []int64) error {
	defer m.s.scheduleSweep()
	return sqldb.ExecLater(ctx, m.q, m.t.Finish(ids)...)
}
