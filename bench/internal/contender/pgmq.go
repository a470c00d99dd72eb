package contender

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/oneq-go/queue/bench/internal/workload"
)

const pgmqVariable = "ONEQ_TEST_PGMQ_URL"

// PGMQ is pgmq's own functions, called through pgx's prepared statements. It
// works in the user's database, on a queue with a random name.
var PGMQ = Contender{Name: "pgmq", Needs: findPGMQ, Open: openPGMQ}

func findPGMQ(ctx context.Context) error {
	url := os.Getenv(pgmqVariable)
	if url == "" {
		return errors.New(pgmqVariable + " is not set")
	}
	found, err := queryOne[bool](ctx, url, "SELECT to_regprocedure('pgmq.send_batch(text, jsonb[], integer)') IS NOT NULL")
	if err == nil && !found {
		return errors.New("the database that " + pgmqVariable + " names lacks pgmq's functions")
	}
	return err
}

type pgmqQueue struct {
	postgresDB
	table
	pool *pgxpool.Pool
	name string
}

func openPGMQ(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	name := "oneq_bench_" + strings.ToLower(rand.Text())
	db := postgresDB{url: os.Getenv(pgmqVariable), only: "pgmq.q_" + name}
	pool, err := db.pool(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	if _, err := pool.Exec(ctx, "SELECT pgmq.create($1)", name); err != nil {
		return nil, err
	}
	cleanup.Add(func() error {
		_, err := pool.Exec(context.WithoutCancel(ctx), "SELECT pgmq.drop_queue($1::text)", name)
		return err
	})
	return &pgmqQueue{db, postgresTable(pool, "SELECT message FROM "+db.only, cleanup), pool, name}, nil
}

func postgresTable(pool *pgxpool.Pool, bodies string, cleanup *workload.Cleanup) table {
	db := stdlib.OpenDBFromPool(pool)
	cleanup.Add(db.Close)
	return table{db, bodies}
}

func (q *pgmqQueue) Send(ctx context.Context, bodies [][]byte) error {
	if len(bodies) > 1 {
		return q.sendBatch(ctx, bodies, 0)
	}
	_, err := q.pool.Exec(ctx, "SELECT * FROM pgmq.send($1, $2::jsonb)", q.name, bodies[0])
	return err
}

func (q *pgmqQueue) SendDelayed(ctx context.Context, bodies [][]byte) error {
	return q.sendBatch(ctx, bodies, int(Forever.Seconds()))
}

func (q *pgmqQueue) sendBatch(ctx context.Context, bodies [][]byte, delay int) error {
	_, err := q.pool.Exec(ctx, "SELECT * FROM pgmq.send_batch($1, $2::jsonb[], $3::integer)", q.name, bodies, delay)
	return err
}

func (q *pgmqQueue) Take(ctx context.Context, limit int, got func([]byte)) (int, error) {
	return q.takeWith(ctx, "pgmq.read", limit, got)
}

// takeWith is Take through one of pgmq's read functions.
func (q *pgmqQueue) takeWith(ctx context.Context, read string, limit int, got func([]byte)) (int, error) {
	rows, _ := q.pool.Query(ctx, "SELECT msg_id, message FROM "+read+"($1, 30, $2)", q.name, limit) // rows carries the error
	ids, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (id int64, err error) {
		var body []byte
		if err = row.Scan(&id, &body); err == nil {
			got(body)
		}
		return id, err
	})
	switch {
	case err != nil:
		return 0, fmt.Errorf("%s: %w", read, err)
	case len(ids) == 1:
		_, err = q.pool.Exec(ctx, "SELECT pgmq.delete($1, $2::bigint)", q.name, ids[0])
	case len(ids) > 1:
		_, err = q.pool.Exec(ctx, "SELECT * FROM pgmq.delete($1, $2::bigint[])", q.name, ids)
	}
	return len(ids), err
}
