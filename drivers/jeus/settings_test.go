package jeus_test

import (
	"bytes"
	"database/sql"
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

var onlyPostgres, onlyMySQL = []jeus.Dialect{jeus.Postgres}, []jeus.Dialect{jeus.MySQL}

// wantDelivered sends messages, and wants them back unchanged under the IDs that Send gave.
func (c client) wantDelivered(queue string, messages []driver.Outgoing) {
	c.tb.Helper()
	ids := must(c.Send(c.ctx, driver.SendRequest{Queue: queue, Messages: messages, Tx: c.tx}))(c.tb).IDs
	got := must(c.Read(c.ctx, driver.ReadRequest{Queue: queue, Max: 10_000, Visibility: time.Hour, Tx: c.tx}))(c.tb).Messages
	if len(got) != len(messages) {
		c.tb.Fatalf("read %d messages, want %d", len(got), len(messages))
	}
	for i, m := range got {
		if m.ID != ids[i] || !bytes.Equal(m.Body, messages[i].Body) || !maps.Equal(m.Headers, messages[i].Headers) {
			c.tb.Fatalf("the message with ID %d came with ID %d, and a body of %d bytes that ends in %q", ids[i], m.ID, len(m.Body), m.Body[max(0, len(m.Body)-8):])
		}
	}
}

func TestMySQLLongBodiesSurviveTheConnectionsCharacterSet(t *testing.T) {
	t.Parallel()
	server := testserver.New(t, testserver.MySQL, testserver.Config{Settings: map[string]string{
		"init_connect": "SET collation_connection = utf8_general_ci", "max_allowed_packet": "1M",
	}})
	admin := onServer(t, jeus.MySQL, server.Database(t))
	admin.open(t, "q")
	// The server does not run init_connect for an administrator.
	d, user := admin.newUser(t)
	admin.grant(t, user, "SELECT, INSERT, UPDATE, DELETE", allTables...)
	long := strings.Repeat("a", 5000)
	messages := []driver.Outgoing{
		{Body: []byte(long + "\xff\x80\xfe")},
		{Body: []byte(long + "😀"), Headers: map[string]string{"k": long + "😀"}},
		// In hexadecimal this is nearly two packets.
		{Body: bytes.Repeat([]byte("\xff😀"), 200_000)},
	}
	d.open(t).wantDelivered("q", messages)
	newClient(t, must(jeus.New(t.Context(), d.db, jeus.Options{Dialect: jeus.MySQL}))(t)).wantDelivered("q", messages)
	admin.open(t).in(d.begin(t, sql.LevelDefault)).wantDelivered("q", messages)
}

// Galera changes the increment between two statements of a transaction. Here the
// last row of an INSERT does.
func TestMySQLKeepsEachBodyWhileTheIDStepChanges(t *testing.T) {
	onEach(t, onlyMySQL, func(t *testing.T, d database) {
		c := d.open(t, "q")
		d.exec(t, `CREATE TRIGGER toggle AFTER INSERT ON oneq_mesge FOR EACH ROW
			SET SESSION auto_increment_increment = IF(NEW.mg_object IN ('255', '511', '599'), 3 - @@auto_increment_increment, @@auto_increment_increment)`)
		messages := make([]driver.Outgoing, 600)
		for i := range messages {
			messages[i].Body = []byte(strconv.Itoa(i))
		}
		c.wantDelivered("q", messages)
		c.wantDelivered("q", messages)
		c.in(d.begin(t, sql.LevelDefault)).wantDelivered("q", messages)
	})
}

func TestRowSecurityThatHidesMessagesIsAnError(t *testing.T) {
	onEach(t, onlyPostgres, func(t *testing.T, admin database) {
		admin.open(t).subscribe("q")
		d, user := admin.newUser(t)
		admin.grant(t, user, "ALL", allTables...)
		c := d.open(t)
		c.send("q", 3)
		for _, table := range allTables[1:] {
			admin.exec(t, "ALTER TABLE oneq_"+table+" ENABLE ROW LEVEL SECURITY")
			remedy := "oneq_" + table + " DISABLE ROW LEVEL SECURITY"
			_, err := c.Metrics(c.ctx, driver.MetricsRequest{Queue: "q"})
			wantError(t, err, remedy)
			_, err = c.Read(c.ctx, driver.ReadRequest{Queue: "q", Max: 1, Visibility: time.Hour})
			wantError(t, err, remedy)
			_, err = c.Publish(c.ctx, driver.PublishRequest{Topic: "news", Messages: outgoing(1), Select: func(string) []int { return []int{0} }})
			wantError(t, err, remedy)
			wantRefusal(t, d.url, remedy)
			admin.exec(t, "ALTER TABLE "+remedy)
		}
		admin.exec(t, "ALTER TABLE oneq_dmsg ENABLE ROW LEVEL SECURITY", "CREATE POLICY every_row ON oneq_dmsg USING (true)")
		c.settle(c.Delete, "q", d.open(t).read("q", 3))
	})
}

func TestSearchPathLeadsToALaterSchemasQueuesOnlyByChoice(t *testing.T) {
	onEach(t, onlyPostgres, func(t *testing.T, d database) {
		d.open(t, "q").send("q", 1)
		d.exec(t, "CREATE SCHEMA tenant")
		both := d.with("search_path=tenant,public")
		wantQueues := func(d database, want int) {
			t.Helper()
			if got := must(d.open(t).List(t.Context(), driver.ListRequest{}))(t).Queues; len(got) != want {
				t.Errorf("the queues are %v, want %d", got, want)
			}
		}
		logOfOpen := func() string {
			var log storetest.Log
			db := testserver.DB(t, strings.TrimPrefix(both.url, "jeus+"))
			newClient(t, must(jeus.New(t.Context(), db, jeus.Options{Dialect: jeus.Postgres, Logger: log.Logger()}))(t)).metrics("q")
			return log.String()
		}
		const share = "COMMENT ON TABLE public.oneq_meta IS 'oneq: shared between schemas'"
		wantRefusal(t, both.url, "search_path=tenant")
		wantRefusal(t, both.url, share)

		// This role could have no tables in the first schema.
		limited, user := d.newUser(t)
		d.exec(t, "GRANT USAGE ON SCHEMA tenant TO "+user)
		d.grant(t, user, "ALL", allTables...)
		wantQueues(limited.with("search_path=tenant,public"), 1)
		// The default path now starts with a schema of the role's own.
		d.exec(t, "CREATE SCHEMA AUTHORIZATION "+user)
		wantQueues(limited, 1)

		// Earlier releases wrote no comment.
		d.exec(t, "COMMENT ON TABLE oneq_meta IS NULL")
		if log := logOfOpen(); !strings.Contains(log, "search_path") {
			t.Errorf("the log has no warning: %s", log)
		}
		d.exec(t, share)
		if log := logOfOpen(); log != "" {
			t.Errorf("the log has %s", log)
		}

		wantQueues(d.with("search_path=tenant"), 0)
		wantQueues(both, 0)
	})
}

// wantForeign wants each call in the transaction to be refused.
func (c client) wantForeign(tx driver.Tx) {
	c.tb.Helper()
	_, sendErr := c.Send(c.ctx, driver.SendRequest{Queue: "q", Messages: outgoing(1), Tx: tx})
	_, readErr := c.Read(c.ctx, driver.ReadRequest{Queue: "q", Max: 1, Visibility: time.Hour, Tx: tx})
	_, deleteErr := c.Delete(c.ctx, driver.SettleRequest{Queue: "q", Leases: []driver.Lease{{ID: 1}}, Tx: tx})
	_, publishErr := c.Publish(c.ctx, driver.PublishRequest{Topic: "news", Messages: outgoing(1), Select: func(string) []int { return []int{0} }, Tx: tx})
	for i, err := range []error{sendErr, readErr, deleteErr, publishErr} {
		if !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), "database") {
			c.tb.Errorf("call %d in another database's transaction gave %v, want an ErrInvalid that says so", i, err)
		}
	}
}

func TestTransactionOnAnotherDatabaseWithTheSameQueueIsRefused(t *testing.T) {
	onEach(t, dialects, func(t *testing.T, d database) {
		c := d.open(t)
		c.subscribe("q")
		others := []database{newDatabase(t, d.dialect)}
		if d.dialect == jeus.Postgres {
			d.exec(t, "CREATE SCHEMA tenant")
			others = append(others, onServer(t, d.dialect, strings.TrimPrefix(d.with("search_path=tenant").url, "jeus+")))
		}
		for _, other := range others {
			other.open(t, "q")
			for _, isolation := range []sql.IsolationLevel{sql.LevelDefault, sql.LevelSerializable} {
				tx := other.begin(t, isolation)
				c.wantForeign(tx)
				check(t, tx.Tx.Commit())
			}
			other.wantRows(t, "oneq_dmsg", 0)
		}
	})
}

func TestSQLiteTransactionMayHaveAttachedTheDriversFileButNotACopy(t *testing.T) {
	onEach(t, dialects[:1], func(t *testing.T, d database) {
		c := d.open(t)
		c.subscribe("q")
		copied := filepath.Join(t.TempDir(), "copy.db")
		must(d.db.ExecContext(c.ctx, "VACUUM INTO ?", copied))(t)
		for _, file := range []string{copied, strings.TrimPrefix(d.url, "sqlite:")} {
			app := newDatabase(t, jeus.SQLite)
			app.db.SetMaxOpenConns(1)
			must(app.db.ExecContext(c.ctx, "ATTACH ? AS queues", file))(t)
			tx := app.begin(t, sql.LevelDefault)
			if file == copied {
				c.wantForeign(tx)
			} else {
				c.in(tx).send("q", 1)
			}
			check(t, tx.Tx.Commit())
		}
		d.wantRows(t, "oneq_dmsg", 1)
	})
}

func TestMySQLTablesOfAnotherEngineAreRefused(t *testing.T) {
	onEach(t, onlyMySQL, func(t *testing.T, d database) {
		check(t, must(driver.Open(t.Context(), d.url))(t).Close())
		d.exec(t, "ALTER TABLE oneq_dmsg ENGINE = MyISAM")
		_, err := jeus.New(t.Context(), d.db, jeus.Options{Dialect: jeus.MySQL, Logger: slog.New(slog.DiscardHandler)})
		wantError(t, err, "run ALTER TABLE oneq_dmsg")
		d.exec(t, strings.Split(err.Error(), ": run ")[1])
		d.open(t, "q").send("q", 1)
	})
}
