package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/pgdb"
	"github.com/oneq-go/queue/internal/store/connwatch"
)

// maxTries bounds the repeats of work that lost a race with another client.
const maxTries = 8

// byIndexSQL goes ahead of a statement that must use an index. A prepared
// statement keeps its plan, and one made while the queue was empty would scan
// the table all through the next burst. The settings end with the transaction.
// JIT is off because a plan with no way round a forbidden step looks costly
// enough to compile.
const byIndexSQL = `
	SELECT set_config('enable_seqscan', 'off', true),
	       set_config('enable_bitmapscan', 'off', true),
	       set_config('plan_cache_mode', 'force_generic_plan', true),
	       set_config('jit', 'off', true)`

// inOrderSQL also rules out sorting, which reads every candidate to return a few.
const inOrderSQL = byIndexSQL + `,
	       set_config('enable_sort', 'off', true),
	       set_config('enable_incremental_sort', 'off', true)`

// row is a row of pgx or of database/sql.
type row interface {
	Scan(dest ...any) error
}

// statement is one SQL statement and what to do with its result.
type statement struct {
	// planner is byIndexSQL, inOrderSQL or empty.
	planner string
	sql     string
	args    []any
	// scan is called for each row. What it gathers counts only if the call
	// succeeds, since the commit comes after the rows.
	scan func(row) error
}

// rows is the part that pgx's rows and database/sql's have in common.
type rows interface {
	row
	Next() bool
	Err() error
}

func (st statement) scanAll(r rows) error {
	for r.Next() {
		if err := st.scan(r); err != nil {
			return err
		}
	}
	return r.Err()
}

// into scans a statement's only row.
func into(dest ...any) func(row) error {
	return func(r row) error { return r.Scan(dest...) }
}

// intoIDs gathers a column of message IDs.
func intoIDs(ids *[]int64) func(row) error {
	var id int64
	dest := []any{&id}
	return func(r row) error {
		err := r.Scan(dest...)
		*ids = append(*ids, id)
		return err
	}
}

// run executes a statement in the caller's transaction, or else in its own.
func (s *store) run(ctx context.Context, tx driver.Tx, st statement) error {
	if tx != nil {
		return runInTx(ctx, tx, st)
	}
	return s.runOn(ctx, s.pool, st)
}

// runOn executes and commits a statement in one round trip.
func (s *store) runOn(ctx context.Context, pool *pgxpool.Pool, st statement) error {
	var batch pgx.Batch
	if s.server.strict {
		// At a stricter level, competing readers would fail each other.
		batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	}
	if st.planner != "" {
		batch.Queue(st.planner)
	}
	query := batch.Queue(st.sql, st.args...)
	if s.server.strict {
		batch.Queue("COMMIT")
	}
	return s.withWatchedConn(ctx, pool, func(conn *pgx.Conn, call *connwatch.Call) error {
		call.Sending(st.sql, st.args)
		query.Query(func(r pgx.Rows) error { return st.scanAll(watchedRows{r, call}) })
		return conn.SendBatch(ctx, &batch).Close()
	})
}

// transact runs several statements as one transaction, again after a deadlock.
func (s *store) transact(ctx context.Context, do func(pgx.Tx) error) error {
	for try := 1; ; try++ {
		err := s.withConn(ctx, s.pool, func(conn *pgx.Conn) error {
			return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, do)
		})
		if !pgdb.Conflict(err) || try == maxTries {
			return err
		}
	}
}
