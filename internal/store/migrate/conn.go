package migrate

import (
	"context"
	"database/sql"
	"strings"

	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Dialect is a kind of SQL database.
type Dialect int

// The dialects. MySQL includes MariaDB.
const (
	Postgres Dialect = iota + 1
	MySQL
	SQLite
)

// Row is a row of a result.
type Row interface {
	Scan(dest ...any) error
}

// Conn runs single statements, which are complete in the store's dialect and must be sent as
// they are. Arguments are int64 or string, and on MySQL there are none. Columns are never NULL,
// and are scanned into *int64 or *string.
type Conn interface {
	// Exec returns the number of rows that the statement affected. On Postgres the number is
	// not used, and may be zero.
	Exec(ctx context.Context, query string, args ...any) (int64, error)
	// Query calls scan for each row.
	Query(ctx context.Context, query string, args []any, scan func(Row) error) error
}

// SQLConn returns the Conn for a connection or transaction of database/sql.
func SQLConn(q sqldb.Querier) Conn { return sqlConn{q} }

type sqlConn struct{ q sqldb.Querier }

func (c sqlConn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return sqldb.Affected(ctx, c.q, query, args...)
}

func (c sqlConn) Query(ctx context.Context, query string, args []any, scan func(Row) error) error {
	return sqldb.Each(ctx, c.q, query, args, func(rows *sql.Rows) error { return scan(rows) })
}

// Denied reports whether a statement failed for lack of a privilege.
func Denied(err error) bool {
	return pgcheck.Code(err) == pgcheck.InsufficientPrivilege || mysqlerr.Denied(err)
}

// QuoteName returns an identifier of Postgres or SQLite in quotes.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// QuoteText returns a string literal of Postgres. It means the same whether
// standard_conforming_strings is on or off.
func QuoteText(text string) string {
	return `E'` + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + `'`
}

// DoBlock returns a Postgres statement that runs a block of PL/pgSQL, whatever text it contains.
func DoBlock(body string) string {
	tag := "$oneq$"
	for strings.Contains(body, tag) {
		tag = tag[:len(tag)-1] + "_$"
	}
	return "DO " + tag + "\n" + body + "\n" + tag
}
