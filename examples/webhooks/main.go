// Webhooks is a delivery service for many customers, with no table of its own. It shows a send in
// the shop's transaction, no double on a retried request, order for each customer, fair turns, a
// rate limit, a reminder that can be cancelled, expiry, several kinds of job, and a nightly job.
//
// service.go and deliver.go are the service. This file is a shop on SQLite that uses it.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	_ "time/tzdata" // For the nightly job's zone, on a machine with no zone database.

	"github.com/oneq-go/queue"
	_ "github.com/oneq-go/queue/drivers/jeus/sqlite"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "webhooks")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "shop.db")
	c, err := queue.Open(ctx, "sqlite:"+path)
	if err != nil {
		return err
	}
	defer c.Close()
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)&_txlock=immediate")
	if err != nil {
		return err
	}
	defer db.Close()

	received := make(chan []byte, 10)
	customers := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			received <- body
		}
	}))
	defer customers.Close()
	hooks, err := NewService(ctx, c, customers.Client(),
		func(customer string) string { return customers.URL + "/" + customer },
		func(n int64) { log.Println("undelivered events:", n) })
	if err != nil {
		return err
	}
	if err := trade(ctx, db, hooks); err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		for range 2 {
			fmt.Printf("delivered %s\n", <-received)
		}
	}()
	return hooks.Run(ctx)
}

// trade places an order, gets the same request again, and takes the payment.
func trade(ctx context.Context, db *sql.DB, hooks *Service) error {
	_, err := db.ExecContext(ctx, `CREATE TABLE orders (id TEXT PRIMARY KEY, reminder INTEGER NOT NULL, paid BOOLEAN NOT NULL)`)
	place := func(tx *sql.Tx) error {
		reminder, err := hooks.In(queue.SQLTx(tx)).OrderPlaced(ctx, "acme", "17")
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT OR IGNORE INTO orders VALUES ('17', ?, false)`, reminder)
		}
		return err
	}
	pay := func(tx *sql.Tx) error {
		var reminder int64
		if err := tx.QueryRowContext(ctx, `UPDATE orders SET paid = true WHERE id = '17' RETURNING reminder`).Scan(&reminder); err != nil {
			return err
		}
		return hooks.In(queue.SQLTx(tx)).OrderPaid(ctx, "acme", "17", reminder)
	}
	return errors.Join(err, transact(ctx, db, place), transact(ctx, db, place), transact(ctx, db, pay))
}

func transact(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // After a commit it has nothing to do.
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
