package mysql_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// exampleDatabase stands for a URL such as mysql://user:password@host/app.
func exampleDatabase() *testserver.Database {
	database, err := testserver.Scratch(context.Background(), testserver.MySQL)
	check(err)
	return database
}

// A job for Friendica's own workers.
func Example() {
	ctx, database := context.Background(), exampleDatabase()
	defer database.Close()

	c, err := queue.Open(ctx, withOptions(database.URL, "friendica=true"))
	check(err)
	defer c.Close()

	q := c.Queue(`Contact\Remove`)
	_, err = q.Send(ctx, queue.Outgoing{Body: []byte(`[42]`), Priority: queue.Low})
	check(err)
	m, err := q.Metrics(ctx)
	check(err)
	fmt.Println(m.Visible, "waiting")
	// Output: 1 waiting
}

// A message that is stored only if the caller's transaction commits.
func ExampleNew() {
	ctx, database := context.Background(), exampleDatabase()
	defer database.Close()
	db, err := testserver.OpenDB(database.URL)
	check(err)
	defer db.Close()

	d, err := mysql.New(ctx, db, mysql.Options{})
	check(err)
	c := queue.New(d)
	defer c.Close()
	q, err := c.Create(ctx, "emails")
	check(err)

	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	check(err)
	_, err = q.With(queue.SQLTx(tx)).Send(ctx, queue.Outgoing{Body: []byte("welcome")})
	check(err)
	check(tx.Commit())

	msgs, err := q.Read(ctx, queue.ReadOptions{})
	check(err)
	fmt.Printf("%s\n", msgs[0].Body)
	check(q.Delete(ctx, msgs[0].Receipt))
	// Output: welcome
}
