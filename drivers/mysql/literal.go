package mysql

import (
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

// Statements here have no parameters. With go-sql-driver's default settings a
// parameter costs a PREPARE and its round trip, and is converted between the
// session's character sets. Values are written as numbers and as hexadecimal,
// which mean the same under every character set and sql_mode, and which no
// user's text can break out of.

const (
	// now is the start of the statement, in any time zone.
	now = "UTC_TIMESTAMP(6)"
	// never is workerqueue's empty date. Strict modes refuse the zero date.
	never = "'0001-01-01 00:00:00'"
)

// binary returns a literal of the bytes of s.
func binary(s string) string {
	return "x'" + hex.EncodeToString([]byte(s)) + "'"
}

// binaryList returns the literals for an IN, each after the prefix.
func binaryList(prefix string, values []string) string {
	literals := make([]string, len(values))
	for i, value := range values {
		literals[i] = prefix + binary(value)
	}
	return strings.Join(literals, ",")
}

func appendBinary(sql, value []byte) []byte {
	return append(hex.AppendEncode(append(sql, "x'"...), value), '\'')
}

// appendHeaders appends encoded headers, or NULL for none.
func appendHeaders(sql, headers []byte) []byte {
	if headers == nil {
		return append(sql, "NULL"...)
	}
	return appendBinary(sql, headers)
}

// datetime returns a typed literal. A plain string would be parsed for each row.
func datetime(t time.Time) string {
	return t.UTC().Format("TIMESTAMP '2006-01-02 15:04:05.000000'")
}

// fromNow returns an expression for the time d after the statement's start.
func fromNow(d time.Duration) string {
	if d == 0 {
		return now
	}
	return fmt.Sprintf("%s + INTERVAL %d MICROSECOND", now, d.Microseconds())
}

// micros turns a DATETIME into a number, which reaches Go unchanged whatever
// the DSN's parseTime and loc.
func micros(expr string) string {
	return "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', " + expr + ")"
}

// instant scans a column made by micros. NULL is the zero time.
type instant struct{ to *time.Time }

func (i instant) Scan(value any) error {
	switch n := value.(type) {
	case nil:
		*i.to = time.Time{}
	case int64:
		*i.to = time.UnixMicro(n).UTC()
	default:
		return fmt.Errorf("a time came as %T", value)
	}
	return nil
}

// priorityValue returns workerqueue's number for p: 10 for the most urgent, up to 50.
func priorityValue(p driver.Priority) int {
	return 30 - 10*int(p)
}

// priorityOf undoes priorityValue. Like Friendica, it takes any other number for 30.
func priorityOf(value int) driver.Priority {
	if value%10 != 0 || value < 10 || value > 50 {
		return driver.Normal
	}
	return driver.Priority((30 - value) / 10)
}
