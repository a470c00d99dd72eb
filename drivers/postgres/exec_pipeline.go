package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/internal/store/connwatch"
)

// pipeline is a transaction of the driver's own, in few round trips. A statement whose
// result is not needed yet is sent together with the next one, as are BEGIN and COMMIT.
type pipeline struct {
	conn     *pgx.Conn
	call     *connwatch.Call
	lockWait time.Duration
	begun    bool
	queued   []statement
	// blind says that the commit depends on no result, so the whole transaction may take one round trip.
	blind bool
}

// runPipeline makes one attempt at a transaction. Every statement runs with [inOrderSQL].
// An error before the commit was sent is an [unsentError].
func (s *store) runPipeline(ctx context.Context, lockWait time.Duration, work func(*pipeline) error) error {
	return s.withWatchedConn(ctx, func(conn *pgx.Conn, call *connwatch.Call) error {
		p := &pipeline{conn: conn, call: call, lockWait: lockWait}
		call.Processing()
		err := work(p)
		if err == nil && !p.begun && !p.blind {
			// A queued check must be able to prevent the commit.
			err = p.flush(ctx, false)
		}
		if err != nil {
			err = unsentError{err}
		} else {
			err = s.side.Explain(p.flush(ctx, true))
		}
		if err != nil {
			call.Waiting()
			rollBack(ctx, conn)
		}
		return err
	})
}

// later queues a statement. Its error is that of the next call of run, or of the commit.
func (p *pipeline) later(st statement) { p.queued = append(p.queued, st) }

func (p *pipeline) run(ctx context.Context, st statement) error {
	p.later(st)
	return p.flush(ctx, false)
}

// flush sends the queued statements, and reads their results.
func (p *pipeline) flush(ctx context.Context, commit bool) (err error) {
	statements, prepared, willPrepare := p.queued, preparedOn(p.conn), false
	p.queued = nil
	defer func() {
		if p.call.Processing(); err != nil {
			for _, st := range statements {
				prepared.forget(st.sql)
			}
		}
	}()
	var args []any
	for _, st := range statements {
		willPrepare, args = prepared.use(st.sql) || willPrepare, append(args, st.args...)
	}
	p.call.Sending("", args)
	var batch pgx.Batch
	if !p.begun {
		if p.begun = true; !willPrepare {
			batch.Queue(beginSQL)
		} else if _, err := p.conn.Exec(ctx, beginWithLockWait(p.lockWait)); err != nil {
			return err
		}
		batch.Queue(inOrderSQL, milliseconds(p.lockWait))
	}
	for _, st := range statements {
		batch.Queue(st.sql, st.args...).Query(func(r pgx.Rows) error {
			defer p.call.Waiting()
			return st.scanAll(watchedRows{r, p.call})
		})
	}
	if commit {
		batch.Queue("COMMIT")
	}
	return p.conn.SendBatch(ctx, &batch).Close()
}
