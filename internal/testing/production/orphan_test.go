package production

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/sqldb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// servers has one backend for each kind of server.
var servers = []backend{{kind: testserver.Postgres}, {kind: testserver.MySQL}}

// lockedRow is a table of one row, and a watched pool that reaches it through a proxy.
type lockedRow struct {
	direct *sql.DB
	proxy  *hookedProxy
	pool   *sqldb.Pool
}

// newLockedRow lets change, which may be nil, alter the watcher's statements.
func newLockedRow(t *testing.T, b backend, change func(*connwatch.Server)) lockedRow {
	direct := b.database(t)
	storetest.OK(t, testserver.Exec(t.Context(), direct, "CREATE TABLE one (n int PRIMARY KEY)", "INSERT INTO one VALUES (1)"))
	r := lockedRow{direct: testserver.DB(t, direct), proxy: newHookedProxy(t, direct)}
	var db *sql.DB
	server, config := pgcheck.Sessions, connwatch.Config{Timeout: time.Second}
	if b.kind == testserver.Postgres {
		db = sqldb.OpenDB(stdlib.GetConnector(*storetest.Must(pgx.ParseConfig(r.proxy.url))(t)), config)
	} else {
		server = mysqlcheck.Sessions
		db = sqldb.OpenDB(storetest.Must(mysql.NewConnector(storetest.Must(testserver.MySQLConfig(r.proxy.url))(t)))(t), config)
	}
	if change != nil {
		change(&server)
	}
	r.pool = sqldb.NewPool(db, &server, slog.Default())
	t.Cleanup(func() {
		r.pool.Close()
		storetest.OK(t, db.Close())
	})
	return r
}

// lock locks the row in a transaction, which it leaves open, and then calls next.
func (r lockedRow) lock(ctx context.Context, next func(sqldb.Conn) error) error {
	return r.pool.Do(ctx, func(conn sqldb.Conn) error {
		for _, statement := range []string{"BEGIN", "UPDATE one SET n = n + 1"} {
			if _, err := conn.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return next(conn)
	})
}

// abandon closes a silent connection whose session has locked the row.
func (r lockedRow) abandon(t *testing.T) {
	storetest.OK(t, r.lock(t.Context(), func(conn sqldb.Conn) error {
		r.proxy.Silence()
		conn.Discard()
		return nil
	}))
}

func (r lockedRow) awaitUnlock(t *testing.T) {
	storetest.Eventually(t, "the row is unlocked", func() bool {
		return r.direct.QueryRow("SELECT n FROM one FOR UPDATE SKIP LOCKED").Scan(new(int)) == nil
	})
}

// An overloaded server answers late, and MariaDB then also leaves sessions out of its list.
func TestASessionIsEndedThoughTheServersListIsFlawed(t *testing.T) {
	t.Parallel()
	const looks = ") s (id, own) WHERE (SELECT nextval('looks'))"
	var wg sync.WaitGroup
	for name, suffix := range map[string]string{
		"once without that session":     looks + " > 1 OR own",
		"twice without the asker's own": looks + " > 2",
		"late":                          ") s UNION ALL SELECT '', false, 'idle', 0 FROM pg_sleep(3)",
	} {
		wg.Go(func() {
			t.Run(name, func(t *testing.T) {
				r := newLockedRow(t, servers[0], func(s *connwatch.Server) { s.Sessions = "SELECT * FROM (" + s.Sessions + suffix })
				storetest.Must(r.direct.Exec("CREATE SEQUENCE looks"))(t)
				r.abandon(t)
				r.awaitUnlock(t)
			})
		})
	}
	wg.Wait()
}

func TestASessionIsEndedThoughTheServerOnceFailedToNameIt(t *testing.T) {
	t.Parallel()
	r := newLockedRow(t, servers[0], func(s *connwatch.Server) {
		s.Identify = "SELECT * FROM (" + s.Identify + ") s WHERE (SELECT 1 / (nextval('looks') - 2)) IS NOT NULL"
	})
	storetest.Must(r.direct.Exec("CREATE SEQUENCE looks"))(t)
	storetest.OK(t, r.pool.Do(t.Context(), func(sqldb.Conn) error { return nil }))
	time.Sleep(1100 * time.Millisecond) // so that the connection is identified again
	r.abandon(t)
	r.awaitUnlock(t)
}

func TestCloseEndsTheSessionOfASilentConnection(t *testing.T) {
	sideBySide(t, servers, func(t *testing.T, b backend) {
		r := newLockedRow(t, b, nil)
		err := r.lock(t.Context(), func(conn sqldb.Conn) error {
			r.proxy.Silence()
			_, err := conn.ExecContext(t.Context(), "COMMIT")
			return err
		})
		if !errors.Is(err, connwatch.ErrSilent) {
			t.Fatalf("the commit gave %v", err)
		}
		r.pool.Close()
		r.awaitUnlock(t)
	})
}

// A transaction needs a second connection, which goes silent before its session is known. The
// sessions that wait for the transaction's lock must not pass for that connection's.
func TestANewConnectionThatGoesSilentIsReplacedThoughOtherSessionsAreBusy(t *testing.T) {
	sideBySide(t, servers, func(t *testing.T, b backend) {
		const marker = "/* identify */"
		r := newLockedRow(t, b, func(s *connwatch.Server) { s.Identify = marker + s.Identify })
		other := storetest.Must(r.direct.Conn(t.Context()))(t)
		defer other.Close()
		if b.kind == testserver.MySQL {
			storetest.Must(other.ExecContext(t.Context(), "SET innodb_lock_wait_timeout = 3600"))(t)
		}
		var waiter sync.WaitGroup
		defer waiter.Wait()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var silenced atomic.Bool
		silence := func(request string) {
			if strings.Contains(request, marker) && !silenced.Swap(true) {
				r.proxy.Silence()
				waiter.Go(func() { _, _ = other.ExecContext(ctx, "UPDATE one SET n = n + 1") }) // it is here only to wait
			}
		}
		storetest.OK(t, start(t, "the transaction", func() error {
			return r.lock(ctx, func(conn sqldb.Conn) error {
				conn.Discard()
				r.proxy.onRequest.Store(&silence)
				return r.pool.Do(ctx, func(sqldb.Conn) error { return nil })
			})
		})())
		if !silenced.Load() {
			t.Error("no connection was silenced")
		}
	})
}

// afterBegin is a tracer that calls a function after each BEGIN.
type afterBegin struct{ call atomic.Pointer[func()] }

func (*afterBegin) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (a *afterBegin) TraceQueryEnd(_ context.Context, conn *pgx.Conn, _ pgx.TraceQueryEndData) {
	if conn.PgConn().TxStatus() == 'T' {
		if call := a.call.Swap(nil); call != nil {
			(*call)()
		}
	}
}

// If a context ends between two statements, pgx leaves the connection open, and its pool closes it.
func TestTheSessionOfACallThatIsCancelledBetweenStatementsIsEnded(t *testing.T) {
	t.Parallel()
	direct := testserver.PostgresURL(t)
	proxy := testserver.NewProxy(t, direct)
	config, tracer := storetest.Must(pgxpool.ParseConfig(proxy.URL()))(t), &afterBegin{}
	config.ConnConfig.Tracer = tracer
	pool := storetest.Must(pgxpool.NewWithConfig(context.Background(), config))(t)
	defer pool.Close()
	c := queue.New(storetest.Must(postgres.New(t.Context(), pool, postgres.Options{}))(t))
	defer func() { storetest.OK(t, c.Close()) }()
	q := storetest.Must(c.Create(t.Context(), "jobs"))(t)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	fault := func() {
		proxy.Silence()
		cancel()
		time.Sleep(100 * time.Millisecond) // for the cancellation to reach the driver
	}
	tracer.call.Store(&fault)
	if _, err := q.Peek(ctx, queue.PeekOptions{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("Peek gave %v", err)
	}
	db := testserver.DB(t, direct)
	storetest.Eventually(t, "no transaction is open", func() bool {
		var n int
		storetest.OK(t, db.QueryRow(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'`).Scan(&n))
		return n == 0
	})
}
