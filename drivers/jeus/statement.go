package jeus

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// statement is SQL that is independent of the dialect. Its text has markers in braces,
// which the dialect expands, and a ? for each argument. The ? for a []int64, an idRange or
// a []string must follow "IN ".
type statement struct {
	text string
	args []any
}

func stmt(text string, args ...any) statement { return statement{text: text, args: args} }

// newMarkers returns the replacer for the markers in this store's statements.
func (s *store) newMarkers() *strings.Replacer {
	names := make([]string, len(schema))
	for i, t := range schema {
		names[i] = t.name
	}
	return s.Markers(s.prefix, names, statusMarkers)
}

// maxInlineBlob is the size of the longest blob that is sent as a literal. Longer blobs
// are sent as parameters.
const maxInlineBlob = 4 << 10

// hexBlob is a blob that is always sent as a hexadecimal literal, whatever its size.
type hexBlob []byte

// render returns a statement in the store's dialect, and its parameters.
func (s *session) render(st statement) (string, []any) {
	rest := s.markers.Replace(st.text)
	text, params := make([]byte, 0, 2*len(rest)), make([]any, 0, len(st.args))
	if s.mysql.MariaDB {
		text = s.appendSettings(text, rest)
	}
	for _, arg := range st.args {
		var before string
		before, rest, _ = strings.Cut(rest, "?")
		if s.InlineValues {
			var done bool
			if text, done = appendLiteral(append(text, before...), arg); !done {
				text, params = append(text, '?'), append(params, arg)
			}
			continue
		}
		place := "?"
		switch list := arg.(type) {
		case []int64:
			before, place, arg = strings.TrimSuffix(before, "IN "), s.InIDList, s.ListBrackets[:1]+sqldb.IDList(list)+s.ListBrackets[1:]
		case idRange:
			text = append(append(text, strings.TrimSuffix(before, "IN ")...), "BETWEEN ? AND ?"...)
			params = append(params, list.first, list.last)
			continue
		case []string:
			// Valid queue and topic names contain no character that needs escaping.
			before, place, arg = strings.TrimSuffix(before, "IN "), s.InNameList, s.ListBrackets[:1]+`"`+strings.Join(list, `","`)+`"`+s.ListBrackets[1:]
		}
		text, params = append(append(text, before...), place...), append(params, arg)
	}
	query := string(append(text, rest...))
	if s.NumberedParams {
		query = sqldb.Numbered(query)
	}
	return query, params
}

// appendSettings appends MariaDB's SET STATEMENT prefix, if the query needs settings of
// its own.
func (s *session) appendSettings(text []byte, query string) []byte {
	// Under sql_safe_updates, MariaDB refuses a DELETE that has an index hint, even if
	// it deletes by key.
	const unsafe = "sql_safe_updates = 0"
	switch deletes := strings.HasPrefix(query, "DELETE"); {
	case deletes && s.noWait:
		return append(text, "SET STATEMENT "+unsafe+", "+noWaitMariaDB+" FOR "...)
	case deletes:
		return append(text, "SET STATEMENT "+unsafe+" FOR "...)
	case s.noWait:
		return append(text, "SET STATEMENT "+noWaitMariaDB+" FOR "...)
	}
	return text
}

// appendLiteral appends arg as a MySQL literal. Strings are written in hexadecimal, so
// that no sql_mode or character set can change their meaning. It returns false for a
// long blob, which must be sent as a parameter.
func appendLiteral(text []byte, arg any) (_ []byte, done bool) {
	switch v := arg.(type) {
	case int64:
		return strconv.AppendInt(text, v, 10), true
	case int:
		return strconv.AppendInt(text, int64(v), 10), true
	case bool:
		return strconv.AppendBool(text, v), true
	case string:
		return mysqltext.AppendBytes(text, []byte(v)), true
	case []byte:
		if len(v) <= maxInlineBlob {
			return mysqltext.AppendBytes(text, v), true
		}
	case hexBlob:
		return mysqltext.AppendBytes(text, v), true
	case []int64:
		return fmt.Appendf(text, "(%s)", sqldb.IDList(v)), true
	case []string:
		separator := byte('(')
		for _, name := range v {
			text, separator = mysqltext.AppendBytes(append(text, separator), []byte(name)), ','
		}
		return append(text, ')'), true
	}
	return text, false
}

// statementContext returns the context for one statement. The SQLite client starts a
// goroutine to watch a cancellable context. That cost is wasted once the session holds
// the write lock, because its statements can no longer block.
func (s *session) statementContext(ctx context.Context) context.Context {
	if s.holdsWriteLock && ctx.Err() == nil {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

// exec runs a statement and returns the number of rows that it affected.
func (s *session) exec(ctx context.Context, st statement) (int64, error) {
	query, params := s.render(st)
	return sqldb.Affected(s.statementContext(ctx), s.conn, query, params...)
}

// insertID runs an INSERT on SQLite, and returns the last ID that it generated.
func (s *session) insertID(ctx context.Context, st statement) (int64, error) {
	query, params := s.render(st)
	result, err := s.conn.ExecContext(s.statementContext(ctx), query, params...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// placeholders returns a list such as "(?, ?), (?, ?)" for a VALUES clause.
func placeholders(rows, columns int) string {
	return sqldb.Repeat("("+sqldb.Repeat("?", columns)+")", rows)
}

// queryEach runs a query and calls scan for each row.
func (s *session) queryEach(ctx context.Context, st statement, scan func(*sql.Rows) error) error {
	st.text += s.querySuffix
	query, params := s.render(st)
	return sqldb.Each(s.statementContext(ctx), s.conn, query, params, scan)
}

// queryOne scans the row of a query that has at most one.
func (s *session) queryOne(ctx context.Context, st statement, dest ...any) (found bool, err error) {
	err = s.queryEach(ctx, st, func(rows *sql.Rows) error {
		found = true
		return rows.Scan(dest...)
	})
	return found, err
}

// queryColumn returns the values of a query of one column.
func queryColumn[T int64 | string](ctx context.Context, s *session, st statement) ([]T, error) {
	var values []T
	err := s.queryEach(ctx, st, func(rows *sql.Rows) error {
		var v T
		err := rows.Scan(&v)
		values = append(values, v)
		return err
	})
	return values, err
}

// combineWithLast runs all the statements but the last, and returns the last for the
// caller to run. If the dialect has writable CTEs, it runs nothing and returns all the
// statements combined into one, which saves round trips. So no statement may depend on
// another's effect.
func (s *session) combineWithLast(ctx context.Context, statements ...statement) (statement, error) {
	writes, last := statements[:len(statements)-1], statements[len(statements)-1]
	if !s.WritableCTEs || len(writes) == 0 {
		for _, write := range writes {
			if _, err := s.exec(ctx, write); err != nil {
				return last, err
			}
		}
		return last, nil
	}
	var (
		steps []string
		args  []any
	)
	for i, write := range writes {
		steps, args = append(steps, "w"+strconv.Itoa(i)+" AS ("+write.text+")"), append(args, write.args...)
	}
	return stmt("WITH "+strings.Join(steps, ", ")+" "+last.text, append(args, last.args...)...), nil
}

// execAll runs statements that do not depend on each other.
func (s *session) execAll(ctx context.Context, statements ...statement) error {
	if len(statements) == 0 {
		return nil
	}
	last, err := s.combineWithLast(ctx, statements...)
	if err == nil {
		_, err = s.exec(ctx, last)
	}
	return err
}

// idRange stands for a list of all the IDs from first to last.
type idRange struct{ first, last int64 }

// idRanges divides ids into runs of consecutive IDs, in ascending order. It reports
// whether the runs are so few that a statement for each costs less than one for the list.
func idRanges(ids []int64) (ranges []idRange, few bool) {
	// A statement costs about as much as finding this many rows by key.
	const rowsPerStatement = 16
	ids = slices.Clone(ids)
	slices.Sort(ids)
	for run := range sqldb.Consecutive(slices.Compact(ids)) {
		if len(ranges) > len(ids)/rowsPerStatement {
			return nil, false
		}
		ranges = append(ranges, idRange{run[0], run[len(run)-1]})
	}
	return ranges, true
}

// forIDs splits ids into lists that the dialect handles well, and returns a statement
// for each list, with the list as its last argument. It returns no statements if ids is
// empty.
func (s *store) forIDs(ids []int64, text string, args ...any) []statement {
	var statements []statement
	if s.PrefersRanges {
		if ranges, few := idRanges(ids); few {
			for _, r := range ranges {
				statements = append(statements, stmt(text, append(args[:len(args):len(args)], r)...))
			}
			return statements
		}
	}
	for len(ids) > 0 {
		n := min(len(ids), s.MaxListLength)
		statements, ids = append(statements, stmt(text, append(args[:len(args):len(args)], ids[:n])...)), ids[n:]
	}
	return statements
}
