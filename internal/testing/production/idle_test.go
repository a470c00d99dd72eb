package production

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"modernc.org/sqlite"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// idleConsumersAreCheap runs 1,000 consumers, each on a queue of its own. statements
// counts what c has asked of the store so far.
func idleConsumersAreCheap(t *testing.T, c, other *queue.Client, statements func() int64) {
	const consumers, perSecond, window = 1000, 20, 3 * time.Second
	name := func(i int) string { return fmt.Sprint("jobs_", i) }
	for i := range consumers {
		storetest.Must(other.Create(t.Context(), name(i)))(t)
	}
	var got inbox
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for i := range consumers {
		running.Go(func() {
			if err := c.Queue(name(i)).Consume(ctx, got.handle, queue.ConsumeOptions{}); err != nil {
				t.Error(err)
			}
		})
	}
	// The consumers' first Reads take as long as they take.
	storetest.Eventually(t, "the idle consumers make few statements", func() bool {
		start, before := time.Now(), statements()
		time.Sleep(window)
		rate := float64(statements()-before) / time.Since(start).Seconds()
		t.Logf("%.1f statements a second", rate)
		return rate <= perSecond
	})
	var slowest time.Duration
	for i := 0; i < consumers; i += 333 {
		send(t, other.Queue(name(i)), name(i))
		sent := time.Now()
		got.await(t, name(i))
		slowest = max(slowest, time.Since(sent))
	}
	t.Logf("the slowest of four messages from another client came after %v", slowest.Round(time.Millisecond))
}

func TestIdleConsumersAreCheapOnAServer(t *testing.T) {
	for _, b := range backends {
		t.Run(b.String(), func(t *testing.T) {
			// Syncs would only slow the making of the queues.
			settings := map[string]string{"shared_preload_libraries": "pg_stat_statements", "fsync": "off"}
			count := `SELECT sum(calls)::int8 FROM pg_stat_statements`
			var options []string
			if b.kind == testserver.MySQL {
				settings, count = map[string]string{"innodb_flush_log_at_trx_commit": "2"}, `SHOW GLOBAL STATUS LIKE 'Questions'`
			} else if !b.isJEUS {
				options = []string{"poll_only=true"} // A NOTIFY would hide a poll that misses messages.
			}
			plain := testserver.New(t, b.kind, testserver.Config{Settings: settings}).Database(t)
			c, other := storetest.Open(t, b.url(plain, options...)), storetest.Open(t, b.url(plain, options...))
			db := testserver.DB(t, plain)
			var n int64
			dest := []any{new(string), &n}
			if b.kind == testserver.Postgres {
				storetest.Must(db.Exec(`CREATE EXTENSION pg_stat_statements`))(t)
				dest = dest[1:]
			}
			idleConsumersAreCheap(t, c, other, func() int64 {
				storetest.OK(t, db.QueryRow(count).Scan(dest...))
				return n
			})
		})
	}
}

func TestIdleConsumersAreCheapOnSQLite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "queues.db")
	other := storetest.Open(t, "sqlite:"+path)
	var statements atomic.Int64
	db := sql.OpenDB(countingConnector{storetest.Must(sqlite.NewConnector(path))(t), &statements})
	db.SetMaxOpenConns(8)
	t.Cleanup(func() { storetest.OK(t, db.Close()) })
	c := queue.New(storetest.Must(jeus.New(t.Context(), db, jeus.Options{Dialect: jeus.SQLite}))(t))
	t.Cleanup(func() { storetest.OK(t, c.Close()) })
	idleConsumersAreCheap(t, c, other, statements.Load)
}

type countingConnector struct {
	sqldriver.Connector
	statements *atomic.Int64
}

func (c countingConnector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	return countingConn{conn, c.statements}, err
}

// countingConn hides every way to run a statement but Prepare.
type countingConn struct {
	sqldriver.Conn
	statements *atomic.Int64
}

func (c countingConn) Prepare(query string) (sqldriver.Stmt, error) {
	c.statements.Add(1)
	return c.Conn.Prepare(query)
}
