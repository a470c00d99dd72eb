package sidetable

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// session is the tables bound to one connection or transaction.
type session struct {
	*Tables
	conn migrate.Conn
}

// stmt collects the arguments of one statement. Its methods return pieces of SQL. MySQL gets
// literals. The other dialects get one argument for a whole list, so that one prepared statement
// serves every length.
type stmt struct {
	session
	args []any
}

func (s session) stmt() *stmt { return &stmt{session: s} }

func (tx *Tx) stmt() *stmt { return tx.session().stmt() }

// pick returns the text for the store's dialect.
func (t *Tables) pick(postgres, mysql, sqlite string) string {
	return [...]string{migrate.Postgres: postgres, migrate.MySQL: mysql, migrate.SQLite: sqlite}[t.config.Dialect]
}

func (t *Tables) isMySQL() bool { return t.config.Dialect == migrate.MySQL }

// mysqlListLength limits a list in a statement. MariaDB turns an IN list of 1,000 values into a
// join, which may scan and lock other rows.
const mysqlListLength = 500

// chunks divides a list into parts that each fit in a statement.
func chunks[T any](t *Tables, list []T) iter.Seq[[]T] {
	if t.isMySQL() {
		return slices.Chunk(list, mysqlListLength)
	}
	return slices.Chunk(list, math.MaxInt32)
}

func (st *stmt) param(value any, postgresType string) string {
	st.args = append(st.args, value)
	n := strconv.Itoa(len(st.args))
	if st.oneWriter() {
		return "?" + n
	}
	return "$" + n + "::" + postgresType
}

func (st *stmt) int(n int64) string {
	if st.isMySQL() {
		return strconv.FormatInt(n, 10)
	}
	return st.param(n, "bigint")
}

func (st *stmt) text(s string) string {
	if st.isMySQL() {
		return mysqltext.Bytes(s)
	}
	return st.param(s, "text")
}

func (st *stmt) bytes(s string) string {
	if st.isMySQL() {
		return mysqltext.Bytes(s)
	}
	return st.pick("decode(", "", "unhex(") + st.param(hex.EncodeToString([]byte(s)), "text") + st.pick(", 'hex')", "", ")")
}

// limit returns a LIMIT clause. SQLite plans a statement again for each value of a bare parameter.
func (st *stmt) limit(n int) string {
	return st.pick(" LIMIT ", " LIMIT ", " LIMIT 0 + ") + st.int(int64(n))
}

// inIDs returns the part of a condition that follows the column.
func (st *stmt) inIDs(ids []int64) string {
	switch list := sqldb.IDList(ids); st.config.Dialect {
	case migrate.MySQL:
		return " IN (" + list + ")"
	case migrate.SQLite:
		return " IN (SELECT value FROM json_each(" + st.param("["+list+"]", "") + "))"
	default:
		return " = ANY (" + st.param("{"+list+"}", "text::bigint[]") + ")"
	}
}

// inNames is like inIDs, for a column of bytes.
func (st *stmt) inNames(names []string) string {
	switch st.config.Dialect {
	case migrate.MySQL:
		return " IN (" + mysqltext.BytesList("", names) + ")"
	case migrate.SQLite:
		return " IN (SELECT unhex(value) FROM json_each(" + st.param("["+hexList(names, `"`)+"]", "") + "))"
	default:
		return " = ANY (" + st.byteaArray(names) + ")"
	}
}

// withIDs returns a condition for the rows that the messages have in the member table.
func (st *stmt) withIDs(queueID int64, ids []int64) string {
	if st.config.Dialect == migrate.Postgres {
		return st.withEachKey(memberTable, queueID, "message_id", st.bigintArray(ids))
	}
	return `queue_id = ` + st.int(queueID) + ` AND message_id` + st.inIDs(ids)
}

// withNames is like withIDs, for a table whose primary key is the queue and a name.
func (st *stmt) withNames(table string, queueID int64, names []string) string {
	if st.config.Dialect == migrate.Postgres {
		return st.withEachKey(table, queueID, "name", st.byteaArray(names))
	}
	return `queue_id = ` + st.int(queueID) + ` AND name` + st.inNames(names)
}

// withEachKey makes Postgres look each row up by its whole key. Given a list, and statistics
// from when the queue was short, it would read all the queue's rows and filter them. The
// statement may pass over a row that another transaction changes while it runs.
func (st *stmt) withEachKey(table string, queueID int64, column, array string) string {
	return `ctid = ANY (ARRAY(SELECT (SELECT ctid FROM ` + st.table(table) + ` WHERE queue_id = ` + st.int(queueID) + ` AND ` + column + ` = wanted)
		FROM unnest(` + array + `) wanted))`
}

// inGroup returns a condition for the members of a group, by the secondary index. name is an expression.
func (st *stmt) inGroup(queueID int64, name string) string {
	return `name = ` + name + ` AND queue_id = ` + st.int(queueID) + st.pick(" AND "+anyMember, "", "")
}

func (st *stmt) bigintArray(numbers []int64) string {
	return st.param("{"+sqldb.IDList(numbers)+"}", "text::bigint[]")
}

func (st *stmt) byteaArray(names []string) string {
	return st.param("{"+hexList(names, `"\\x`)+"}", "text::bytea[]")
}

func hexList(names []string, open string) string {
	var list []byte
	for i, name := range names {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(hex.AppendEncode(append(list, open...), []byte(name)), '"')
	}
	return string(list)
}

// namedRow is a row to insert: a name and up to three numbers.
type namedRow struct {
	name    string
	numbers [3]int64
}

// values returns the source of an INSERT, which keeps the rows' order. Its columns are the
// queue's ID, the name, and one number for each of prefixes. A prefix is SQL that goes before
// the number.
func (st *stmt) values(queueID int64, rows []namedRow, prefixes ...string) string {
	queue := st.int(queueID)
	var b []byte
	switch st.config.Dialect {
	case migrate.MySQL:
		for _, r := range rows {
			b = mysqltext.AppendBytes(append(append(append(b, ",("...), queue...), ','), []byte(r.name))
			for i, prefix := range prefixes {
				b = strconv.AppendInt(append(append(b, ','), prefix...), r.numbers[i], 10)
			}
			b = append(b, ')')
		}
		return " VALUES " + string(b[1:])
	case migrate.SQLite:
		// Without a WHERE, SQLite would take a following ON CONFLICT for part of a join.
		return " SELECT " + queue + ", " + st.fromJSON(rows, prefixes) + " WHERE true"
	}
	query := " SELECT " + queue + ", unnest(" + st.byteaArray(namesOf(rows)) + ")"
	for n, prefix := range prefixes {
		query += ", " + prefix + "unnest(" + st.column(rows, n) + ")"
	}
	return query
}

// fromJSON returns the columns and the FROM clause of values on SQLite. The rows are the members
// of a JSON object, whose names may repeat. Taking a number out of an array is slow, so a number
// that all rows share is an argument, and a row's only other number is the member's value.
func (st *stmt) fromJSON(rows []namedRow, prefixes []string) string {
	var varying []int
	for n := range prefixes {
		if slices.ContainsFunc(rows, func(r namedRow) bool { return r.numbers[n] != rows[0].numbers[n] }) {
			varying = append(varying, n)
		}
	}
	columns := "unhex(key)"
	for n, prefix := range prefixes {
		switch columns += ", " + prefix; {
		case !slices.Contains(varying, n):
			columns += st.int(rows[0].numbers[n])
		case len(varying) == 1:
			columns += "value"
		default:
			columns += "(value ->> " + strconv.Itoa(n) + ")"
		}
	}
	var b []byte
	for _, r := range rows {
		b = append(hex.AppendEncode(append(b, `,"`...), []byte(r.name)), `":`...)
		switch len(varying) {
		case 0:
			b = append(b, '0')
		case 1:
			b = strconv.AppendInt(b, r.numbers[varying[0]], 10)
		default:
			b = fmt.Appendf(b, "[%d,%d,%d]", r.numbers[0], r.numbers[1], r.numbers[2])
		}
	}
	return columns + " FROM json_each(" + st.param("{"+string(b[1:])+"}", "") + ")"
}

// column returns a Postgres array that has number n of each row.
func (st *stmt) column(rows []namedRow, n int) string {
	numbers := make([]int64, len(rows))
	for i, r := range rows {
		numbers[i] = r.numbers[n]
	}
	return st.bigintArray(numbers)
}

func namesOf(rows []namedRow) []string {
	names := make([]string, len(rows))
	for i, r := range rows {
		names[i] = r.name
	}
	return names
}

func rowsNamed(names []string) []namedRow {
	rows := make([]namedRow, len(names))
	for i, name := range names {
		rows[i].name = name
	}
	return rows
}

// now is the store's clock in Unix microseconds. A subquery is computed once, not for each row.
func (t *Tables) now() string {
	return t.pick("(SELECT (extract(epoch FROM statement_timestamp()) * 1000000)::bigint)", mysqlNow,
		"(SELECT CAST(round(unixepoch('subsec') * 1000) AS INTEGER) * 1000)")
}

var mysqlNow = mysqltext.Micros(mysqltext.Now)

func (t *Tables) table(name string) string { return t.schema.Name(name) }

// byKey names a table in a statement that must use the primary key. On MySQL a scan would wait
// for every row that another transaction has locked.
func (t *Tables) byKey(table string) string {
	return t.table(table) + t.pick("", " FORCE INDEX (PRIMARY)", "")
}

// byIndex names a table in a statement that must use the secondary index.
func (t *Tables) byIndex(table string) string {
	index := t.schema.IndexName(table)
	return t.table(table) + t.pick("", " FORCE INDEX ("+index+")", " INDEXED BY "+index)
}

// deleteFrom starts a DELETE by primary key, up to its first condition. On MySQL only the
// multiple-table form takes an index hint, and MariaDB refuses that form under sql_safe_updates.
// It obeys the hint only if the statement names a number outside the key: the column unkeyed.
func (t *Tables) deleteFrom(table, unkeyed string) string {
	if t.isMySQL() {
		return `/*M! SET STATEMENT sql_safe_updates = 0 FOR */ DELETE ` + t.table(table) + ` FROM ` + t.byKey(table) + ` WHERE ` + unkeyed + ` >= 0 AND `
	}
	return `DELETE FROM ` + t.table(table) + ` WHERE `
}

// selectBytes returns a column of bytes for bytesInto. Postgres sends it in hexadecimal,
// which is the same under every bytea_output.
func (t *Tables) selectBytes(column string) string {
	return t.pick("encode("+column+", 'hex')", column, column)
}

// bytesInto is a destination for a column from selectBytes.
type bytesInto struct{ to *string }

func (st *stmt) exec(ctx context.Context, query string) (int64, error) {
	n, err := st.conn.Exec(ctx, query, st.args...)
	return n, st.explain(err)
}

// LaterConn is a [migrate.Conn] on MySQL that may put a statement off until its next round trip,
// which then reports the statement's error. See [Tables.Explain].
type LaterConn interface {
	migrate.Conn
	ExecLater(ctx context.Context, statement string) error
}

// run is exec without the count.
func (st *stmt) run(ctx context.Context, query string) error {
	if conn, ok := st.conn.(LaterConn); ok {
		return st.explain(conn.ExecLater(ctx, query))
	}
	_, err := st.exec(ctx, query)
	return err
}

// changed runs a statement, and reports whether it changed a row.
func (st *stmt) changed(ctx context.Context, query string) (changed bool, err error) {
	if st.config.Dialect == migrate.Postgres {
		err = st.each(ctx, query+` RETURNING 1::bigint`, func() { changed = true }, new(int64))
		return changed, err
	}
	n, err := st.exec(ctx, query)
	return n > 0, err
}

// each scans each row of a query into dest, and then calls got, which may be nil.
func (st *stmt) each(ctx context.Context, query string, got func(), dest ...any) error {
	var encoded []*string
	for i, d := range dest {
		if b, ok := d.(bytesInto); ok {
			if dest[i] = b.to; st.config.Dialect == migrate.Postgres {
				encoded = append(encoded, b.to)
			}
		}
	}
	return st.explain(st.conn.Query(ctx, query, st.args, func(r migrate.Row) error {
		if err := r.Scan(dest...); err != nil {
			return err
		}
		for _, text := range encoded {
			decoded, err := hex.DecodeString(*text)
			if err != nil {
				return err
			}
			*text = string(decoded)
		}
		if got != nil {
			got()
		}
		return nil
	}))
}

func (t *Tables) explain(err error) error {
	switch {
	case err == nil, errors.Is(err, driver.ErrNeedsMigration):
	case migrate.Denied(err):
		return fmt.Errorf("%w: this role lacks a privilege on the tables of records, keys and groups: have an administrator run oneq migrate --grant ROLE: %w",
			driver.ErrNeedsMigration, err)
	case pgcheck.Code(err) == pgcheck.UndefinedTable, mysqlerr.Is(err, mysqlerr.NoTable), t.oneWriter() && strings.Contains(err.Error(), "no such table"):
		// A table was dropped, or a backup restored. The next call looks at the catalog again.
		t.applied.Store(0)
		t.queues.Clear()
	}
	return err
}

// queueID is [Config.QueueID], but zero for a missing queue.
func (t *Tables) queueID(name string) string { return `COALESCE((` + t.config.QueueID(name) + `), 0)` }

func noQueue(name string) error { return fmt.Errorf("%w: %q", driver.ErrNoQueue, name) }

// sorted sorts a list in place, and removes repeats.
func sorted[T string | int64](list []T) []T {
	slices.Sort(list)
	return slices.Compact(list)
}

// inspect returns those of the messages that are in the queue, by ID.
func (tx *Tx) inspect(ctx context.Context, ids []int64, lock Lock) (map[int64]Message, error) {
	found := make(map[int64]Message, len(ids))
	if len(ids) == 0 {
		return found, nil
	}
	msgs, err := tx.Messages.Inspect(ctx, sorted(slices.Clone(ids)), lock)
	for _, m := range msgs {
		found[m.ID] = m
	}
	return found, err
}

// Explain is for a [migrate.Conn] that puts statements off until the commit. It treats the
// commit's error as that of a statement on the side tables.
func (t *Tables) Explain(err error) error { return t.explain(err) }
