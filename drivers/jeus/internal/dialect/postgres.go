package dialect

import "math"

// Postgres is the dialect of PostgreSQL.
var Postgres = &Dialect{
	markers: []string{
		"{serial}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "{text}", "VARCHAR(255)", "{tinyint}", "SMALLINT", "{blob}", "BYTEA",
		"{now}", "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint",
		"{row security}", "(row_security_active('{dmsg}'::regclass) OR row_security_active('{mesge}'::regclass) OR " +
			"row_security_active('{dest}'::regclass) OR row_security_active('{dsub}'::regclass))",
		"{for update}", "FOR UPDATE", "{skip locked}", "FOR UPDATE SKIP LOCKED",
		// The column holds JSON. Reading it as text makes the result independent of
		// bytea_output.
		"{dt_object}", "convert_from(dt_object, 'UTF8')",
		"{on conflict do nothing}", "ON CONFLICT DO NOTHING", "{overriding system value}", "OVERRIDING SYSTEM VALUE",
	},
	ListTables: `SELECT relname FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p', 'v') AND pg_catalog.pg_table_is_visible(oid)`,
	ListIndexColumns: `
			SELECT t.relname, i.relname, indisunique, CASE WHEN indisvalid AND indpred IS NULL THEN COALESCE(attname, '-') ELSE '-' END
			FROM pg_class t JOIN pg_index ON indrelid = t.oid JOIN pg_class i ON i.oid = indexrelid
			CROSS JOIN unnest(indkey) WITH ORDINALITY k (number, place) LEFT JOIN pg_attribute ON attrelid = t.oid AND attnum = number
			WHERE t.relname IN {tables} AND pg_table_is_visible(t.oid) AND place <= indnkeyatts ORDER BY t.relname, i.relname, place`,
	// Clients that receive results as text may be unable to parse bytea's escape format.
	BinarySafeSQL:  `current_setting('bytea_output') = 'hex'`,
	NumberedParams: true,
	InIDList:       "= ANY (?::bigint[])", InNameList: "= ANY (?::text[])", ListBrackets: "{}",
	MaxListLength: math.MaxInt,
	WritableCTEs:  true,
	// A queue table's statistics are always out of date, and a plan made for an empty
	// table would scan a full one. These settings last for the transaction, and force
	// the planner to use the intended index.
	Begin: `BEGIN ISOLATION LEVEL READ COMMITTED;
			SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
			SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL jit = off`,
	// The same settings as in Begin, but set by one statement, because every poll runs
	// them.
	BeginReadOnly: `BEGIN ISOLATION LEVEL READ COMMITTED;
			SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_sort', 'off', true),
			       set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true)`,
	QueueLock:      AdvisoryLock,
	KeepsDeadRows:  true,
	HasRowSecurity: true,
}
