// Outbox sends a message inside the transaction that stores an order, so that
// there is never one without the other. It runs on SQLite; PostgreSQL and MySQL
// work the same way.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/jeus"
)

const schema = `
CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT NOT NULL);
CREATE TABLE stock (item TEXT PRIMARY KEY, units INTEGER NOT NULL);
INSERT INTO stock VALUES ('teapot', 1);`

// placeOrder stores the order and its message, or neither.
func placeOrder(ctx context.Context, db *sql.DB, shipments *queue.Queue, item string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // After a commit it has nothing to do.

	var id, left int64
	if err := tx.QueryRowContext(ctx, `INSERT INTO orders (item) VALUES (?) RETURNING id`, item).Scan(&id); err != nil {
		return err
	}
	message := queue.Outgoing{Body: fmt.Appendf(nil, "ship order %d: %s", id, item)}
	if _, err := shipments.With(queue.SQLTx(tx)).Send(ctx, message); err != nil {
		return err
	}
	if err := tx.QueryRowContext(ctx, `UPDATE stock SET units = units - 1 WHERE item = ? RETURNING units`, item).Scan(&left); err != nil {
		return err
	}
	if left < 0 {
		return fmt.Errorf("no %s is left", item)
	}
	return tx.Commit()
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "outbox")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// SQLite has one writer. Without these two options, a transaction that meets
	// another fails with SQLITE_BUSY in place of waiting for its turn.
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(60000)&_txlock=immediate")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return err
	}

	// The queue's tables go in the shop's database, and use the shop's connection pool.
	// A client from queue.Open on the same database could also join the shop's
	// transactions.
	d, err := jeus.New(ctx, db, jeus.Options{Dialect: jeus.SQLite})
	if err != nil {
		return err
	}
	c := queue.New(d)
	defer c.Close()
	shipments, err := c.Create(ctx, "shipments")
	if err != nil {
		return err
	}

	for range 2 {
		if err := placeOrder(ctx, db, shipments, "teapot"); err != nil {
			fmt.Println("rolled back:", err)
		} else {
			fmt.Println("committed an order")
		}
	}
	return shipments.Consume(ctx, func(_ context.Context, m queue.Message) error {
		fmt.Printf("the warehouse got %q\n", m.Body)
		return nil
	}, queue.ConsumeOptions{UntilEmpty: true})
}
