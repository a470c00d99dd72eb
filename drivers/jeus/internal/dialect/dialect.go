// Package dialect describes how the SQL of SQLite, PostgreSQL and MySQL differs,
// so that the JEUS driver can write most statements once.
package dialect

import (
	"slices"
	"strings"
)

// Dialect holds all that differs between the databases.
type Dialect struct {
	// markers alternates a marker, such as {now}, and the SQL that replaces it.
	markers []string
	// ListTables is a query for the tables that an unqualified name can refer to.
	ListTables string
	// ListIndexColumns is a query for the columns of the store's indexes, in index
	// order. Each row has the table, the index, whether the index is unique, and the
	// column. The column is "-" if the driver's queries cannot use it.
	ListIndexColumns string
	// IndexesInTable says that CREATE TABLE can hold the indexes.
	IndexesInTable bool
	// BinarySafeSQL is an expression that is true if the connection transfers blobs
	// unchanged. If it is false, the driver transfers them in hexadecimal. It is empty
	// if the database needs no such check.
	BinarySafeSQL string
	// ClockTick is the resolution of {now} in microseconds, or zero if {now} is exact.
	ClockTick int64

	// NumberedParams says that parameters are $1, $2 and so on.
	NumberedParams bool
	// InlineValues says that values are best written into the statement, because a
	// parameter costs a round trip.
	InlineValues bool
	// InIDList and InNameList replace "IN ?" for a list of IDs or names. The list is
	// passed as one parameter, enclosed in the two characters of ListBrackets, so that
	// one query plan serves lists of any length.
	InIDList, InNameList, ListBrackets string
	// MaxListLength is the longest list of IDs for which the database still uses primary
	// key lookups.
	MaxListLength int
	// PrefersRanges says that consecutive IDs are best selected with BETWEEN, even if that
	// takes a few more statements.
	PrefersRanges bool
	// WritableCTEs says that one statement can hold several writes, in a WITH, and
	// take their rows from arrays.
	WritableCTEs bool

	// Begin starts a transaction that writes. BeginReadOnly starts one for queries that
	// must use an index, and is empty if those need no transaction.
	Begin, BeginReadOnly string
	// QueueLock is the kind of lock that keeps Purge and Drop apart from other calls on
	// a queue.
	QueueLock LockKind
	// GapLocks says that a locking read locks more than the rows that it returns. It
	// also locks the row after a range and, in a caller's transaction, the gaps between
	// rows.
	GapLocks bool
	// KeepsDeadRows says that an index keeps old entries long enough to slow Read.
	KeepsDeadRows bool
	// HasRowSecurity says that policies can hide rows without an error.
	HasRowSecurity bool
}

// Markers returns the replacer that expands the markers in a statement. Each of
// tableNames is a marker for that table's prefixed name, and extra holds more pairs of
// marker and SQL. An optional marker that the dialect does not define expands to
// nothing.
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
	for _, optional := range []string{"{engine}", "{for update}", "{skip locked}", "{primary index}", "{ready index}", "{queue index}", "{ignore}", "{on conflict do nothing}", "{overriding system value}"} {
		pairs = append(pairs, optional, "")
	}
	pairs = append(pairs, "{dt_object}", "dt_object", "{greatest}", "GREATEST")
	return strings.NewReplacer(slices.Concat(pairs, tables, extra)...)
}

// LockKind says how a dialect implements the queue lock. Ordinary calls hold that lock
// shared while they work on the queue's current version. Purge and Drop hold it
// exclusively, and so wait for those calls before they end the version. This ensures
// that no row is committed to an ended version, where it would be lost.
type LockKind int

const (
	// WriteLock is SQLite's database-wide write lock, which covers every queue.
	WriteLock LockKind = iota
	// AdvisoryLock is a Postgres advisory lock on a hash of the queue's name. A row lock
	// would not do: Postgres grants new shared row locks ahead of a waiting exclusive
	// one, which would starve Purge and Drop.
	AdvisoryLock
	// RowLock is a lock on the queue's destination row.
	RowLock
)
