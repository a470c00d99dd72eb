package contender

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/oneq-go/queue/bench/internal/workload"
)

// River is River on pgx. Its FetchCooldown also throttles the notifications of
// inserts, so insertCooldown should be the default to measure sending, and the minimum
// to measure wake-ups. Workers always use the minimum.
func River(insertCooldown time.Duration) Contender {
	return Contender{Name: "River", Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
		return openRiver(ctx, Postgres, insertCooldown, cleanup)
	}}
}

func openRiver(ctx context.Context, store Store, insertCooldown time.Duration, cleanup *workload.Cleanup) (*riverQueue, error) {
	url, err := store.scratch(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	q, err := attachRiver(ctx, url, cleanup)
	if err != nil {
		return nil, err
	}
	migrator, err := rivermigrate.New(q.driver, &rivermigrate.Config{Logger: riverLogger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	q.inserter, err = river.NewClient(q.driver, &river.Config{FetchCooldown: insertCooldown, Logger: riverLogger})
	return q, err
}

// riverPollInterval is that of River's own benchmark.
const riverPollInterval = 20 * time.Millisecond

var riverLogger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

type riverQueue struct {
	postgresDB
	table
	driver       *riverpgxv5.Driver
	inserter     *river.Client[pgx.Tx]
	pollInterval time.Duration
}

func attachRiver(ctx context.Context, url string, cleanup *workload.Cleanup) (*riverQueue, error) {
	db := postgresDB{url: url}
	pool, err := db.pool(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	jobs := postgresTable(pool, "SELECT args FROM river_job WHERE state <> 'completed'", cleanup)
	return &riverQueue{postgresDB: db, table: jobs, driver: riverpgxv5.New(pool), pollInterval: riverPollInterval}, nil
}

// riverArgs is a body that is JSON already, which spares River from encoding a struct.
type riverArgs struct{ body []byte }

func (riverArgs) Kind() string { return queueName }

func (a riverArgs) MarshalJSON() ([]byte, error) { return a.body, nil }

func (a *riverArgs) UnmarshalJSON(text []byte) error {
	a.body = slices.Clone(text)
	return nil
}

func (q *riverQueue) Send(ctx context.Context, bodies [][]byte) error {
	if len(bodies) == 1 {
		_, err := q.inserter.Insert(ctx, riverArgs{bodies[0]}, nil)
		return err
	}
	jobs := make([]river.InsertManyParams, len(bodies))
	for i, body := range bodies {
		jobs[i].Args = riverArgs{body}
	}
	_, err := q.inserter.InsertManyFast(ctx, jobs)
	return err
}

func (q *riverQueue) Consume(ctx context.Context, workers int, got func([]byte)) error {
	handlers := river.NewWorkers()
	river.AddWorker(handlers, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		got(job.Args.body)
		return nil
	}))
	client, err := river.NewClient(q.driver, &river.Config{
		FetchCooldown:     river.FetchCooldownMin,
		FetchPollInterval: q.pollInterval,
		Logger:            riverLogger,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}},
		Workers:           handlers,
	})
	if err != nil {
		return err
	}
	// Ending the context of Start would abandon jobs; Stop completes them.
	lasting := context.WithoutCancel(ctx)
	if err := client.Start(lasting); err != nil {
		return err
	}
	<-ctx.Done()
	return client.Stop(lasting)
}

func (q *riverQueue) Address() string { return "river " + q.url }
