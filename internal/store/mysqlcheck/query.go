package mysqlcheck

import (
	"context"
	"database/sql"
	"strings"

	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Every query here has a LIMIT, which overrides sql_select_limit.

// selectText returns the values of expressions, with NULL as the empty string.
// They travel as bytes, which no character set converts.
func selectText(ctx context.Context, q sqldb.Querier, exprs ...string) ([]string, error) {
	columns, targets, scanned := make([]string, len(exprs)), make([]any, len(exprs)), make([]sql.NullString, len(exprs))
	for i, expr := range exprs {
		columns[i], targets[i] = mysqltext.UTF8Bytes(expr), &scanned[i]
	}
	if err := q.QueryRowContext(ctx, "SELECT "+strings.Join(columns, ", ")+" LIMIT 1").Scan(targets...); err != nil {
		return nil, err
	}
	values := make([]string, len(exprs))
	for i := range scanned {
		values[i] = scanned[i].String
	}
	return values, nil
}

// optionalVariable returns the value of a server variable, or the empty string if the server
// does not have that variable.
func optionalVariable(ctx context.Context, q sqldb.Querier, name string) (string, error) {
	values, err := selectText(ctx, q, "@@"+name)
	if mysqlerr.Is(err, mysqlerr.UnknownVariable) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return values[0], nil
}

// isOn parses a boolean variable, which servers return either as a number or as a word.
func isOn(value string) bool { return value != "" && value != "0" && value != "OFF" }
