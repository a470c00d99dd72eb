package jeus_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func wantRefusal(t *testing.T, url, cause string) {
	t.Helper()
	d, err := driver.Open(t.Context(), url)
	if err == nil {
		d.Close()
	}
	if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("Open(%q) = %v, want an error with %q and no password", url, err, cause)
	}
}

func TestManyOpenANewStoreAtOnce(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		var group errgroup.Group
		for range 12 {
			group.Go(func() error {
				c, err := driver.Open(t.Context(), d.url)
				if err != nil {
					return err
				}
				if _, err = c.Create(t.Context(), driver.CreateRequest{Queue: "q"}); err == nil {
					_, err = c.Send(t.Context(), driver.SendRequest{Queue: "q", Messages: outgoing(1)})
				}
				return errors.Join(err, c.Close())
			})
		}
		check(t, group.Wait())
		d.wantRows(t, "oneq_meta WHERE server_name = 'oneq' AND version = 1", 1)
		if got := d.open(t).metrics("q").Visible; got != 12 {
			t.Errorf("%d messages, want 12", got)
		}
	})
}

func TestOthersTablesAreRefusedUntouched(t *testing.T) {
	const meta = "_meta (server_name VARCHAR(255), version BIGINT)"
	onEach(t, dialects, func(t *testing.T, d database) {
		d.exec(t,
			"CREATE TABLE broker"+meta, "INSERT INTO broker_meta VALUES ('adminServer', 1)",
			"CREATE TABLE newer"+meta, "INSERT INTO newer_meta VALUES ('oneq', 2)",
			"CREATE TABLE blank"+meta, "CREATE TABLE blank_dest (dt_id BIGINT)",
			"CREATE TABLE OLD_DEST (dt_id BIGINT)",
			"CREATE TABLE odd_meta (anything BIGINT)")
		file := strings.TrimPrefix(d.url, "sqlite:")
		before, _ := os.ReadFile(file)
		for prefix, cause := range map[string]string{
			"broker": `server "adminServer"`, "newer": "format 2", "blank": "blank_meta is empty", "old": "no old_meta", "odd": "another program's",
		} {
			wantRefusal(t, d.with("prefix="+prefix).url, cause)
			if _, err := d.db.ExecContext(t.Context(), "SELECT 1 FROM "+prefix+"_dmsg"); err == nil {
				t.Errorf("%s_dmsg was created", prefix)
			}
		}
		d.wantRows(t, "broker_meta", 1)
		d.wantRows(t, "blank_meta", 0)
		if after, _ := os.ReadFile(file); !bytes.Equal(before, after) {
			t.Error("the file changed")
		}
		d.open(t, "q").send("q", 1)
	})
}

func TestAnotherProgramsMetaTableIsAFormatErrorWithNoAdviceToRepairIt(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		d.exec(t, "CREATE TABLE odd_meta (anything BIGINT)")
		prefixes := []string{"odd"}
		if strings.HasPrefix(d.url, "sqlite:") {
			d.exec(t, "CREATE VIEW broken_meta AS SELECT * FROM gone")
			prefixes = append(prefixes, "broken")
		}
		for _, prefix := range prefixes {
			_, err := driver.Open(t.Context(), d.with("prefix="+prefix).url)
			if !errors.Is(err, driver.ErrFormat) || !strings.Contains(err.Error(), "choose another prefix") || strings.Contains(err.Error(), "doctor") {
				t.Errorf("the prefix %s gave %v", prefix, err)
			}
		}
	})
}

func TestADamagedSQLiteFileIsRefusedWithARemedy(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "q.db")
	check(t, must(driver.Open(t.Context(), "sqlite:"+path))(t).Close())
	const headerBytes = 100
	content := must(os.ReadFile(path))(t)
	clear(content[headerBytes:])
	check(t, os.WriteFile(path, content, 0o600))
	wantRefusal(t, "sqlite:"+path, "restore it from a backup")
}

func TestMySQLSetUpThatDiedHalfWayIsFinished(t *testing.T) {
	onEach(t, []jeus.Dialect{jeus.MySQL}, func(t *testing.T, d database) {
		check(t, must(driver.Open(t.Context(), d.url))(t).Close())
		d.exec(t, "DROP TABLE oneq_dmsg", "UPDATE oneq_meta SET version = 0")
		d.open(t, "q").send("q", 1)
	})
}

func TestPrefixesShareNothing(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		long := strings.Repeat("p", 40)
		a, b := d.open(t, "q"), d.with("prefix="+long).open(t, "q")
		b.send("q", 1)
		if got := a.read("q", 1); len(got) != 0 {
			t.Errorf("read %v under another prefix", got)
		}
		d.wantRows(t, long+"_mesge", 1)
	})
}

func TestFileThatIsNotADatabaseIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	for _, content := range []string{"x", "a,b\n", strings.Repeat("not a database\n", 1000)} {
		dir := t.TempDir()
		path := filepath.Join(dir, "notes.txt")
		check(t, os.WriteFile(path, []byte(content), 0o600))
		wantRefusal(t, "sqlite:"+path, "not a SQLite database")
		if string(must(os.ReadFile(path))(t)) != content || len(must(os.ReadDir(dir))(t)) != 1 {
			t.Errorf("a file of %d bytes, or its directory, changed", len(content))
		}
	}
}

func TestBadURLsAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for url, cause := range map[string]string{
		"sqlite:":                                             "names no file",
		"sqlite::memory:":                                     "memory:",
		"sqlite:" + dir:                                       "not a SQLite database",
		"sqlite:" + dir + "/missing/q.db":                     "cannot create",
		"sqlite:" + dir + "/q.db?prefx=a":                     "prefx",
		"sqlite:" + dir + "/q.db?pool_size=0":                 "pool_size",
		"jeus+sqlite:" + dir + "/q.db?prefix=a;b":             "prefix",
		"jeus+postgres://u:hunter2@127.0.0.1:x/db":            "URL",
		"jeus+postgresql://u:hunter2@127.0.0.1:x/db?prefix=1": "prefix",
		"jeus+mysql://u:hunter2@127.0.0.1:x/db":               "URL",
		"jeus+mariadb://u:hunter2@127.0.0.1:x/":               "URL",
	} {
		wantRefusal(t, url, cause)
	}
	if entries := must(os.ReadDir(dir))(t); len(entries) > 0 {
		t.Errorf("a refused URL made %v", entries)
	}
	for _, options := range []jeus.Options{{}, {Dialect: jeus.SQLite}} {
		if _, err := jeus.New(t.Context(), nil, options); !errors.Is(err, driver.ErrInvalid) {
			t.Errorf("New(nil, %+v) = %v, want ErrInvalid", options, err)
		}
	}
}

func TestSQLitePathIsTakenLiterally(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	database{url: "sqlite:" + dir + "/a b%23c%25é.db"}.open(t, "q")
	must(os.Stat(filepath.Join(dir, "a b#c%é.db")))(t)
}

func TestSQLiteWaitsForTheWriteLockOnlyToWriteAndOnlyWithinTheContext(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t, "q", "empty")
		d.wantRows(t, "pragma_journal_mode WHERE journal_mode = 'wal'", 1)
		tx := d.begin(t, sql.LevelDefault)
		c.in(tx).send("q", 1)

		other := d.open(t, "q")
		if len(other.read("empty", 1))+len(other.read("q", 1))+other.publish("nobody", 1) > 0 || other.metrics("q").Total > 0 {
			t.Error("an open transaction's message was seen")
		}
		brief, cancel := context.WithTimeout(c.ctx, 100*time.Millisecond)
		defer cancel()
		if _, err := other.Send(brief, driver.SendRequest{Queue: "q", Messages: outgoing(1)}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Send = %v, want the context's error", err)
		}
		time.AfterFunc(100*time.Millisecond, func() { _ = tx.Tx.Commit() })
		other.send("q", 1)
		d.wantRows(t, "oneq_mesge", 2)
	})
}

func TestSQLiteWriterGetsATurnBesideAContinuousWriter(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		busy, polite := d.open(t, "q"), d.open(t)
		ctx, stop := context.WithCancel(busy.ctx)
		var group errgroup.Group
		for range 4 {
			group.Go(func() (err error) {
				for err == nil {
					_, err = busy.Send(ctx, driver.SendRequest{Queue: "q", Messages: outgoing(10)})
				}
				return err
			})
		}
		for range 10 {
			time.Sleep(10 * time.Millisecond)
			polite.send("q", 1)
		}
		stop()
		if err := group.Wait(); !errors.Is(err, context.Canceled) {
			t.Errorf("the busy writer ended with %v", err)
		}
	})
}

func TestMySQLKeepsWithinASmallPacketAndFollowsTheIDStep(t *testing.T) {
	t.Parallel()
	server := testserver.New(t, testserver.MySQL, testserver.Config{Settings: map[string]string{
		"max_allowed_packet": "1M", "auto_increment_increment": "3", "sql_mode": "NO_BACKSLASH_ESCAPES,ANSI_QUOTES",
	}})
	c := onServer(t, jeus.MySQL, server.Database(t)).with("interpolateParams=true").open(t, "q")
	_, err := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: []driver.Outgoing{{}, {Body: make([]byte, 2<<20)}}})
	if !errors.Is(err, driver.ErrTooLarge) {
		t.Fatalf("Send of 2 MiB = %v, want ErrTooLarge", err)
	}
	messages := []driver.Outgoing{{Body: make([]byte, 1<<20-4096)}}
	for i := range 1500 {
		messages = append(messages, driver.Outgoing{Body: bytes.Repeat([]byte{byte(i)}, 3000+i)})
	}
	ids := must(c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: messages}))(t).IDs
	got := must(c.Read(c.ctx, driver.ReadRequest{Queue: "q", Max: 2000, Visibility: time.Hour}))(t).Messages
	if len(got) != len(messages) {
		t.Fatalf("read %d messages, want %d", len(got), len(messages))
	}
	for i, m := range got {
		if m.ID != ids[i] || !bytes.Equal(m.Body, messages[i].Body) {
			t.Fatalf("message %d has ID %d and %d bytes, want ID %d and its own %d", i, m.ID, len(m.Body), ids[i], len(messages[i].Body))
		}
	}
}

func TestPostgresWorksBehindATransactionPooler(t *testing.T) {
	t.Parallel()
	d := onServer(t, jeus.Postgres, testserver.PgBouncerURL(t))
	for _, c := range []client{d.open(t), d.open(t)} {
		c.subscribe("a", "b")
		c.publish("news", 2)
		c.settle(c.Delete, "a", c.read("a", 2))
		must(c.Drop(c.ctx, driver.DropRequest{Queue: "b"}))(t)
	}
	if total := d.open(t).metrics("a").Total; total != 4 {
		t.Errorf("Total = %d, want 4", total)
	}
}

func TestLostCommitReplyIsNotReportedAsNotStored(t *testing.T) {
	onEach(t, servers, func(t *testing.T, d database) {
		proxy := testserver.NewProxy(t, strings.TrimPrefix(d.url, "jeus+"))
		c := database{url: "jeus+" + proxy.URL()}.open(t, "q")
		// The protocols' framing tells COMMIT from READ COMMITTED.
		proxy.LoseReply(map[jeus.Dialect]string{jeus.Postgres: "COMMIT\x00", jeus.MySQL: "\x03COMMIT"}[d.dialect])
		if _, err := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: outgoing(1)}); err == nil || errors.Is(err, driver.ErrNotStored) {
			t.Errorf("Send = %v, want an error that promises nothing", err)
		}
		c.send("q", 1)
		d.wantRows(t, "oneq_mesge", 2)
	})
}

func TestEachPackageLinksOnlyItsOwnClient(t *testing.T) {
	t.Parallel()
	clients := map[string]string{"./sqlite": "modernc.org/sqlite", "./postgres": "github.com/jackc/pgx", "./mysql": "github.com/go-sql-driver/mysql", ".": ""}
	for pkg, own := range clients {
		deps := string(must(exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output())(t))
		for _, client := range clients {
			if client != "" && strings.Contains(deps, client) != (client == own) {
				t.Errorf("%s links %s: %v", pkg, client, client != own)
			}
		}
	}
}

// A cancelled call may close its connection, and such a database goes with it.
func TestASQLiteDatabaseThatLastsNoLongerThanItsConnectionIsRefused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{":memory:", "file:shared?mode=memory&cache=shared", ""} {
		db := must(sql.Open("sqlite", name))(t)
		t.Cleanup(func() { db.Close() })
		db.SetMaxOpenConns(1)
		d, err := jeus.New(t.Context(), db, jeus.Options{Dialect: jeus.SQLite})
		if err == nil {
			check(t, d.Close())
		}
		if !errors.Is(err, driver.ErrInvalid) {
			t.Errorf("New on %q = %v, want ErrInvalid", name, err)
		}
		database{db: db}.wantRows(t, "sqlite_schema", 0)
	}
}
