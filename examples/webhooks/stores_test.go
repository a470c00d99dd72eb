package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/oneq-go/queue/drivers/mongodb"

	"github.com/oneq-go/queue"
	_ "github.com/oneq-go/queue/drivers/all"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

// transactor runs work in a transaction, and commits it unless work fails.
type transactor func(work func(queue.Tx) error) error

func onSQL(t *testing.T, db *sql.DB) transactor {
	return func(work func(queue.Tx) error) error {
		return transact(t.Context(), db, func(tx *sql.Tx) error { return work(queue.SQLTx(tx)) })
	}
}

func onServer(prefix string, database func(testing.TB) string) func(*testing.T) (string, transactor) {
	return func(t *testing.T) (string, transactor) {
		url := database(t)
		return prefix + url, onSQL(t, testserver.DB(t, url))
	}
}

// stores opens each driver that has transactions.
var stores = map[string]func(*testing.T) (url string, _ transactor){
	"postgres":      onServer("", testserver.PostgresURL),
	"mysql":         onServer("", testserver.MySQLURL),
	"jeus+postgres": onServer("jeus+", testserver.PostgresURL),
	"jeus+mysql":    onServer("jeus+", testserver.MySQLURL),
	"mongodb": func(t *testing.T) (string, transactor) {
		url := mongocluster.URL(t)
		client := mongocluster.Connect(t, url).Client()
		return url, func(work func(queue.Tx) error) error {
			session := storetest.Must(client.StartSession())(t)
			defer session.EndSession(t.Context())
			_, err := session.WithTransaction(t.Context(), func(context.Context) (any, error) { return nil, work(mongodb.Tx(session)) })
			return err
		}
	},
	"sqlite": func(t *testing.T) (string, transactor) {
		path := filepath.Join(t.TempDir(), "shop.db")
		db := storetest.Must(sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)&_txlock=immediate"))(t)
		t.Cleanup(func() { storetest.OK(t, db.Close()) })
		return "sqlite:" + path, onSQL(t, db)
	},
}

func TestTheServiceOnEveryStoreWithTransactions(t *testing.T) {
	for name, open := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, inTx := open(t)
			failed := false
			c := &customers{status: func(e Event) int {
				if e.Customer == "acme" && !failed {
					failed = true
					return http.StatusServiceUnavailable
				}
				return http.StatusOK
			}}
			s, replica := c.service(t, storetest.Open(t, url)), c.service(t, storetest.Open(t, url))
			place := func(customer, order string, outcome error) (reminder int64) {
				err := inTx(func(tx queue.Tx) (err error) {
					reminder, err = s.In(tx).OrderPlaced(t.Context(), customer, order)
					return cmp.Or(err, outcome)
				})
				if !errors.Is(err, outcome) {
					t.Fatal(err)
				}
				return reminder
			}
			place("acme", "0", errors.New("out of stock"))
			reminder := place("acme", "1", nil)
			if again := place("acme", "1", nil); again != reminder {
				t.Errorf("the retried request got reminder %d, want %d", again, reminder)
			}
			storetest.OK(t, inTx(func(tx queue.Tx) error { return s.In(tx).OrderPaid(t.Context(), "acme", "1", reminder) }))
			unpaid := place("other", "2", nil)

			start(t, s)
			start(t, replica)
			storetest.Eventually(t, "the order is announced", func() bool { return c.got("other") != "" })
			if n := storetest.Must(s.jobs.Reschedule(t.Context(), 0, reminder, unpaid))(t); n != 1 {
				t.Errorf("%d reminders were left, want 1", n)
			}
			storetest.Eventually(t, "the queue is empty", func() bool { return storetest.Must(s.jobs.Metrics(t.Context()))(t).Length == 0 })
			c.want(t, "acme", "placed 1, paid 1")
			c.want(t, "other", "placed 2, unpaid 2")
		})
	}
}
