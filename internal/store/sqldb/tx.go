package sqldb

import (
	"context"
	"database/sql"
	"strings"
)

// ownTx is a transaction that a Runner opens.
type ownTx struct {
	conn      Conn
	pipelined bool
	// begin holds the opening statements until they are sent.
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

// withBegin puts the opening statements before a query, if they are still to be sent.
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

func (t *ownTx) noteRowReceived() { t.conn.noteRowReceived() }

// ExecFinal runs the statements that end a piece of work, which must then return
// ExecFinal's error. In a pipelined transaction the COMMIT travels with the last.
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
