package driver

import "database/sql"

// Tx is a transaction that the caller owns. A request's Tx is nil unless the
// driver declares [Features.Tx].
//
// The driver does the request's work inside it, and never commits it, rolls it
// back or retries in it. While it stays open it must block no other sender or
// reader, so it updates no shared counter. A driver finds its own kinds with a
// type switch and refuses others with [ErrInvalid].
//
// One exception: if the database has already rolled the transaction back, as
// MySQL does on a deadlock, the driver may end it too, so that the caller's
// later statements fail and do not commit one by one.
type Tx interface {
	// Kind names the type of the transaction, for error messages.
	Kind() string
}

// SQLTx is the [Tx] of package database/sql.
type SQLTx struct {
	Tx *sql.Tx
}

// Kind returns "*sql.Tx".
func (SQLTx) Kind() string { return "*sql.Tx" }
