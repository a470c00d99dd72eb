package jeus_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/jeus"
)

// The queues live in the application's own database, so an order and the news
// of it are committed together.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	defer os.RemoveAll(dir)
	// The program imports its SQL client itself: here, modernc.org/sqlite.
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
	check(err)
	defer db.Close()

	d, err := jeus.New(ctx, db, jeus.Options{Dialect: jeus.SQLite})
	check(err)
	client := queue.New(d)
	defer client.Close()
	billing, err := client.Subscribe(ctx, queue.Subscription{Topic: "orders", Queue: "billing"})
	check(err)

	tx, err := db.BeginTx(ctx, nil)
	check(err)
	_, err = tx.ExecContext(ctx, `CREATE TABLE orders AS SELECT 17 AS id`)
	check(err)
	check(client.With(queue.SQLTx(tx)).Publish(ctx, "orders", queue.Outgoing{Body: []byte("order 17")}))
	check(tx.Commit())

	messages, err := billing.Read(ctx, queue.ReadOptions{})
	check(err)
	fmt.Printf("%s\n", messages[0].Body)
	// Output: order 17
}
