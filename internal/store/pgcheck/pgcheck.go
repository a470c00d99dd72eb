// Package pgcheck holds what every driver on PostgreSQL checks of its server: settings,
// row-level security, and which database a transaction is on. It also names the SQLSTATE
// error codes. It imports no SQL client, and changes nothing in the database.
package pgcheck

import (
	"context"
	"encoding/json"
	"fmt"
)

// Row is a row of pgx or of database/sql.
type Row interface {
	Scan(dest ...any) error
}

// Query runs a statement that returns one row. Its arguments are strings, and
// its columns are text or boolean.
type Query func(ctx context.Context, sql string, args ...any) Row

// queryJSON decodes the only column of a statement's row into dest.
func queryJSON[T any](ctx context.Context, query Query, dest *T, sql string, args ...any) error {
	var text string
	if err := query(ctx, sql, args...).Scan(&text); err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), dest)
}

// ErrReadOnly is wrapped by the errors of [Writable] that are about the server's state.
var ErrReadOnly error = readOnlyError{}

type readOnlyError struct{}

func (readOnlyError) Error() string { return "the PostgreSQL server is read-only" }

// SQLState returns the code of a write that a read-only server refused, so that a driver
// replaces its connections after this error too.
func (readOnlyError) SQLState() string { return ReadOnlyTransaction }

const (
	standbyRemedy  = "connect to the primary, or list every host in the URL"
	readOnlyRemedy = "turn it off where it was set: in the URL, or with ALTER ROLE, ALTER DATABASE or ALTER SYSTEM ... RESET default_transaction_read_only"
)

// Writable fails, naming the cause and the remedy, unless the connection can write.
func Writable(ctx context.Context, query Query) error {
	var standby, readOnly bool
	err := query(ctx, "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::bool").Scan(&standby, &readOnly)
	switch {
	case err != nil:
		return err
	case standby:
		return fmt.Errorf("%w, because it is a standby: %s", ErrReadOnly, standbyRemedy)
	case readOnly:
		return fmt.Errorf("%w, because default_transaction_read_only is on: %s", ErrReadOnly, readOnlyRemedy)
	}
	return nil
}
