package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// This file connects the store to package sidetable, which keeps records, keys and groups.

var (
	sideConfig = sidetable.Config{Dialect: migrate.MySQL, Prefix: "oneq_"}
	sideSchema = sideConfig.Schema()
)

func (s *store) newSideTables() *sidetable.Tables {
	c := sideConfig
	c.QueueID, c.BeforeMigrate, c.AfterMigrate, c.Logger = queueID, s.checkCanMigrate, s.copyGrants, s.logger
	if s.friendica != nil {
		c.QueueID = queueOrCommandID
	}
	return sidetable.New(c, sideHost{s})
}

// queueIDColumn is a queue's ID in the side tables, given its row oq of oneq_queues.
var queueIDColumn = sideConfig.HashSQL("oq.name", mysqltext.Micros("oq.created"))

func queueID(name string) string {
	return `SELECT ` + queueIDColumn + ` FROM oneq_queues oq WHERE oq.name = ` + name
}

// queueOrCommandID is queueID for a store with Friendica's commands. Every name that is not
// portable is a command, which always exists. The pattern is matched against hexadecimal,
// because MySQL refuses a regular expression on bytes.
func queueOrCommandID(name string) string {
	portable := fmt.Sprintf(`^(3[0-9]|5F|6[1-9A-F]|7[0-9A]){1,%d}$`, limits.Name)
	return fmt.Sprintf(`IF(CONVERT(HEX(%s) USING ascii) REGEXP CONVERT(%s USING ascii), (%s), %s)`,
		name, mysqltext.Bytes(portable), queueID(name), sideConfig.HashSQL(name, "0"))
}

// checkKeysAndGroups refuses keys and groups on a Friendica command. ErrInvalid makes the core
// send the other callers' messages of the batch again.
func (s *store) checkKeysAndGroups(t table, queue string, msgs []driver.Outgoing, held []driver.HeldKey) error {
	if t == s.own || len(held) == 0 && sidetable.FeaturesOf(msgs) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %w: %q is a Friendica command, and Friendica's workers know nothing of keys and groups: use a queue with a lower-case name",
		driver.ErrInvalid, errors.ErrUnsupported, queue)
}

// sideHost implements sidetable.Host.
type sideHost struct{ *store }

func (h sideHost) Do(ctx context.Context, _ driver.Tx, work func(migrate.Conn) error) error {
	return h.runner.Auto(ctx, nil, func(q sqldb.Querier) error { return work(migrate.SQLConn(q)) })
}

func (h sideHost) Transact(ctx context.Context, opts sidetable.TxOptions, work func(*sidetable.Tx) error) error {
	t, err := h.table(opts.Queue)
	if err != nil {
		return err
	}
	if opts.Caller != nil {
		if err := h.checkKnown(ctx, opts.Caller, t, opts.Queue); err != nil {
			return err
		}
	}
	err = h.transact(ctx, opts, func(q sqldb.Querier) error {
		tx, err := h.lockForSideTables(ctx, q, t, opts.Queue, statement.ForShare)
		if err != nil {
			return err
		}
		tx.NoWait = opts.NoWait
		return work(tx)
	})
	if errors.Is(err, driver.ErrNoQueue) {
		h.known.Delete(opts.Queue)
	}
	return err
}

// transact runs work atomically, in the caller's transaction or in one of the driver's own. It
// does not use opts.Queue.
func (s *store) transact(ctx context.Context, opts sidetable.TxOptions, work func(sqldb.Querier) error) error {
	run := s.runner.Tx
	if opts.Sends {
		run = s.runner.StoreTx
	}
	return run(ctx, opts.Caller, func(q sqldb.Querier) error {
		if err := s.checkLocation(ctx, q); err != nil {
			return err
		}
		return withSavepoint(ctx, q, func() error { return classifyRefusal(work(q)) })
	})
}

// lockForSideTables locks a queue's row with the given clause, which blocks Drop, and returns
// the transaction q as package sidetable takes it.
func (s *store) lockForSideTables(ctx context.Context, q sqldb.Querier, t table, queue, lock string) (*sidetable.Tx, error) {
	query := queueID(mysqltext.Bytes(queue)) + lock
	if t != s.own {
		query = `SELECT ` + queueOrCommandID(mysqltext.Bytes(queue))
	}
	var id int64
	err := scanQueue(ctx, q, queue, query, &id)
	return s.sideTx(q, t, queue, id), err
}

// lockedQueueIDs returns the IDs of queues whose rows the transaction has locked. Without a
// locking clause, the caller's transaction would read its snapshot.
func lockedQueueIDs(ctx context.Context, q sqldb.Querier, queues []string) (map[string]int64, error) {
	ids := make(map[string]int64, len(queues))
	return ids, sqldb.Each(ctx, q, `
		SELECT oq.name, `+queueIDColumn+` FROM oneq_queues oq FORCE INDEX (PRIMARY)
		WHERE oq.name IN (`+mysqltext.BytesList("", queues)+`)`+statement.ForShare, nil,
		func(rows *sql.Rows) error {
			var (
				name string
				id   int64
			)
			err := rows.Scan(&name, &id)
			ids[name] = id
			return err
		})
}

func (s *store) sideTx(q sqldb.Querier, t table, queue string, id int64) *sidetable.Tx {
	sqldb.ExplainLater(q, s.side.Explain)
	return &sidetable.Tx{
		Tables: s.side, Conn: sideConn{migrate.SQLConn(q), q}, Messages: sideMessages{s, q, t, queue},
		Queue: queue, QueueID: id, InCallerTx: isCallerTx(q),
	}
}

// sideConn implements sidetable.LaterConn.
type sideConn struct {
	migrate.Conn
	q sqldb.Querier
}

func (c sideConn) ExecLater(ctx context.Context, statement string) error {
	return sqldb.ExecLater(ctx, c.q, statement)
}
