package settings

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	_ "github.com/oneq-go/queue/drivers/jeus/postgres"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// postgresCase is a way to configure a database. Unless it names a refusal, every
// client must keep the contract under it.
type postgresCase struct {
	name string
	// set holds the settings for ALTER DATABASE.
	set []string
	// create holds the options for CREATE DATABASE.
	create string
	// sql runs on the empty database.
	sql string
	// secure runs on each table of a store that exists. The client then logs in
	// with a role that row-level security applies to.
	secure string
	// mode is pgx's default_query_exec_mode. In exec and simple_protocol, values
	// travel as text, which settings can change.
	mode string
	// refusal is what the error must say, and refusedBy lists the clients that
	// give it, where not all do.
	refusal, refusedBy string
}

var postgresCases = []postgresCase{
	// How statements are parsed.
	{set: []string{"standard_conforming_strings = off", "backslash_quote = off", "escape_string_warning = off"}},
	{set: []string{"standard_conforming_strings = off"}, mode: "simple_protocol", refusal: "standard_conforming_strings"},
	{set: []string{"backslash_quote = on"}, mode: "simple_protocol"},
	{set: []string{"array_nulls = off"}, mode: "exec"},
	{set: []string{"transform_null_equals = on", "check_function_bodies = off"}},
	{set: []string{"quote_all_identifiers = on"}},
	{set: []string{"search_path = tenant, public"}, sql: "CREATE SCHEMA tenant"},
	{set: []string{`search_path = "My Schema", pg_catalog`}, sql: `CREATE SCHEMA "My Schema"`},
	{set: []string{"search_path = absent"}, refusal: "search_path", refusedBy: "jeus_url jeus_pool"},

	// How values are converted and shown.
	{set: []string{"bytea_output = escape"}, mode: "exec"},
	{set: []string{"DateStyle = 'German, DMY'"}},
	{set: []string{"DateStyle = 'SQL, DMY'"}, mode: "exec", refusal: "datestyle", refusedBy: "postgres_pool"},
	{set: []string{"IntervalStyle = sql_standard", "extra_float_digits = -15", "xmlbinary = hex"}, mode: "exec"},
	{set: []string{"TimeZone = 'Pacific/Chatham'", "timezone_abbreviations = 'Australia'"}, mode: "exec"},
	{set: []string{"TimeZone = '<-0044>0:44'"}, mode: "simple_protocol"},
	{set: []string{"client_encoding = SQL_ASCII"}},
	{set: []string{"client_encoding = LATIN1"}, refusal: "client_encoding", refusedBy: "postgres_url postgres_pool"},
	{set: []string{"client_encoding = SJIS"}, refusal: "client_encoding"},
	{create: "ENCODING 'SQL_ASCII'"},
	{create: "ENCODING 'LATIN1'", refusal: "encoding", refusedBy: "postgres_url postgres_pool"},
	{create: "ENCODING 'EUC_JP'", refusal: "encoding"},
	{create: "ENCODING 'UTF8' LOCALE_PROVIDER icu ICU_LOCALE 'tr-TR'"},

	// Which rows are seen.
	{set: []string{"default_transaction_isolation = 'repeatable read'"}},
	{set: []string{"default_transaction_isolation = serializable", "default_transaction_deferrable = on"}},
	{set: []string{"default_transaction_read_only = on"}, refusal: "default_transaction_read_only"},
	{name: "row security with no policy", secure: "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY", refusal: "row-level security"},
	{
		name:    "row security that forbids deletes",
		secure:  "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON {table} USING (true); CREATE POLICY d ON {table} AS RESTRICTIVE FOR DELETE USING (false)",
		refusal: "row-level security",
	},
	{name: "row security that allows all", secure: "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON {table} USING (true)"},

	// How writes are logged and stored.
	{name: "publication of all tables", sql: "CREATE PUBLICATION everything FOR ALL TABLES"},
	{set: []string{"synchronous_commit = off", "session_replication_role = replica", "wal_compression = on", "row_security = off"}},
	{set: []string{"default_toast_compression = lz4", "commit_delay = 100", "client_min_messages = debug1"}},

	// Plans, which decide the order in which rows get their IDs and are returned.
	{set: []string{"enable_indexscan = off", "enable_indexonlyscan = off", "enable_nestloop = off", "enable_tidscan = off", "jit = off"}},
	{set: []string{"enable_hashjoin = off", "enable_hashagg = off", "join_collapse_limit = 1", "from_collapse_limit = 1", "work_mem = '64kB'"}},
	{set: []string{"parallel_setup_cost = 0", "parallel_tuple_cost = 0", "min_parallel_table_scan_size = 0", "min_parallel_index_scan_size = 0"}},
	{set: []string{"plan_cache_mode = force_generic_plan", "constraint_exclusion = on", "synchronize_seqscans = off"}},

	// Time limits, wide enough for a loaded machine.
	{set: []string{"statement_timeout = '20s'", "lock_timeout = '10s'", "deadlock_timeout = '10ms'", "idle_in_transaction_session_timeout = '20s'", "idle_session_timeout = '30s'"}},
}

// postgresClients are the ways to open a store at a postgres:// URL.
var postgresClients = []struct {
	name string
	open func(t *testing.T, url string) (*queue.Client, error)
}{
	{"postgres_url", func(t *testing.T, url string) (*queue.Client, error) { return queue.Open(t.Context(), url) }},
	{"postgres_pool", func(t *testing.T, url string) (*queue.Client, error) {
		pool := storetest.Must(pgxpool.New(context.Background(), url))(t)
		t.Cleanup(pool.Close)
		return postgresClient(postgres.New(t.Context(), pool, postgres.Options{}))
	}},
	{"jeus_url", func(t *testing.T, url string) (*queue.Client, error) { return queue.Open(t.Context(), "jeus+"+url) }},
	{"jeus_pool", func(t *testing.T, url string) (*queue.Client, error) {
		return postgresClient(jeus.New(t.Context(), testserver.DB(t, url), jeus.Options{Dialect: jeus.Postgres}))
	}},
}

func postgresClient(d driver.Driver, err error) (*queue.Client, error) {
	if err != nil {
		return nil, err
	}
	return queue.New(d), nil
}

func TestPostgresSettings(t *testing.T) {
	t.Parallel()
	// Nothing here outlives a crash, and a sync for each new table would take most of the time.
	server := testserver.New(t, testserver.Postgres, testserver.Config{Settings: map[string]string{"fsync": "off", "wal_level": "logical"}})
	for _, c := range postgresCases {
		name := c.name + c.create + strings.Join(c.set, ", ")
		t.Run(strings.TrimSpace(name+" "+c.mode), func(t *testing.T) {
			t.Parallel()
			database, url := c.database(t, server)
			for _, client := range postgresClients {
				t.Run(client.name, func(t *testing.T) {
					if c.refusal != "" && (c.refusedBy == "" || strings.Contains(c.refusedBy, client.name)) {
						if err := postgresFirstSend(t, client.open, url); err == nil || !strings.Contains(err.Error(), c.refusal) {
							t.Fatalf("got %v, want an error that names %s", err, c.refusal)
						}
						return
					}
					opened := storetest.Must(client.open(t, url))(t)
					defer func() { storetest.OK(t, opened.Close()) }()
					storetest.RoundTrip(t, opened)
				})
			}
			storetest.OK(t, testserver.Exec(t.Context(), server.URL(), "DROP DATABASE "+database+" WITH (FORCE)"))
		})
	}
}

// postgresFirstSend goes as far toward a stored message as the store allows.
func postgresFirstSend(t *testing.T, open func(*testing.T, string) (*queue.Client, error), url string) error {
	c, err := open(t, url)
	if err != nil {
		return err
	}
	q, err := c.Create(t.Context(), "existing")
	if err == nil {
		_, err = q.Send(t.Context(), queue.Outgoing{})
	}
	return errors.Join(err, c.Close())
}

// database makes the case's database, and returns its name and the clients' URL.
func (c postgresCase) database(t *testing.T, server *testserver.Server) (name, address string) {
	name = "settings_" + strings.ToLower(rand.Text())
	statements := []string{"CREATE DATABASE " + name + " TEMPLATE template0 " + c.create}
	for _, setting := range c.set {
		statements = append(statements, "ALTER DATABASE "+name+" SET "+setting)
	}
	storetest.OK(t, testserver.Exec(t.Context(), server.URL(), statements...))
	u := storetest.Must(url.Parse(server.URL()))(t)
	u.Path = "/" + name
	if c.sql != "" {
		storetest.OK(t, testserver.Exec(t.Context(), u.String(), c.sql))
	}
	if c.secure != "" {
		// JEUS goes first, or its tables would land in the schema oneq, which is the user's name too.
		for _, scheme := range []string{"jeus+", ""} {
			owner := storetest.Must(queue.Open(t.Context(), scheme+u.String()))(t)
			storetest.Must(owner.Create(t.Context(), "existing"))(t)
			storetest.OK(t, owner.Close())
		}
		storetest.OK(t, testserver.Exec(t.Context(), u.String(),
			"CREATE ROLE "+name+" LOGIN PASSWORD 'secret' IN ROLE pg_read_all_data, pg_write_all_data",
			"GRANT CREATE ON SCHEMA pgmq TO "+name, `
			DO $$ DECLARE t regclass; BEGIN
				FOR t IN SELECT oid FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('pgmq', 'oneq', 'public') LOOP
					EXECUTE replace('`+c.secure+`', '{table}', t::text);
				END LOOP;
			END $$`))
		u.User = url.UserPassword(name, "secret")
	}
	if c.mode != "" {
		u.RawQuery += "&default_query_exec_mode=" + c.mode
	}
	return name, u.String()
}
