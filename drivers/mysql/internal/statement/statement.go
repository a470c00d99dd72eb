// Package statement holds the clauses, ID lists and column values from which the
// mysql driver builds its SQL. Statements have no parameters: see package mysqltext.
package statement

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/internal/store/sqldb"
)

// A statement that locks rows forces its index, and also names a column outside
// it, if need be in a condition that is always true. Where the index has every
// column, the server may scan all of it in spite of FORCE INDEX, and lock or wait
// for rows of other queues.

const (
	ForShare  = " LOCK IN SHARE MODE"
	ForUpdate = " FOR UPDATE"
	// SkipLocked and noWait follow forUpdate.
	SkipLocked = " SKIP LOCKED"
	NoWait     = " NOWAIT"
)

// NoSafeUpdates goes before a DELETE that names its table twice, as it must to take
// an index hint. Under sql_safe_updates MariaDB refuses that form for a list of
// keys. To MySQL, which does not, this is a comment.
const NoSafeUpdates = `/*M! SET STATEMENT sql_safe_updates = 0 FOR */ `

// MaxIDs bounds an IN list. From 1,000 values up MariaDB turns one into a
// join, which may scan and lock other rows.
const MaxIDs = 500

// ByIDs returns statement, which ends in IN, once for each run of ids.
func ByIDs(statement string, ids []int64) []string {
	var statements []string
	for part := range slices.Chunk(ids, MaxIDs) {
		statements = append(statements, statement+" ("+sqldb.IDList(part)+")")
	}
	return statements
}

// IDRanges returns, for each run of ids, a condition that id is among them.
// Consecutive IDs become a range, which costs the server one descent of the
// primary key and not one each. A range stops short of its last ID, because the
// server also locks the row after it. If that row is gone it locks the next, so
// a statement that may wait uses ranges only for rows that are locked already.
func IDRanges(ids []int64) []string {
	const shortest = 4
	var conditions []string
	for part := range slices.Chunk(slices.Sorted(slices.Values(ids)), MaxIDs) {
		var (
			spans  strings.Builder
			single []int64
		)
		for len(part) > 0 {
			n := 1
			for n < len(part) && part[n] == part[n-1]+1 {
				n++
			}
			if n > shortest {
				fmt.Fprintf(&spans, "id BETWEEN %d AND %d OR ", part[0], part[n-2])
				part, n = part[n-1:], 1
			}
			single, part = append(single, part[:n]...), part[n:]
		}
		conditions = append(conditions, spans.String()+"id IN ("+sqldb.IDList(single)+")")
	}
	return conditions
}

// SelectIDs runs queries for one column of integers.
func SelectIDs(ctx context.Context, q sqldb.Querier, queries ...string) (ids []int64, err error) {
	for _, query := range queries {
		err := sqldb.Each(ctx, q, query, nil, func(rows *sql.Rows) error {
			var id int64
			err := rows.Scan(&id)
			ids = append(ids, id)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// Exec runs statements and returns the number of rows that they affected.
func Exec(ctx context.Context, q sqldb.Querier, statements ...string) (total int64, err error) {
	for _, statement := range statements {
		n, err := sqldb.Affected(ctx, q, statement)
		if err != nil {
			return 0, err
		}
		total += n
	}
	return total, nil
}
