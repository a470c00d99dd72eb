package sqldb

import (
	"context"
	"database/sql"
	"strings"

	"github.com/oneq-go/queue/internal/store/connwatch"
)

// ownTx is a transaction that a Runner opens.
type ownTx struct {
	conn      Conn
	pipelined bool
	// begin holds the statements that open the transaction, until they are sent.
	begin []string
	// committing says that a COMMIT may have reached the server.
	committing bool
}

func (t *ownTx) start(ctx context.Context) error {
	for ; len(t.begin) > 0; t.begin = t.begin[1:] {
		if _, err := t.conn.ExecContext(ctx, t.begin[0]); err != nil {
			return err
		}
	}
	return nil
}

// withBegin prepends the statements that open the transaction to query, unless they have
// already been sent.
func (t *ownTx) withBegin(query string) string {
	if len(t.begin) > 0 {
		query = strings.Join(t.begin, "; ") + "; " + query
		t.begin = nil
	}
	return query
}

func (t *ownTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return t.conn.ExecContext(ctx, t.withBegin(query), args...)
}

func (t *ownTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return t.conn.QueryContext(ctx, t.withBegin(query), args...)
}

func (t *ownTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return t.conn.QueryRowContext(ctx, t.withBegin(query), args...)
}

func (t *ownTx) watchedCall() *connwatch.Call { return t.conn.watchedCall() }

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
