// Package dialect describes how the SQL of SQLite, PostgreSQL and MySQL differs,
// so that the JEUS driver can write most statements once.
package dialect

import (
	"slices"
	"strings"
)

// Dialect holds all that differs between the databases.
type Dialect struct {
	// markers are pairs of a marker in a statement and what takes its place.
	markers []string
	// ListTables lists the tables that a name without a schema can reach.
	ListTables string
	// ListIndexColumns lists the columns of the tables' indexes, in order: the table, the
	// index, whether it is unique, and the column, which is "-" if it cannot be used.
	ListIndexColumns string
	// IndexesInTable says that CREATE TABLE can hold the indexes.
	IndexesInTable bool
	// BinarySafeSQL tells whether the session passes blobs as they are. If not, they
	// travel in hexadecimal. It is empty if that is not in doubt.
	BinarySafeSQL string
	// ClockTick is the microseconds by which the clock may lag.
	ClockTick int64

	// NumberedParams says that parameters are $1, $2 and so on.
	NumberedParams bool
	// InlineValues says that values are best written into the statement, because a
	// parameter costs a round trip.
	InlineValues bool
	// InIDList and InNameList test for membership of a list, which is one parameter
	// between the two brackets, so that one plan serves lists of any length.
	InIDList, InNameList, ListBrackets string
	// MaxListLength is the most IDs that are still looked up one by one.
	MaxListLength int
	// WritableCTEs says that one statement can hold several writes, in a WITH, and
	// take their rows from arrays.
	WritableCTEs bool

	// Begin opens a transaction that writes, and BeginReadOnly one for lookByIndex.
	Begin, BeginReadOnly string
	// QueueLock says how calls on a queue keep Purge and Drop out.
	QueueLock LockKind
	// GapLocks says that a locking read takes more than the rows that it finds:
	// the row after a range, and in a caller's transaction the gaps between rows.
	GapLocks bool
	// KeepsDeadRows says that an index keeps old entries long enough to slow Read.
	KeepsDeadRows bool
	// HasRowSecurity says that policies can hide rows without an error.
	HasRowSecurity bool
}

// Markers returns what fills in a statement's markers. One that the dialect
// has no word for is left out.
func (d *Dialect) Markers(prefix string, tableNames, extra []string) *strings.Replacer {
	var tables, quoted []string
	for _, name := range tableNames {
		tables, quoted = append(tables, "{"+name+"}", prefix+"_"+name), append(quoted, "'"+prefix+"_"+name+"'")
	}
	tables = append(tables, "{tables}", "("+strings.Join(quoted, ", ")+")")
	pairs := slices.Clone(d.markers)
	for i := 1; i < len(pairs); i += 2 {
		pairs[i] = strings.NewReplacer(tables...).Replace(pairs[i])
	}
	for _, optional := range []string{"{engine}", "{for update}", "{skip locked}", "{primary index}", "{ready index}", "{queue index}", "{ignore}", "{on conflict do nothing}"} {
		pairs = append(pairs, optional, "")
	}
	pairs = append(pairs, "{dt_object}", "dt_object")
	return strings.NewReplacer(slices.Concat(pairs, tables, extra)...)
}

// Each queue has a gate. Any number of transactions pass it to work on the
// queue's current version. Purge and Drop shut it, and so wait for those inside,
// before they end that version. No row is therefore committed to a version that
// has ended, where it would be lost.
type LockKind int

const (
	// WriteLock is SQLite's one lock, which serves as every queue's gate.
	WriteLock LockKind = iota
	// AdvisoryLock is a lock on a hash of the name. Postgres lets new sharers of
	// a row lock pass a waiting writer for ever, but not those of this one.
	AdvisoryLock
	// RowLock is a lock on the queue's destination row.
	RowLock
)
