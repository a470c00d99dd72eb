package postgres_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// An order and the message about it are stored together or not at all.
func Example() {
	ctx := context.Background()
	db, err := testserver.Scratch(ctx, testserver.Postgres) // A program has its own URL.
	must(err)
	defer db.Close()
	pool, err := pgxpool.New(ctx, db.URL)
	must(err)
	defer pool.Close()
	_, err = pool.Exec(ctx, "CREATE TABLE orders (id int PRIMARY KEY)")
	must(err)

	d, err := postgres.New(ctx, pool, postgres.Options{})
	must(err)
	client := queue.New(d)
	defer client.Close()
	emails, err := client.Create(ctx, "emails")
	must(err)

	for range 2 {
		err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if _, err := emails.With(postgres.Tx(tx)).Send(ctx, queue.Outgoing{Body: []byte(`{"order":7}`)}); err != nil {
				return err
			}
			_, err := tx.Exec(ctx, "INSERT INTO orders VALUES (7)")
			return err
		})
		fmt.Println("committed:", err == nil)
	}

	msgs, err := emails.Read(ctx, queue.ReadOptions{Max: 10})
	must(err)
	for _, m := range msgs {
		fmt.Printf("%s\n", m.Body)
	}
	// Output:
	// committed: true
	// committed: false
	// {"order":7}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
