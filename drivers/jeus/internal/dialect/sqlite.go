package dialect

import "math"

// SQLite is the dialect of SQLite.
var SQLite = &Dialect{
	markers: []string{
		"{serial}", "INTEGER PRIMARY KEY AUTOINCREMENT", "{text}", "VARCHAR(255)", "{tinyint}", "TINYINT", "{blob}", "BLOB",
		"{now}", "CAST(round(unixepoch('subsec') * 1000) AS INTEGER) * 1000",
		// If LIMIT is a bare parameter, SQLite plans the statement again for each new
		// value.
		"LIMIT ?", "LIMIT 0 + ?",
		"{ready index}", "INDEXED BY {dmsg}_ready", "{queue index}", "INDEXED BY {dmsg}_queue",
		"{on conflict do nothing}", "ON CONFLICT DO NOTHING", "{greatest}", "max",
	},
	ListTables: `SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')`,
	ListIndexColumns: `
			SELECT t.name, i.name, i."unique", iif(i.partial, '-', COALESCE(c.name, '-'))
			FROM sqlite_schema t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
			WHERE t.name IN {tables} ORDER BY t.name, i.name, c.seqno`,
	ClockTick: 1000,
	InIDList:  "IN (SELECT value FROM json_each(?))", InNameList: "IN (SELECT value FROM json_each(?))", ListBrackets: "[]",
	MaxListLength: math.MaxInt,
	PrefersRanges: true,
	Begin:         "BEGIN",
	QueueLock:     WriteLock,
}
