package mysql_test

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"fmt"
	"strings"
	"testing"
	"time"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// incrementChanger connects to a real server, and changes auto_increment_increment just
// before every fourth INSERT, as Galera does to open sessions when a node joins.
type incrementChanger struct{ sqldriver.Connector }

type incrementChangerConn struct {
	plainConn
	inserts int
}

type plainConn interface {
	sqldriver.Conn
	sqldriver.ExecerContext
	sqldriver.QueryerContext
}

func (s incrementChanger) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := s.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &incrementChangerConn{plainConn: conn.(plainConn)}, nil
}

func (c *incrementChangerConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	if strings.Contains(query, "INSERT INTO") {
		if c.inserts++; c.inserts%4 == 0 {
			if _, err := c.plainConn.ExecContext(ctx, fmt.Sprint("SET auto_increment_increment = ", 1+c.inserts%3), nil); err != nil {
				return nil, err
			}
		}
	}
	return c.plainConn.ExecContext(ctx, query, args)
}

func TestIDsAreRightWhileTheIncrementChanges(t *testing.T) {
	t.Parallel()
	onBothTables(t, func(e *env, q *queue.Queue) {
		config, err := testserver.MySQLConfig(e.url)
		e.ok(err)
		connector, err := gomysql.NewConnector(config)
		e.ok(err)
		db := sql.OpenDB(incrementChanger{connector})
		db.SetMaxOpenConns(1)
		e.Cleanup(func() { db.Close() })
		sender := e.onPool(db).Queue(q.Name())
		for round := range 12 {
			out := numbered(3)
			for i := range out {
				out[i].Headers = map[string]string{"n": fmt.Sprint(i)}
				// These take two INSERTs.
				if round%2 == 0 {
					out[i].Body = fmt.Appendf(nil, `[%d,"%s"]`, i, strings.Repeat("x", 800_000))
				}
			}
			ids := e.send(sender, out...)
			for i, m := range e.read(q, 4, 3) {
				if m.ID != ids[i] || string(m.Body) != string(out[i].Body) || m.Headers["n"] != fmt.Sprint(i) {
					e.Fatalf("Send gave the IDs %v, and message %d has ID %d, body %.9q and headers %v", ids, i, m.ID, m.Body, m.Headers)
				}
			}
		}
	})
}

// refusesTx checks every call that can join tx, which is not on e's database.
func (e *env) refusesTx(tx *sql.Tx, words string) {
	e.Helper()
	in := e.c.With(queue.SQLTx(tx))
	for _, name := range []string{"jobs", "Notifier"} {
		e.send(e.queue(name), body("[]"))
		q, r := in.Queue(name), e.read(e.queue(name), 1, 1)[0].Receipt
		_, sendErr := q.Send(e.ctx(), body("[]"))
		_, readErr := q.Read(e.ctx(), queue.ReadOptions{})
		for _, err := range []error{sendErr, readErr, q.Delete(e.ctx(), r), q.Archive(e.ctx(), r), q.SetVisibility(e.ctx(), time.Hour, r)} {
			e.refused(err, queue.ErrInvalid, words)
		}
	}
	_, err := e.c.Subscribe(e.ctx(), queue.Subscription{Topic: "orders", Queue: "jobs"})
	e.ok(err)
	e.refused(in.Publish(e.ctx(), "orders", body("m")), queue.ErrInvalid, words)
}

func TestTransactionOnAnotherDatabaseWithTheSameQueueIsRefused(t *testing.T) {
	t.Parallel()
	e, other := newEnv(t, "friendica=true"), newEnv(t, "friendica=true")
	other.queue("jobs")
	tx := other.begin()
	e.refusesTx(tx, "must be on the driver's database")
	e.ok(tx.Commit())
	other.wantNoRows(`SELECT (SELECT COUNT(*) FROM oneq_workerqueue) + (SELECT COUNT(*) FROM workerqueue)`)
}

// testAnotherServer has a database of one name on two servers.
func testAnotherServer(t *testing.T, server *testserver.Server) {
	e := newEnv(t, "friendica=true")
	name := value[string](t, e.db, `SELECT DATABASE()`)
	exec(t, testserver.DB(t, server.URL()), `CREATE DATABASE `+name)
	other := envAt(t, strings.TrimSuffix(server.URL(), "mysql")+name+"?autocommit=1", "friendica=true")
	other.queue("jobs")
	e.refusesTx(other.begin(), "another server")
}

func TestSendCommitsInASessionThatHasSinceTurnedAutocommitOff(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	e.queue("jobs")
	db := testserver.DB(t, e.url)
	db.SetMaxOpenConns(1)
	q := e.onPool(db).Queue("jobs")
	exec(t, db, `SET autocommit = 0`)
	e.send(q, body("kept"))
	e.wantBodies(e.queue("jobs"), "kept")
}
