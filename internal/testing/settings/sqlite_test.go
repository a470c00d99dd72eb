package settings

import (
	"database/sql"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/jeus"
	_ "github.com/oneq-go/queue/drivers/jeus/sqlite"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

// sqliteCase is a pool's DSN options, and what the driver must say of them.
type sqliteCase struct {
	// options are joined by spaces. Those with a parenthesis are pragmas.
	options       string
	oneConnection bool
	// refused is in the error, and warned in the log.
	refused, warned string
}

// Settings that do not interact share a case, since a round trip is slow under the race detector.
var sqlitePoolCases = []sqliteCase{
	// How statements are planned, what they return, and what is checked.
	{options: "reverse_unordered_selects(1) case_sensitive_like(1) automatic_index(0) analysis_limit(1) _time_format=sqlite _inttotime=1 _texttotime=1 _dqs=0"},
	{options: "count_changes(1) full_column_names(1) short_column_names(0) empty_result_callbacks(1) ignore_check_constraints(1) legacy_alter_table(1) writable_schema(1)"},
	{options: "foreign_keys(1) defer_foreign_keys(1) recursive_triggers(1) cell_size_check(1) trusted_schema(0) _defensive=1 cache=shared"},
	// How writes are cached and logged.
	{options: "journal_mode(WAL) wal_autocheckpoint(1) journal_size_limit(0) synchronous(EXTRA) fullfsync(1) checkpoint_fullfsync(1)"},
	{options: "synchronous(OFF) cache_size(1) temp_store(FILE) threads(4) secure_delete(1)", warned: "synchronous is OFF"},
	{options: "synchronous(NORMAL) cache_spill(0) temp_store(MEMORY) mmap_size(268435456) max_page_count(20000)", warned: "synchronous is NORMAL"},
	{options: "journal_mode(DELETE)", warned: "journal_mode"},
	{options: "journal_mode(OFF)", warned: "journal_mode"},
	// Locks, and which rows are seen.
	{options: "wal_autocheckpoint(0) busy_timeout(60000) _txlock=exclusive read_uncommitted(1)", warned: "wal_autocheckpoint"},
	{options: "cache=shared read_uncommitted(1)", refused: "remove read_uncommitted"},
	{options: "locking_mode(EXCLUSIVE)", refused: "remove locking_mode"},
	{options: "locking_mode(EXCLUSIVE)", oneConnection: true, warned: "locking_mode"},
	{options: "query_only(1)", refused: "remove query_only"},
	{options: "mode=ro", refused: "mode=ro"},
	{options: "max_page_count(20)", refused: "raise max_page_count"},
	{options: "immutable=1", refused: "WAL"},
	{options: "nolock=1", refused: "WAL"},
	{options: "mode=memory", refused: "in memory"},
}

func sqlitePool(t *testing.T, path, options string) *sql.DB {
	t.Helper()
	fields := strings.Fields(options)
	for i, option := range fields {
		if strings.Contains(option, "(") {
			fields[i] = "_pragma=" + option
		}
	}
	file := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: strings.Join(fields, "&")}
	db := storetest.Must(sql.Open("sqlite", file.String()))(t)
	t.Cleanup(func() { db.Close() })
	return db
}

// sqliteFile returns the path of a database that the statements made.
func sqliteFile(t *testing.T, statements string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "queues.db")
	db := sqlitePool(t, path, "")
	storetest.Must(db.ExecContext(t.Context(), statements+"; CREATE TABLE other (id INTEGER)"))(t)
	storetest.OK(t, db.Close())
	return path
}

func TestSQLiteSettingsOfTheCallersPool(t *testing.T) {
	t.Parallel()
	for _, test := range sqlitePoolCases {
		t.Run(test.options, func(t *testing.T) {
			t.Parallel()
			ctx, log := t.Context(), new(storetest.Log)
			db := sqlitePool(t, sqliteFile(t, ""), test.options)
			if test.oneConnection {
				db.SetMaxOpenConns(1)
			}
			d, err := jeus.New(ctx, db, jeus.Options{Dialect: jeus.SQLite, Logger: log.Logger()})
			var c *queue.Client
			if err == nil {
				c = queue.New(d)
				defer c.Close()
				err = sqliteSendOne(t, c)
			}
			if test.refused != "" {
				if err == nil || !strings.Contains(err.Error(), test.refused) {
					t.Fatalf("the first Send gave %v, want a refusal with %q", err, test.refused)
				}
				return
			}
			storetest.OK(t, err)
			storetest.RoundTrip(t, c)
			sqliteKeepsOrder(t, c, nil)
			if !log.Has(test.warned) || test.warned == "" && log.String() != "" {
				t.Errorf("the log is %q, want %q in it", log, test.warned)
			}
		})
	}
}

func sqliteSendOne(t *testing.T, c *queue.Client) error {
	q, err := c.Create(t.Context(), "first")
	if err == nil {
		_, err = q.Send(t.Context(), queue.Outgoing{Body: make([]byte, 64<<10)})
	}
	return err
}

// sqliteKeepsOrder sends runs of messages with different priorities, which take
// another statement than a uniform batch, in a transaction if db is not nil.
func sqliteKeepsOrder(t *testing.T, c *queue.Client, db *sql.DB) {
	t.Helper()
	ctx := t.Context()
	q := storetest.Must(c.Create(ctx, "runs"))(t)
	sender, commit := q.SendBatch, func() error { return nil }
	if db != nil {
		tx := storetest.Must(db.BeginTx(ctx, nil))(t)
		defer func() { _ = tx.Rollback() }()
		sender, commit = q.With(queue.SQLTx(tx)).SendBatch, tx.Commit
	}
	msgs := make([]queue.Outgoing, 21)
	for i := range msgs {
		msgs[i] = queue.Outgoing{Body: []byte(strconv.Itoa(i)), Priority: []queue.Priority{queue.Normal, queue.High}[i/3%2]}
	}
	ids := storetest.Must(sender(ctx, msgs))(t)
	storetest.OK(t, commit())
	stored := storetest.Must(q.Peek(ctx, queue.PeekOptions{}))(t)
	if len(stored) != len(msgs) {
		t.Fatalf("%d messages are stored, want %d", len(stored), len(msgs))
	}
	for i, m := range stored {
		if m.ID != ids[i] || string(m.Body) != strconv.Itoa(i) {
			t.Fatalf("the message at index %d has the ID %d and the body %s, want the ID %d", i, m.ID, m.Body, ids[i])
		}
	}
}

// The driver never sees the pool that such a transaction comes from.
func TestSQLiteSettingsOfTheCallersTransaction(t *testing.T) {
	t.Parallel()
	path := sqliteFile(t, "")
	c := storetest.Open(t, "sqlite:"+path)
	sqliteKeepsOrder(t, c, sqlitePool(t, path, "reverse_unordered_selects(1) count_changes(1) busy_timeout(60000)"))

	tx := storetest.Must(sqlitePool(t, path, "query_only(1)").BeginTx(t.Context(), nil))(t)
	defer func() { _ = tx.Rollback() }()
	if _, err := c.Queue("runs").With(queue.SQLTx(tx)).Send(t.Context(), queue.Outgoing{}); err == nil || !strings.Contains(err.Error(), "remove query_only") {
		t.Errorf("Send gave %v, want a refusal that names query_only", err)
	}
}

// A second connection could never take the lock from the first.
func TestSQLiteRenewalWaitsForAnExclusivePoolsOneConnection(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), sqlitePool(t, sqliteFile(t, ""), "locking_mode(EXCLUSIVE)")
	db.SetMaxOpenConns(1)
	c := queue.New(storetest.Must(jeus.New(ctx, db, jeus.Options{Dialect: jeus.SQLite, Logger: new(storetest.Log).Logger()}))(t))
	defer c.Close()
	storetest.OK(t, sqliteSendOne(t, c))
	q := c.Queue("first")
	receipt := storetest.Must(q.Read(ctx, queue.ReadOptions{}))(t)[0].Receipt

	held := storetest.Must(db.Conn(ctx))(t)
	defer held.Close()
	waits, renewed := db.Stats().WaitCount, make(chan error, 1)
	go func() { renewed <- q.SetVisibility(ctx, time.Hour, receipt) }()
	storetest.Eventually(t, "the renewal asks for a connection", func() bool { return db.Stats().WaitCount > waits || db.Stats().OpenConnections > 1 })
	if open := db.Stats().OpenConnections; open > 1 {
		t.Errorf("the pool has %d connections", open)
	}
	storetest.OK(t, held.Close())
	storetest.OK(t, <-renewed)
}

func TestSQLiteSettingsInTheFile(t *testing.T) {
	t.Parallel()
	for _, pragmas := range []string{
		"page_size=512 auto_vacuum=FULL",
		"page_size=65536 auto_vacuum=INCREMENTAL",
		"encoding='UTF-16le' user_version=7 application_id=7",
		"encoding='UTF-16be' journal_mode=WAL",
	} {
		t.Run(pragmas, func(t *testing.T) {
			t.Parallel()
			c := storetest.Open(t, "sqlite:"+sqliteFile(t, "PRAGMA "+strings.ReplaceAll(pragmas, " ", "; PRAGMA ")))
			storetest.RoundTrip(t, c)
			sqliteKeepsOrder(t, c, nil)
		})
	}
}
