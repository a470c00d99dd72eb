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

// A statement that locks rows must force its index, and must also name a column outside that
// index, if necessary in a condition that is always true. If an index covers every column that
// a statement names, the server may scan the whole index in spite of FORCE INDEX, and then
// lock or wait for rows of other queues.

// Locking clauses, which go at the end of a SELECT.
const (
	ForShare  = " LOCK IN SHARE MODE"
	ForUpdate = " FOR UPDATE"
	// SkipLocked and NoWait go after ForUpdate.
	SkipLocked = " SKIP LOCKED"
	NoWait     = " NOWAIT"
)

// NoSafeUpdates goes before a DELETE in the multiple-table form, which is the only form that
// takes an index hint. With sql_safe_updates on, MariaDB refuses that form for a list of keys.
// MySQL accepts the form, and reads this prefix as a comment.
const NoSafeUpdates = `/*M! SET STATEMENT sql_safe_updates = 0 FOR */ `

// MaxIDs is the most values in an IN list. MariaDB turns a list of 1,000 or more values into a
// join, which may scan and lock other rows.
const MaxIDs = 500

// ByIDs completes a statement that ends in IN. It returns one copy for each chunk of up to
// MaxIDs IDs.
func ByIDs(statement string, ids []int64) []string {
	var statements []string
	for part := range slices.Chunk(ids, MaxIDs) {
		statements = append(statements, statement+" ("+sqldb.IDList(part)+")")
	}
	return statements
}

// IDRanges returns one condition on the id column for each chunk of up to MaxIDs IDs.
// Consecutive IDs become a BETWEEN, which costs the server one lookup in the primary key
// instead of one for each ID.
//
// The server also locks the row after a range, so the last of the consecutive IDs is left out
// of the BETWEEN and listed separately. If that row has been deleted, the server locks the
// next row instead. So a statement that may wait must use ranges only for rows that its
// transaction has already locked.
func IDRanges(ids []int64) []string {
	const shortest = 4
	var conditions []string
	for part := range slices.Chunk(slices.Sorted(slices.Values(ids)), MaxIDs) {
		var (
			spans  strings.Builder
			single []int64
		)
		for run := range sqldb.Consecutive(part) {
			if n := len(run); n > shortest {
				fmt.Fprintf(&spans, "id BETWEEN %d AND %d OR ", run[0], run[n-2])
				run = run[n-1:]
			}
			single = append(single, run...)
		}
		conditions = append(conditions, spans.String()+"id IN ("+sqldb.IDList(single)+")")
	}
	return conditions
}

// SelectIDs runs queries that each select one integer column, and returns all their values.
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
