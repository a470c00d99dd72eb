// Package mysqltext writes Go values as SQL literals for MySQL and MariaDB. It
// links no SQL client.
//
// With go-sql-driver's default settings, a statement that has parameters costs a
// PREPARE and its round trip, and the server converts each parameter between the
// session's character sets. So the drivers write values into the statement, as
// numbers and as hexadecimal. These forms mean the same under every character set
// and sql_mode, and cannot carry an SQL injection.
//
// The mysql driver builds its statements from these functions. The jeus driver
// writes statements with placeholders: for MySQL it replaces each string or blob
// argument with [AppendBytes], and reads the clock with Micros(Now).
package mysqltext

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
)

// Now is the time in UTC at which the statement started, whatever the session's time zone.
const Now = "UTC_TIMESTAMP(6)"

// Bytes returns a hexadecimal literal for the bytes of s.
func Bytes(s string) string {
	return "x'" + hex.EncodeToString([]byte(s)) + "'"
}

// BytesList returns the inside of an IN list of hexadecimal literals. The prefix
// goes before each literal, and is empty or names a character set.
func BytesList(prefix string, values []string) string {
	literals := make([]string, len(values))
	for i, value := range values {
		literals[i] = prefix + Bytes(value)
	}
	return strings.Join(literals, ",")
}

// AppendBytes appends a hexadecimal literal for value to text.
func AppendBytes(text, value []byte) []byte {
	return append(hex.AppendEncode(append(text, "x'"...), value), '\'')
}

// AppendBytesOrNull is like [AppendBytes], but appends NULL if value is nil.
func AppendBytesOrNull(text, value []byte) []byte {
	if value == nil {
		return append(text, "NULL"...)
	}
	return AppendBytes(text, value)
}

// QuoteName returns an identifier in backticks, which every sql_mode accepts.
func QuoteName(name string) string {
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

// UTF8Bytes returns an expression for the text of expr as UTF-8 bytes. The server
// does not convert bytes to the session's character set.
func UTF8Bytes(expr string) string {
	return "CONVERT(CONVERT(" + expr + " USING utf8mb4) USING binary)"
}

// Time returns a TIMESTAMP literal. The server would parse a plain string again for each row.
func Time(t time.Time) string {
	return t.UTC().Format("TIMESTAMP '2006-01-02 15:04:05.000000'")
}

// FromNow returns an expression for the time d after the statement's start.
func FromNow(d time.Duration) string {
	if d == 0 {
		return Now
	}
	return fmt.Sprintf("%s + INTERVAL %d MICROSECOND", Now, d.Microseconds())
}

// Micros converts a DATETIME expression to microseconds since 1970. A number
// reaches Go unchanged, whatever the DSN's parseTime and loc options are. The epoch is a
// TIMESTAMP literal for the reason given at [Time].
func Micros(expr string) string {
	return "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', " + expr + ")"
}

// ScanMicros returns a destination for Scan that stores a [Micros] column in t.
// NULL becomes the zero time.
func ScanMicros(t *time.Time) sql.Scanner { return microsScanner{t} }

type microsScanner struct{ to *time.Time }

func (s microsScanner) Scan(value any) error {
	switch n := value.(type) {
	case nil:
		*s.to = time.Time{}
	case int64:
		*s.to = time.UnixMicro(n).UTC()
	default:
		return fmt.Errorf("a time came as %T", value)
	}
	return nil
}
