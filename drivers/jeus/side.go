package jeus

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// This file connects the store to package sidetable, which keeps records, keys and groups.

var sideDialects = map[Dialect]migrate.Dialect{SQLite: migrate.SQLite, Postgres: migrate.Postgres, MySQL: migrate.MySQL}

// sideConfig says where the side tables are. Their names have "mq" after the prefix, because
// the mysql driver's own side tables start with "oneq_", and may be in the same database.
func (s *store) sideConfig() sidetable.Config {
	dest := s.prefix + "_dest"
	c := sidetable.Config{
		Dialect: sideDialects[s.kind], Namespace: s.postgres.schema, Prefix: s.prefix + "_mq_", Logger: s.logger,
		GrantsFrom: `'` + s.prefix + `_dmsg'::regclass`,
		QueueID: func(name string) string {
			return `SELECT dt_id FROM ` + dest + ` WHERE dt_queue = TRUE AND dt_name = ` + name
		},
		Write: func(ctx context.Context, work func(migrate.Conn) error) error {
			return s.write(ctx, writeOptions{}, func(s *session, _ destinations) error { return work(sideConn{s}) })
		},
	}
	if s.kind == MySQL {
		c.AfterMigrate = s.copyGrants
	}
	return c
}

// sideHost implements sidetable.Host.
type sideHost struct{ *store }

func (h sideHost) Do(ctx context.Context, caller driver.Tx, work func(migrate.Conn) error) error {
	return h.readOnly(ctx, caller, func(s *session) error {
		if s.inCallerTx {
			if _, err := s.lockAndCheckQueues(ctx, writeOptions{}); err != nil {
				return err
			}
		}
		return work(sideConn{s})
	})
}

func (h sideHost) Transact(ctx context.Context, opts sidetable.TxOptions, work func(*sidetable.Tx) error) error {
	write := writeOptions{tx: opts.Caller, queues: []string{opts.Queue}, storesMessages: opts.Sends, noWait: opts.NoWait}
	return h.writeOrReportLock(ctx, write, func(s *session, queues destinations) error {
		q, err := queues.get(opts.Queue)
		if err != nil {
			return err
		}
		return s.withSavepoint(ctx, func() error { return work(s.sideTx(q)) })
	})
}

func (s *session) sideTx(q destination) *sidetable.Tx {
	var conn migrate.Conn = sideConn{s}
	if s.kind == MySQL {
		conn = laterConn{sideConn{s}}
	}
	tx := &sidetable.Tx{
		Tables: s.side, Conn: conn,
		Queue: q.name, QueueID: q.id, InCallerTx: s.inCallerTx, NoWait: s.noWait,
		Attached: s.attached,
	}
	tx.Messages = sideMessages{s, q, tx}
	return tx
}

// sideConn implements migrate.Conn.
type sideConn struct{ s *session }

func (c sideConn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return migrate.SQLConn(c.s.conn).Exec(c.s.statementContext(ctx), query, args...)
}

func (c sideConn) Query(ctx context.Context, query string, args []any, scan func(migrate.Row) error) error {
	return migrate.SQLConn(c.s.conn).Query(c.s.statementContext(ctx), query, args, scan)
}

// laterConn implements sidetable.LaterConn, on MySQL.
type laterConn struct{ sideConn }

func (c laterConn) ExecLater(ctx context.Context, statement string) error {
	sqldb.ExplainLater(c.s.conn, c.s.side.Explain)
	return sqldb.ExecLater(ctx, c.s.conn, statement)
}

var _ sidetable.Promoter = sideMessages{}

// sideMessages implements sidetable.Messages.
type sideMessages struct {
	s  *session
	q  destination
	tx *sidetable.Tx
}

func (m sideMessages) Insert(ctx context.Context, msgs []driver.Outgoing) ([]int64, error) {
	bodies, err := m.s.encode(msgs)
	if err != nil {
		return nil, err
	}
	m.q.now = max(m.q.now, m.tx.KeysCheckedAt)
	return m.s.send(ctx, m.q, bodies)
}

func (m sideMessages) queued(ctx context.Context, ids []int64, lock string) ([]delivery, error) {
	rows, err := m.s.deliveriesByID(ctx, ids, lock)
	return filter(rows, func(d delivery) bool { return d.queuedIn(m.q) }), err
}

func (m sideMessages) Inspect(ctx context.Context, ids []int64, lock sidetable.Lock) ([]sidetable.Message, error) {
	clause := [...]string{sidetable.NoLock: "", sidetable.SkipLocked: "{skip locked}", sidetable.WaitForLock: "{for update}"}[lock]
	rows, err := m.queued(ctx, ids, clause)
	found := make([]sidetable.Message, len(rows))
	for i, d := range rows {
		found[i] = sidetable.Message{ID: d.id, ReadCount: int(d.readCount), Grouped: d.grouped()}
	}
	return found, err
}

func (m sideMessages) Promote(ctx context.Context, ids []int64) error {
	return m.s.execAll(ctx, m.s.forIDs(ids, `
		UPDATE {dmsg} {primary index} SET dm_visible_at = {greatest}({now}, dm_visible_at - ?)
		WHERE `+sidetable.ParkedSQL("dm_visible_at", "{now}")+` AND dm_id IN ?`, sidetable.ParkedFor.Microseconds())...)
}

func (m sideMessages) Remove(ctx context.Context, ids []int64) error {
	// The rows are locked already, but only a locking read sees past a caller's snapshot.
	rows, err := m.queued(ctx, ids, "{for update}")
	if err != nil {
		return err
	}
	return m.s.delete(ctx, m.q, rows)
}

// PromoteSQL is for Postgres. It has IS TRUE, which keeps the planner from searching any index but the primary key.
func (m sideMessages) PromoteSQL(ids string, param func(int64) string) string {
	return m.s.markers.Replace(`
		UPDATE {dmsg} SET dm_visible_at = greatest((SELECT {now}), dm_visible_at - ` + param(sidetable.ParkedFor.Microseconds()) + `)
		FROM (
			SELECT tableoid AS part, ctid AS tid FROM {dmsg} WHERE dm_id = ANY (` + ids + `)
			  AND (dt_lvid = ` + param(m.q.version) + ` AND dm_status IN {queued} AND ` + sidetable.ParkedSQL("dm_visible_at", "(SELECT {now})") + `) IS TRUE
			{skip locked}) locked
		WHERE ctid = locked.tid AND tableoid = locked.part
		RETURNING dm_id`)
}

// Promoted does nothing, because this driver has no notifications.
func (sideMessages) Promoted(int) {}
