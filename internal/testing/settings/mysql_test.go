package settings

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	jeusmysql "github.com/oneq-go/queue/drivers/jeus/mysql"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// mysqlSetting is one row of the table.
type mysqlSetting struct {
	// set holds assignments for SET GLOBAL, with a semicolon between them.
	set string
	// refused is the word that the error must have. Without it the contract must hold.
	refused string
	// mendedByURL says that a pool which the driver opens overrides the setting.
	mendedByURL bool
}

var mysqlSettings = []mysqlSetting{
	// How statements are parsed.
	{set: "sql_mode = ''"},
	{set: "sql_mode = 'ANSI'"},
	{set: "sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,IGNORE_SPACE,HIGH_NOT_PRECEDENCE'"},
	{set: "sql_mode = 'NO_BACKSLASH_ESCAPES'"},
	{set: "sql_mode = 'TRADITIONAL,ONLY_FULL_GROUP_BY'"},
	{set: "sql_mode = 'NO_AUTO_VALUE_ON_ZERO,NO_UNSIGNED_SUBTRACTION,PAD_CHAR_TO_FULL_LENGTH,ALLOW_INVALID_DATES'"},
	{set: "sql_safe_updates = 1"},
	{set: "max_prepared_stmt_count = 0"},
	{set: "max_allowed_packet = 1048576"},

	// How values are converted and shown. An administrator's session skips init_connect.
	{set: "init_connect = 'SET collation_connection = utf8_general_ci'"},
	{set: "init_connect = 'SET NAMES latin1'"},
	{set: "init_connect = 'SET NAMES gbk'"},
	{set: "init_connect = 'SET NAMES binary'"},
	{set: "init_connect = 'SET character_set_client = sjis, character_set_connection = ascii, character_set_results = NULL'"},
	{set: "init_connect = 'SET character_set_connection = utf16'"},
	{set: "init_connect = 'SET character_set_results = utf16'", refused: "character_set_results"},
	{set: "character_set_server = latin1"},
	{set: "time_zone = '+13:00'"},
	{set: "init_connect = 'SET timestamp = 1000000000'", refused: "timestamp"},
	{set: "lc_messages = 'de_DE'; lc_time_names = 'ja_JP'; max_error_count = 0; div_precision_increment = 0; group_concat_max_len = 4; max_sort_length = 64"},

	// How IDs are given.
	{set: "auto_increment_increment = 7; auto_increment_offset = 3"},
	{set: "auto_increment_increment = 2; auto_increment_offset = 5"},
	{set: "sql_auto_is_null = 1"},

	// Which rows are seen.
	{set: "sql_select_limit = 10", refused: "sql_select_limit"},
	{set: "sql_select_limit = 1000000"},
	{set: "max_join_size = 10", refused: "max_join_size"},
	{set: "max_join_size = 1000000"},
	{set: "{isolation} = 'READ-UNCOMMITTED'"},
	{set: "{isolation} = 'READ-COMMITTED'"},
	{set: "{isolation} = 'SERIALIZABLE'"},
	{set: "optimizer_switch = 'derived_merge=off,index_condition_pushdown=off,semijoin=off,materialization=off'; sql_buffer_result = 1; big_tables = 1"},

	// How writes are committed and logged.
	{set: "autocommit = 0", refused: "autocommit", mendedByURL: true},
	{set: "init_connect = 'SET autocommit = 0'", refused: "autocommit", mendedByURL: true},
	{set: "completion_type = 'CHAIN'", refused: "completion_type"},
	{set: "completion_type = 'RELEASE'", refused: "completion_type"},
	{set: "binlog_format = 'STATEMENT'", refused: "binlog_format"},
	{set: "binlog_format = 'MIXED'"},
	{set: "binlog_row_image = 'MINIMAL'"},
	{set: "foreign_key_checks = 0; unique_checks = 0"},
	{set: "read_only = 1", refused: "read_only"},
	{set: "{read only} = 1", refused: "read_only"},

	// How tables are made.
	{set: "default_storage_engine = 'MyISAM'; innodb_default_row_format = 'REDUNDANT'; innodb_strict_mode = 0"},
}

var mysqlSettingsOfMariaDB = []mysqlSetting{
	{set: "sql_mode = 'ORACLE'"},
	{set: "sql_mode = 'MSSQL,MAXDB,POSTGRESQL,DB2'"},
	{set: "sql_mode = 'EMPTY_STRING_IS_NULL'"},
	{set: "sql_mode = 'SIMULTANEOUS_ASSIGNMENT,TIME_ROUND_FRACTIONAL'"},
	{set: "old_mode = 'ZERO_DATE_TIME_CAST,IGNORE_INDEX_ONLY_FOR_JOIN'; in_predicate_conversion_threshold = 2"},
	{set: "query_cache_size = 1048576; query_cache_type = 1"},
	{set: "innodb_force_primary_key = 1"},
	{set: "enforce_storage_engine = 'Aria'; sql_mode = ''", refused: "enforce_storage_engine"},
}

var mysqlSettingsOfMySQL = []mysqlSetting{
	{set: "sql_mode = 'TIME_TRUNCATE_FRACTIONAL'"},
	{set: "sql_require_primary_key = 1"},
	{set: "sql_generate_invisible_primary_key = 1; show_gipk_in_create_table_and_information_schema = 0"},
	{set: "range_optimizer_max_mem_size = 1"},
}

// mysqlDrivers has the two ways to each driver: by URL, and on the caller's pool.
var mysqlDrivers = []struct {
	name   string
	byURL  func(context.Context, string) (driver.Driver, error)
	onPool func(context.Context, *sql.DB) (driver.Driver, error)
}{
	{"mysql", mysql.Open, func(ctx context.Context, db *sql.DB) (driver.Driver, error) {
		return mysql.New(ctx, db, mysql.Options{})
	}},
	{"jeus", jeusmysql.Open, func(ctx context.Context, db *sql.DB) (driver.Driver, error) {
		return jeus.New(ctx, db, jeus.Options{Dialect: jeus.MySQL})
	}},
}

func TestMySQLSettings(t *testing.T) {
	t.Parallel()
	server := testserver.New(t, testserver.MySQL, testserver.Config{Settings: map[string]string{
		"log_bin": "binlog", "binlog_format": "ROW", "sync_binlog": "0", "innodb_flush_log_at_trx_commit": "0", "innodb_file_per_table": "0",
		"innodb_doublewrite": "0",
	}})
	// This session is older than every setting, and so has none of them.
	admin := storetest.Must(testserver.DB(t, server.URL()).Conn(t.Context()))(t)
	defer admin.Close()
	mysqlExec(t, admin, `CREATE USER app IDENTIFIED BY 'app'`, "GRANT ALL ON `app%`.* TO app")

	var version string
	storetest.OK(t, admin.QueryRowContext(t.Context(), `SELECT VERSION()`).Scan(&version))
	own, names := mysqlSettingsOfMySQL, strings.NewReplacer("{isolation}", "transaction_isolation", "{read only}", "transaction_read_only")
	if strings.Contains(version, "MariaDB") {
		own, names = mysqlSettingsOfMariaDB, strings.NewReplacer("{isolation}", "tx_isolation", "{read only}", "tx_read_only")
	}
	for row, setting := range append(own, mysqlSettings...) {
		setting.set = names.Replace(setting.set)
		t.Run(setting.set, func(t *testing.T) {
			database := func(name string) string { return fmt.Sprint("app_", name, row) }
			for _, d := range mysqlDrivers {
				mysqlExec(t, admin, "CREATE DATABASE "+database(d.name))
			}
			mysqlSetGlobal(t, admin, setting.set)
			for _, ways := range mysqlDrivers {
				t.Run(ways.name, func(t *testing.T) {
					t.Parallel()
					// The two ways share a database, since making tables takes much of the time.
					source := (&url.URL{Scheme: "mysql", User: url.UserPassword("app", "app"), Host: server.Addr(), Path: database(ways.name)}).String()
					t.Run("on a pool", func(t *testing.T) {
						d, err := ways.onPool(t.Context(), testserver.DB(t, source))
						mysqlJudge(t, d, err, setting.refused)
					})
					t.Run("by URL", func(t *testing.T) {
						refused := setting.refused
						if setting.mendedByURL {
							refused = ""
						}
						d, err := ways.byURL(t.Context(), source)
						mysqlJudge(t, d, err, refused)
					})
				})
			}
		})
	}
}

// mysqlJudge checks the outcome of opening a driver.
func mysqlJudge(t *testing.T, d driver.Driver, err error, refused string) {
	t.Helper()
	if err == nil {
		c := queue.New(d)
		defer c.Close()
		if refused == "" {
			storetest.RoundTrip(t, c)
			return
		}
	}
	if refused == "" || err == nil || !strings.Contains(err.Error(), refused) {
		t.Fatalf("opening gave %v, want a refusal only if it names %q", err, refused)
	}
}

// mysqlSetGlobal makes the assignments, and undoes them when the test ends.
func mysqlSetGlobal(t *testing.T, admin *sql.Conn, assignments string) {
	t.Helper()
	for assignment := range strings.SplitSeq(assignments, "; ") {
		name, _, _ := strings.Cut(assignment, " ")
		mysqlExec(t, admin, fmt.Sprintf("SET @%s = @@GLOBAL.%[1]s", name), "SET GLOBAL "+assignment)
		t.Cleanup(func() { mysqlExec(t, admin, fmt.Sprintf("SET GLOBAL %s = @%[1]s", name)) })
	}
}

func mysqlExec(t *testing.T, admin *sql.Conn, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := admin.ExecContext(context.Background(), statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}
