package sqldb

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/oneq-go/queue/internal/store/connwatch"
)

// ownTx is a transaction that a Runner opens.
type ownTx struct {
	conn      Conn
	pipelined bool
	// unsent holds the statements that go with the next one: at first those that open the
	// transaction, and later those of [ExecLater].
	unsent []string
	// postponed counts the bytes that ExecLater has added to unsent, and room is Runner.Room.
	postponed, room int
	// committing says that a COMMIT may have reached the server.
	committing bool
	// explain is nil, or the function that was passed to [ExplainLater].
	explain func(error) error
}

func (t *ownTx) start(ctx context.Context) error {
	for ; len(t.unsent) > 0; t.unsent = t.unsent[1:] {
		if _, err := t.conn.ExecContext(ctx, t.unsent[0]); err != nil {
			return err
		}
	}
	return nil
}

// withUnsent prepends the unsent statements to query.
func (t *ownTx) withUnsent(query string) string {
	if len(t.unsent) > 0 {
		query = strings.Join(t.unsent, "; ") + "; " + query
		t.unsent, t.postponed = nil, 0
	}
	return query
}

// makeRoom sends the unsent statements by themselves, if query would not fit beside them. A query
// with arguments is prepared, and so must be alone.
func (t *ownTx) makeRoom(ctx context.Context, query string, args []any) error {
	if t.postponed == 0 || t.postponed+len(query) <= t.room && len(args) == 0 {
		return nil
	}
	statements := strings.Join(t.unsent, "; ")
	t.unsent, t.postponed = nil, 0
	_, err := t.conn.ExecContext(ctx, statements)
	return err
}

func (t *ownTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if err := t.makeRoom(ctx, query, args); err != nil {
		return nil, err
	}
	return t.conn.ExecContext(ctx, t.withUnsent(query), args...)
}

func (t *ownTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if err := t.makeRoom(ctx, query, args); err != nil {
		return nil, err
	}
	return t.conn.QueryContext(ctx, t.withUnsent(query), args...)
}

// QueryRowContext cannot return the error of makeRoom, so ExecLater leaves it half the room.
func (t *ownTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return t.conn.QueryRowContext(ctx, t.withUnsent(query), args...)
}

func (t *ownTx) watchedCall() *connwatch.Call { return t.conn.watchedCall() }

// ExecLater runs statements whose results are not needed. A pipelined transaction sends them in
// the round trip of its next statement or of its COMMIT, which then reports their error.
func ExecLater(ctx context.Context, q Querier, statements ...string) error {
	for _, statement := range statements {
		size := len(statement) + len("; ")
		if t, ok := q.(*ownTx); ok && t.pipelined && t.postponed+size <= t.room/2 {
			t.unsent, t.postponed = append(slices.Clip(t.unsent), statement), t.postponed+size
		} else if _, err := q.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// ExplainLater has a pipelined transaction pass its error to explain, before the Runner decides
// whether to add driver.ErrNotStored. The caller of [ExecLater] cannot classify that error
// itself, because another statement or the COMMIT reports it.
func ExplainLater(q Querier, explain func(error) error) {
	if t, ok := q.(*ownTx); ok && t.pipelined {
		t.explain = explain
	}
}

// ExecFinal runs the last statements of a Runner's work function, which must return
// ExecFinal's error and run nothing more. In a pipelined transaction, the COMMIT is sent in
// the same round trip as the last statement.
func ExecFinal(ctx context.Context, q Querier, statements ...string) error {
	for i, statement := range statements {
		if t, ok := q.(*ownTx); ok && t.pipelined && i == len(statements)-1 {
			t.committing = true
			statement += "; COMMIT"
		}
		if _, err := q.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
