package jeus

import (
	"math"
	"slices"
	"strings"
)

// dialect holds all that differs between the databases.
type dialect struct {
	// words are pairs of a marker in a statement and what takes its place.
	words []string
	// tables lists the tables that a name without a schema can reach.
	tables string
	// indexColumns lists the columns of the tables' indexes, in order: the table, the
	// index, whether it is unique, and the column, which is "-" if it cannot be used.
	indexColumns string
	// indexesInTable says that CREATE TABLE can hold the indexes.
	indexesInTable bool
	// keepsBytes tells whether the session passes blobs as they are. If not, they
	// travel in hexadecimal. It is empty if that is not in doubt.
	keepsBytes string
	// tick is the microseconds by which the clock may lag.
	tick int64

	// numbered says that parameters are $1, $2 and so on.
	numbered bool
	// inline says that values are best written into the statement, because a
	// parameter costs a round trip.
	inline bool
	// idList and nameList test for membership of a list, which is one parameter
	// between the two brackets, so that one plan serves lists of any length.
	idList, nameList, brackets string
	// longestList is the most IDs that are still looked up one by one.
	longestList int
	// chains says that one statement can hold several writes, in a WITH, and
	// take their rows from arrays.
	chains bool

	// begin opens a transaction that writes, and beginLook one for lookByIndex.
	begin, beginLook string
	// gate says how calls on a queue keep Purge and Drop out.
	gate gateKind
	// looseLocks says that a locking read takes more than the rows that it finds:
	// the row after a range, and in a caller's transaction the gaps between rows.
	looseLocks bool
	// keepsDeadRows says that an index keeps old entries long enough to slow Read.
	keepsDeadRows bool
	// hasRowSecurity says that policies can hide rows without an error.
	hasRowSecurity bool
	// conflicts are the codes of deadlocks and the like.
	conflicts []string
	// lockTimeouts are the codes of a wait for a lock that ran out, and timeouts
	// those of a statement that ran out of time, whether it waited or not.
	lockTimeouts, timeouts []string
	// refusals are the codes with which a constraint or trigger refuses a row.
	refusals []string
	// denials are the codes for a missing privilege.
	denials []string
	// rollbacks are the codes after which a session has left its transaction.
	rollbacks []string
	// noTable holds the code for a missing table.
	noTable []string
}

var dialects = map[Dialect]*dialect{
	SQLite: {
		words: []string{
			"{serial}", "INTEGER PRIMARY KEY AUTOINCREMENT", "{text}", "VARCHAR(255)", "{tinyint}", "TINYINT", "{blob}", "BLOB",
			"{now}", "CAST(round(unixepoch('subsec') * 1000) AS INTEGER) * 1000",
			// With a bare parameter there, each new value has the statement planned again.
			"LIMIT ?", "LIMIT 0 + ?",
			"{by readiness}", "INDEXED BY {dmsg}_ready", "{by queue}", "INDEXED BY {dmsg}_queue",
			"{unless taken}", "ON CONFLICT DO NOTHING",
		},
		tables: `SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')`,
		indexColumns: `
			SELECT t.name, i.name, i."unique", iif(i.partial, '-', COALESCE(c.name, '-'))
			FROM sqlite_schema t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
			WHERE t.name IN {tables} ORDER BY t.name, i.name, c.seqno`,
		tick:   1000,
		idList: "IN (SELECT value FROM json_each(?))", nameList: "IN (SELECT value FROM json_each(?))", brackets: "[]",
		longestList: math.MaxInt,
		begin:       "BEGIN",
		gate:        writeLock,
	},
	Postgres: {
		words: []string{
			"{serial}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "{text}", "VARCHAR(255)", "{tinyint}", "SMALLINT", "{blob}", "BYTEA",
			"{now}", "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint",
			"{row security}", "(row_security_active('{dmsg}'::regclass) OR row_security_active('{mesge}'::regclass) OR " +
				"row_security_active('{dest}'::regclass) OR row_security_active('{dsub}'::regclass))",
			"{for update}", "FOR UPDATE", "{skip locked}", "FOR UPDATE SKIP LOCKED",
			// This is JSON, which as text depends on no bytea_output.
			"{dt_object}", "convert_from(dt_object, 'UTF8')",
			"{unless taken}", "ON CONFLICT DO NOTHING",
		},
		tables: `SELECT relname FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p', 'v') AND pg_catalog.pg_table_is_visible(oid)`,
		indexColumns: `
			SELECT t.relname, i.relname, indisunique, CASE WHEN indisvalid AND indpred IS NULL THEN COALESCE(attname, '-') ELSE '-' END
			FROM pg_class t JOIN pg_index ON indrelid = t.oid JOIN pg_class i ON i.oid = indexrelid
			CROSS JOIN unnest(indkey) WITH ORDINALITY k (number, place) LEFT JOIN pg_attribute ON attrelid = t.oid AND attnum = number
			WHERE t.relname IN {tables} AND pg_table_is_visible(t.oid) AND place <= indnkeyatts ORDER BY t.relname, i.relname, place`,
		// Clients that get results as text may not read bytea's other format.
		keepsBytes: `current_setting('bytea_output') = 'hex'`,
		numbered:   true,
		idList:     "= ANY (?::bigint[])", nameList: "= ANY (?::text[])", brackets: "{}",
		longestList: math.MaxInt,
		chains:      true,
		// A queue's statistics are always out of date, and a plan that was made for
		// an empty table would scan a full one. These settings last for the
		// transaction, and leave the planner only the index that was meant.
		begin: `BEGIN ISOLATION LEVEL READ COMMITTED;
			SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
			SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL jit = off`,
		// These are two statements and not six, since each poll runs them.
		beginLook: `BEGIN ISOLATION LEVEL READ COMMITTED;
			SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_sort', 'off', true),
			       set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true)`,
		gate:           advisoryLock,
		keepsDeadRows:  true,
		hasRowSecurity: true,
		conflicts:      []string{"40001", "40P01"}, lockTimeouts: []string{"55P03"}, timeouts: []string{"57014"},
		refusals: []string{"23000", "23001", "23503", "23514", "23P01", "P0001", "P0004"},
		denials:  []string{"42501"}, noTable: []string{"42P01"},
	},
	MySQL: {
		words: []string{
			// Text is binary, so that no session's character set can change it.
			"{serial}", "BIGINT AUTO_INCREMENT PRIMARY KEY", "{text}", "VARBINARY(1020)", "{tinyint}", "TINYINT", "{blob}", "LONGBLOB",
			"{engine}", "ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
			"{now}", "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))",
			"{for update}", "FOR UPDATE", "{skip locked}", "FOR UPDATE SKIP LOCKED",
			// A scan would wait for every locked row. Only the form of DELETE that
			// names its table twice takes an index hint, and MariaDB heeds it only if
			// the condition needs more than the key.
			"DELETE FROM {dmsg} {by key} WHERE", "DELETE {dmsg} FROM {dmsg} FORCE INDEX (PRIMARY) WHERE dm_size >= 0 AND",
			"DELETE FROM {mesge} {by key} WHERE", "DELETE {mesge} FROM {mesge} FORCE INDEX (PRIMARY) WHERE mg_length >= 0 AND",
			"{by key}", "FORCE INDEX (PRIMARY)", "{by readiness}", "FORCE INDEX ({dmsg}_ready)", "{by queue}", "FORCE INDEX ({dmsg}_queue)",
			"{ignore}", "IGNORE",
		},
		tables: `SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()`,
		indexColumns: `
			SELECT table_name, index_name, non_unique = 0, COALESCE(column_name, '-') FROM information_schema.statistics
			WHERE table_schema = DATABASE() AND table_name IN {tables} ORDER BY table_name, index_name, seq_in_index`,
		// Clients send a parameter as text, which the server converts from the client's
		// character set to the connection's. In sets such as gbk, their escaping is not
		// safe either.
		keepsBytes: `@@character_set_client = @@character_set_connection AND @@max_prepared_stmt_count > 0
			AND @@character_set_client IN ('utf8mb4', 'utf8mb3', 'utf8', 'latin1', 'binary')`,
		indexesInTable: true,
		inline:         true,
		// MariaDB turns a list of 1,000 into a join.
		longestList: 999,
		begin:       "START TRANSACTION",
		gate:        rowLock,
		looseLocks:  true,
		conflicts:   []string{"1020", "1213", "1412"}, lockTimeouts: []string{"1205"}, timeouts: []string{"1969", "3024"},
		refusals: []string{"1451", "1452", "1644", "3819", "4025"}, denials: []string{"1044", "1142", "1143"},
		rollbacks: []string{"1020", "1206", "1213"}, noTable: []string{"1146"},
	},
}

// markersFor returns what fills in a statement's markers. One that the dialect
// has no word for is left out.
func (d *dialect) markersFor(prefix string) *strings.Replacer {
	var tables, quoted []string
	for _, t := range schema {
		tables, quoted = append(tables, "{"+t.name+"}", prefix+"_"+t.name), append(quoted, "'"+prefix+"_"+t.name+"'")
	}
	tables = append(tables, "{tables}", "("+strings.Join(quoted, ", ")+")")
	words := slices.Clone(d.words)
	for i := 1; i < len(words); i += 2 {
		words[i] = strings.NewReplacer(tables...).Replace(words[i])
	}
	for _, optional := range []string{"{engine}", "{for update}", "{skip locked}", "{by key}", "{by readiness}", "{by queue}", "{ignore}", "{unless taken}"} {
		words = append(words, optional, "")
	}
	words = append(words, "{dt_object}", "dt_object")
	return strings.NewReplacer(slices.Concat(words, tables, statusWords)...)
}

// Each queue has a gate. Any number of transactions pass it to work on the
// queue's current version. Purge and Drop shut it, and so wait for those inside,
// before they end that version. No row is therefore committed to a version that
// has ended, where it would be lost.
type gateKind int

const (
	// writeLock is SQLite's one lock, which serves as every queue's gate.
	writeLock gateKind = iota
	// advisoryLock is a lock on a hash of the name. Postgres lets new sharers of
	// a row lock pass a waiting writer for ever, but not those of this one.
	advisoryLock
	// rowLock is a lock on the queue's destination row.
	rowLock
)
