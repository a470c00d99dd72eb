package postgres

import (
	"context"
	"errors"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/pgdb"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

// sideConfig places the tables of records, keys and groups.
var sideConfig = sidetable.Config{
	Dialect:    migrate.Postgres,
	Namespace:  "oneq",
	GrantsFrom: grantsFromSQL,
	QueueID: func(name string) string {
		return "SELECT " + queueIDSQL + " FROM pgmq.meta m WHERE m.queue_name = " + name
	},
}

// queueIDSQL is the ID in the side tables of the queue that has the row m in pgmq.meta.
// Unlike a table's OID, it survives a dump and restore.
var queueIDSQL = sidetable.Config{Dialect: migrate.Postgres}.HashSQL("m.queue_name::text", "(extract(epoch FROM m.created_at) * 1000000)::int8")

func (s *store) newSideTables() *sidetable.Tables {
	config := sideConfig
	config.Logger = s.options.Logger
	config.BeforeMigrate = s.prepareMigration
	return sidetable.New(config, sideHost{s})
}

// sideHost implements [sidetable.Host].
type sideHost struct{ *store }

func (h sideHost) Do(ctx context.Context, _ driver.Tx, work func(migrate.Conn) error) error {
	run := func(st statement) error {
		if st.planner = inOrderSQL; strings.HasPrefix(st.sql, "SELECT") {
			// Reads of plain queues run such queries, and must go on while a side table is locked.
			st.lockWait = usualLockWait
		}
		return h.run(ctx, nil, st)
	}
	return work(sideConn{run: run, later: run})
}

func (h sideHost) Transact(ctx context.Context, opts sidetable.TxOptions, work func(*sidetable.Tx) error) error {
	err := h.withTable(ctx, opts.Caller, opts.Queue, func(t *table) error {
		return h.inTransaction(ctx, opts.Caller, opts.NoWait, func(tx *transaction) error {
			queue, err := tx.open(ctx, t)
			if err != nil {
				return err
			}
			return work(queue)
		})
	})
	if err != nil && opts.Sends {
		return storeError(err)
	}
	return err
}

// sideConn implements [migrate.Conn]. later may put a statement off until the next run.
type sideConn struct{ run, later runner }

func (c sideConn) Exec(_ context.Context, query string, args ...any) (int64, error) {
	return 0, c.later(statement{planner: byIndexSQL, sql: query, args: args, scan: ignoreRow})
}

func (c sideConn) Query(_ context.Context, query string, args []any, scan func(migrate.Row) error) error {
	return c.run(statement{planner: byIndexSQL, sql: query, args: args, scan: func(r row) error { return scan(r) }})
}

func ignoreRow(row) error { return nil }

// list is a Peek of records, keys or groups.
func (s *store) list(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	result, err := s.side.List(ctx, req)
	if pgdb.Missing(err) {
		// Either pgmq.meta is missing, and with it the queue, or a side table was dropped.
		s.queues.Delete(req.Queue)
		if _, err := s.table(ctx, req.Tx, req.Queue); err != nil {
			return driver.PeekResult{}, err
		}
		return s.side.List(ctx, req)
	}
	return result, err
}

// prepareSide adds the side tables that the messages need, once it has found the queue.
func (s *store) prepareSide(ctx context.Context, tx driver.Tx, queue string, msgs []driver.Outgoing) error {
	if _, err := s.table(ctx, tx, queue); err != nil {
		return err
	}
	return s.side.Prepare(ctx, tx, sidetable.FeaturesOf(msgs))
}

// removeFormerRows removes the side rows of every earlier queue of this name. The rows
// belong to no queue, so a failure is only logged.
func (s *store) removeFormerRows(ctx context.Context, queue string) {
	if err := s.side.Dropped(ctx, queue); err != nil && !errors.Is(err, driver.ErrNeedsMigration) {
		s.options.Logger.Warn("oneq: cannot remove the records, keys and groups of a dropped queue", "queue", queue, "error", err)
	}
}

// freeKeysAndGroups follows the removal of a queue's messages. A role with no privilege on
// the side tables may still purge.
func (s *store) freeKeysAndGroups(ctx context.Context, queue string) error {
	err := s.side.Purged(ctx, queue)
	if errors.Is(err, driver.ErrNeedsMigration) {
		s.options.Logger.Warn("oneq: the queue is empty, but keys with a window may still be held", "queue", queue, "error", err)
		return nil
	}
	return err
}
