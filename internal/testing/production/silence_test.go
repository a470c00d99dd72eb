package production

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/sqldb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// fillPool leaves several connections idle in the client's pool.
func fillPool(t *testing.T, c *queue.Client) {
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			if _, err := c.List(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func outlastSilence(t *testing.T, b backend, open func(url string) *queue.Client) {
	direct := b.database(t)
	proxy := testserver.NewProxy(t, direct)
	sender := storetest.Must(storetest.Open(t, b.url(direct)).Create(t.Context(), "jobs"))(t)
	c := open(proxy.URL())
	var got inbox
	consume(t, c.Queue("jobs"), queue.ConsumeOptions{Visibility: 5 * time.Second}, got.handle)
	send(t, sender, "before")
	got.await(t, "before")
	fillPool(t, c)

	proxy.Silence()
	send(t, sender, "after")
	got.await(t, "after")
	storetest.Eventually(t, "the client sends again", func() bool {
		return start(t, "Send", func() error {
			_, err := c.Queue("jobs").Send(context.Background(), queue.Outgoing{})
			return err
		})() == nil
	})
}

func TestAConsumerOutlastsSilentConnections(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		outlastSilence(t, b, func(url string) *queue.Client { return storetest.Open(t, b.url(url, quick)) })
	})
}

func TestAConsumerOnTheProgramsPoolOutlastsSilentConnectionsAndSaysWhyItPaused(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		var p program
		outlastSilence(t, b, func(url string) *queue.Client {
			p = b.program(t, url, 8)
			return p.Client
		})
		if !p.log.Has("silent") {
			t.Errorf("the log does not speak of silent connections:\n%s", p.log)
		}
	})
}

func TestAReadAndCloseEndThoughTheServerSaysNothing(t *testing.T) {
	for name, fault := range map[string]func(*testserver.Proxy){"old connections": (*testserver.Proxy).Silence, "all connections": (*testserver.Proxy).Stall} {
		t.Run(name, func(t *testing.T) {
			sideBySide(t, backends, func(t *testing.T, b backend) {
				proxy := testserver.NewProxy(t, b.database(t))
				limit := map[testserver.Kind]string{testserver.Postgres: "connect_timeout=3", testserver.MySQL: "timeout=3s"}[b.kind]
				c := storetest.Open(t, b.url(proxy.URL(), quick, limit))
				q := storetest.Must(c.Create(t.Context(), "jobs"))(t)
				fault(proxy)
				err := start(t, "Read", func() error {
					_, err := q.Read(context.Background(), queue.ReadOptions{Wait: 2 * time.Second})
					return err
				})()
				if errors.Is(err, context.Canceled) || err == nil && name == "all connections" {
					t.Errorf("Read gave %v", err)
				}
				storetest.OK(t, start(t, "Close", c.Close)())
			})
		})
	}
}

func TestOpenEndsThoughTheServerSaysNothing(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		proxy := testserver.NewProxy(t, b.database(t))
		proxy.Stall()
		err := start(t, "Open", func() error {
			_, err := queue.Open(context.Background(), b.url(proxy.URL()))
			return err
		})()
		if err == nil {
			t.Error("Open succeeded")
		}
	})
}

// lockEverything has a transaction block every write to the driver's tables, until unlock.
func lockEverything(t *testing.T, b backend, direct string) (unlock func()) {
	db := testserver.DB(t, direct)
	list := `SELECT string_agg(schemaname || '.' || tablename, ',') FROM pg_tables WHERE schemaname IN ('pgmq', 'public')`
	if b.kind == testserver.MySQL {
		list = `SELECT GROUP_CONCAT(CONCAT(table_name, ' WRITE')) FROM information_schema.tables WHERE table_schema = DATABASE()`
	}
	var tables string
	storetest.OK(t, db.QueryRow(list).Scan(&tables))
	conn := storetest.Must(db.Conn(t.Context()))(t)
	lock, release := "BEGIN; LOCK TABLE "+tables, "COMMIT"
	if b.kind == testserver.MySQL {
		lock, release = "LOCK TABLES "+tables, "UNLOCK TABLES"
	}
	storetest.Must(conn.ExecContext(t.Context(), lock))(t)
	return func() {
		storetest.Must(conn.ExecContext(t.Context(), release))(t)
		storetest.OK(t, conn.Close())
	}
}

func outwaitLock(t *testing.T, b backend, direct, url string) {
	q := storetest.Must(storetest.Open(t, b.url(url, quick)).Create(t.Context(), "jobs"))(t)
	unlock := lockEverything(t, b, direct)
	sent := start(t, "Send", func() error {
		_, err := q.Send(context.Background(), queue.Outgoing{})
		return err
	})
	time.Sleep(5 * time.Second)
	unlock()
	storetest.OK(t, sent())
	if m := storetest.Must(q.Metrics(t.Context()))(t); m.Length != 1 {
		t.Errorf("the queue has %d messages, want 1", m.Length)
	}
}

func TestAWaitForALockIsNotTakenForSilence(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		direct := b.database(t)
		outwaitLock(t, b, direct, direct)
	})
}

func TestAWaitForALockBehindAPoolerIsNotTakenForSilence(t *testing.T) {
	sideBySide(t, backends[:2], func(t *testing.T, b backend) {
		pooled := testserver.PgBouncerURL(t)
		outwaitLock(t, b, pooled+"&default_query_exec_mode=simple_protocol", pooled)
	})
}

func TestASlowStatementIsNotTakenForSilence(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		direct := b.database(t)
		q := storetest.Must(storetest.Open(t, b.url(direct, quick)).Create(t.Context(), "jobs"))(t)
		table := map[string]string{"postgres": "pgmq.q_jobs", "mysql": "oneq_workerqueue"}[b.String()]
		if b.isJEUS {
			table = "oneq_dmsg"
		}
		slow := []string{`CREATE TRIGGER slow BEFORE INSERT ON ` + table + ` FOR EACH ROW DO SLEEP(4)`}
		if b.kind == testserver.Postgres {
			slow = []string{
				`CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(4); RETURN NEW; END'`,
				`CREATE TRIGGER slow BEFORE INSERT ON ` + table + ` FOR EACH ROW EXECUTE FUNCTION slow()`,
			}
		}
		storetest.OK(t, testserver.Exec(t.Context(), direct, slow...))
		send(t, q, "slow")
	})
}

// A call that is cut off in the middle of its transaction leaves a session that holds
// its locks, since the server never hears that the client has gone.
func TestTheSessionOfASilentConnectionIsEnded(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		direct := b.database(t)
		proxy := testserver.NewProxy(t, direct)
		c := storetest.Open(t, b.url(proxy.URL(), quick))
		q := storetest.Must(c.Create(t.Context(), "jobs"))(t)
		send(t, q, "a")
		db := testserver.DB(t, direct)
		waiting := `SELECT coalesce(max(pid), 0) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`
		alive := `SELECT count(*) FROM pg_stat_activity WHERE pid = $1`
		if b.kind == testserver.MySQL {
			waiting = `SELECT IFNULL(MAX(id), 0) FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE 'Waiting for table%'`
			alive = `SELECT COUNT(*) FROM information_schema.processlist WHERE id = ?`
		}

		unlock := lockEverything(t, b, direct)
		peeked := start(t, "Peek", func() error {
			_, err := q.Peek(context.Background(), queue.PeekOptions{})
			return err
		})
		var session int64
		storetest.Eventually(t, "the call waits for the lock", func() bool {
			storetest.OK(t, db.QueryRow(waiting).Scan(&session))
			return session != 0
		})
		proxy.Silence()
		unlock()
		if err := peeked(); err != nil && !strings.Contains(err.Error(), "silent") {
			t.Errorf("Peek gave %v", err)
		}
		storetest.Eventually(t, "the session is gone", func() bool {
			var n int
			storetest.OK(t, db.QueryRow(alive, session).Scan(&n))
			return n == 0
		})
	})
}

func TestABadStallTimeoutIsRefused(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		database := b.database(t)
		for _, value := range []string{"0", "-1s", "10ms", "soon", "1000h"} {
			_, err := queue.Open(t.Context(), b.url(database, "stall_timeout="+value))
			if !errors.Is(err, queue.ErrInvalid) || !strings.Contains(err.Error(), "stall_timeout") {
				t.Errorf("stall_timeout=%s gave %v", value, err)
			}
		}
	})
}

// Nothing tells a driver on the program's *sql.DB that a pooler is in between.
func TestBehindAnUnannouncedPoolerNoOtherSessionIsEnded(t *testing.T) {
	t.Parallel()
	pooled := testserver.PgBouncerURL(t) + "&default_query_exec_mode=exec"
	q := storetest.Must(backend{testserver.Postgres, true}.program(t, pooled, 4).Create(t.Context(), "jobs"))(t)
	send(t, q, "a")
	// The pooler gives this transaction the session that the driver has just used.
	bystander := storetest.Must(testserver.DB(t, pooled).BeginTx(t.Context(), nil))(t)
	storetest.Must(bystander.Exec("SELECT 1"))(t)
	locker := storetest.Must(testserver.DB(t, pooled).BeginTx(t.Context(), nil))(t)
	storetest.Must(locker.Exec("LOCK TABLE oneq_dmsg"))(t)

	short, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := q.Send(short, queue.Outgoing{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a Send behind a lock gave %v", err)
	}
	patient := start(t, "Send", func() error {
		_, err := q.Send(t.Context(), queue.Outgoing{})
		return err
	})
	time.Sleep(15 * time.Second)
	storetest.OK(t, locker.Commit())
	storetest.OK(t, patient())
	storetest.OK(t, bystander.Commit())
}

func TestAClientThatIsSlowToDecodeARowIsNotTakenForSilent(t *testing.T) {
	t.Parallel()
	config := storetest.Must(testserver.MySQLConfig(testserver.MySQLURL(t)))(t)
	db := sqldb.OpenDB(storetest.Must(mysql.NewConnector(config))(t), connwatch.Config{Timeout: time.Second})
	defer db.Close()
	pool := sqldb.NewPool(db, &mysqlcheck.Sessions, slog.Default())
	defer pool.Close()
	storetest.OK(t, pool.Do(t.Context(), func(conn sqldb.Conn) error {
		return sqldb.Each(t.Context(), conn, "SELECT 1 UNION SELECT 2", nil, func(*sql.Rows) error {
			time.Sleep(3 * time.Second)
			return nil
		})
	}))
}
