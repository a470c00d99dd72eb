package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

func (s *store) List(ctx context.Context, _ driver.ListRequest) (driver.ListResult, error) {
	var result driver.ListResult
	err := s.run(ctx, nil, statement{
		sql: "SELECT queue_name, created_at, is_unlogged, is_partitioned FROM pgmq.meta",
		scan: func(r row) error {
			var q driver.QueueInfo
			err := r.Scan(&q.Name, &q.CreatedAt, &q.Unlogged, &q.Partitioned)
			result.Queues = append(result.Queues, q)
			return err
		},
	})
	if err == nil && len(result.Queues) == 0 {
		err = pgcheck.RowSecurity(ctx, s.runner(ctx, nil).query, "pgmq.meta")
	}
	if err != nil && !pgdb.Missing(err) {
		return driver.ListResult{}, err
	}
	return result, nil
}

// lockName takes the advisory lock that pgmq holds while it creates or drops a queue.
func lockName(ctx context.Context, tx pgx.Tx, name string) error {
	_, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtext('pgmq.queue_' || $1::text))", name)
	return err
}

// lockQueue calls lockName, and returns the queue's layout as read under the lock.
func lockQueue(ctx context.Context, tx pgx.Tx, name string) (layout, error) {
	if err := lockName(ctx, tx, name); err != nil {
		return layout{}, err
	}
	return readLayout(name, inTx(ctx, tx))
}
