package dialect

import "github.com/oneq-go/queue/internal/store/mysqltext"

// MySQL is the dialect of MySQL and MariaDB.
var MySQL = &Dialect{
	markers: []string{
		// Text is stored as binary, so that no connection's character set can change it.
		"{serial}", "BIGINT AUTO_INCREMENT PRIMARY KEY", "{text}", "VARBINARY(1020)", "{tinyint}", "TINYINT", "{blob}", "LONGBLOB",
		"{engine}", "ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
		"{now}", mysqltext.Micros(mysqltext.Now),
		"{for update}", "FOR UPDATE", "{skip locked}", "FOR UPDATE SKIP LOCKED",
		// Force the primary key, because a table scan would wait for every locked row.
		// Only the multi-table form of DELETE accepts an index hint. MariaDB obeys the
		// hint only if the condition uses a column outside the key, hence the always-true
		// comparison.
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
	// character set to the connection's. So the two must be equal. Character sets such
	// as gbk are excluded, because clients cannot escape them safely.
	BinarySafeSQL: `@@character_set_client = @@character_set_connection AND @@max_prepared_stmt_count > 0
			AND @@character_set_client IN ('utf8mb4', 'utf8mb3', 'utf8', 'latin1', 'binary')`,
	IndexesInTable: true,
	InlineValues:   true,
	// MariaDB rewrites an IN list of 1,000 or more values as a join.
	MaxListLength: 999,
	Begin:         "START TRANSACTION",
	QueueLock:     RowLock,
	GapLocks:      true,
}
