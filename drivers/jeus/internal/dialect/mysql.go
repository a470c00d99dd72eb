package dialect

import "github.com/oneq-go/queue/internal/store/mysqltext"

// MySQL is the dialect of MySQL and MariaDB.
var MySQL = &Dialect{
	markers: []string{
		// Text is binary, so that no session's character set can change it.
		"{serial}", "BIGINT AUTO_INCREMENT PRIMARY KEY", "{text}", "VARBINARY(1020)", "{tinyint}", "TINYINT", "{blob}", "LONGBLOB",
		"{engine}", "ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
		"{now}", mysqltext.Micros(mysqltext.Now),
		"{for update}", "FOR UPDATE", "{skip locked}", "FOR UPDATE SKIP LOCKED",
		// A scan would wait for every locked row. Only the form of DELETE that
		// names its table twice takes an index hint, and MariaDB heeds it only if
		// the condition needs more than the key.
		"DELETE FROM {dmsg} {primary index} WHERE", "DELETE {dmsg} FROM {dmsg} FORCE INDEX (PRIMARY) WHERE dm_size >= 0 AND",
		"DELETE FROM {mesge} {primary index} WHERE", "DELETE {mesge} FROM {mesge} FORCE INDEX (PRIMARY) WHERE mg_length >= 0 AND",
		"{primary index}", "FORCE INDEX (PRIMARY)", "{ready index}", "FORCE INDEX ({dmsg}_ready)", "{queue index}", "FORCE INDEX ({dmsg}_queue)",
		"{ignore}", "IGNORE",
	},
	ListTables: `SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()`,
	ListIndexColumns: `
			SELECT table_name, index_name, non_unique = 0, COALESCE(column_name, '-') FROM information_schema.statistics
			WHERE table_schema = DATABASE() AND table_name IN {tables} ORDER BY table_name, index_name, seq_in_index`,
	// Clients send a parameter as text, which the server converts from the client's
	// character set to the connection's. In sets such as gbk, their escaping is not
	// safe either.
	BinarySafeSQL: `@@character_set_client = @@character_set_connection AND @@max_prepared_stmt_count > 0
			AND @@character_set_client IN ('utf8mb4', 'utf8mb3', 'utf8', 'latin1', 'binary')`,
	IndexesInTable: true,
	InlineValues:   true,
	// MariaDB turns a list of 1,000 into a join.
	MaxListLength: 999,
	Begin:         "START TRANSACTION",
	QueueLock:     RowLock,
	GapLocks:      true,
}
