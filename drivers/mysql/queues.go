package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/friendica"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// scanQueue scans a query's one row, and returns an ErrNoQueue if there is no row.
func scanQueue(ctx context.Context, q sqldb.Querier, queue, query string, columns ...any) error {
	err := q.QueryRowContext(ctx, query).Scan(columns...)
	if errors.Is(err, sql.ErrNoRows) {
		return noQueue(queue)
	}
	return err
}

func findQueue(ctx context.Context, q sqldb.Querier, queue, lock string) error {
	return scanQueue(ctx, q, queue, `SELECT 1 FROM oneq_queues WHERE name = `+mysqltext.Bytes(queue)+lock, new(int))
}

func (*ownTable) Exists(ctx context.Context, q sqldb.Querier, queue string) error {
	return findQueue(ctx, q, queue, "")
}

func (s *store) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	if req.DryRun {
		return driver.CreateResult{}, s.runner.Auto(ctx, nil, func(q sqldb.Querier) error { return s.checkCanCreate(ctx, q, req.Queue) })
	}
	err := s.runner.Auto(ctx, nil, func(q sqldb.Querier) error {
		// Check for the queue first, because a SELECT needs no lock and no write privilege.
		if err := findQueue(ctx, q, req.Queue, ""); !errors.Is(err, driver.ErrNoQueue) {
			return err
		}
		_, err := q.ExecContext(ctx, fmt.Sprintf(`INSERT INTO oneq_queues (name, created) VALUES (%s, %s)`, mysqltext.Bytes(req.Queue), mysqltext.Now))
		if mysqlerr.Is(err, mysqlerr.DuplicateKey) {
			return nil
		}
		return err
	})
	return driver.CreateResult{}, err
}

// checkCanCreate checks that the account may send to the queue, and may create the queue if it
// is missing.
func (s *store) checkCanCreate(ctx context.Context, q sqldb.Querier, queue string) error {
	queues := need("oneq_queues", "name")
	if err := findQueue(ctx, q, queue, ""); errors.Is(err, driver.ErrNoQueue) {
		queues = need("oneq_queues", "name", mysqlcheck.Insert)
	} else if err != nil && !mysqlerr.Denied(err) {
		return err
	}
	return s.server.CheckPrivileges(ctx, q, queues, need("oneq_workerqueue", "done", mysqlcheck.Insert))
}

func (s *store) List(ctx context.Context, _ driver.ListRequest) (result driver.ListResult, err error) {
	err = s.runner.Auto(ctx, nil, func(q sqldb.Querier) (err error) {
		result, err = s.listQueues(ctx, q)
		return err
	})
	return result, err
}

func (s *store) listQueues(ctx context.Context, q sqldb.Querier) (driver.ListResult, error) {
	var queues []driver.QueueInfo
	err := sqldb.Each(ctx, q, `SELECT name, `+mysqltext.Micros("created")+` FROM oneq_queues`, nil, func(rows *sql.Rows) error {
		var info driver.QueueInfo
		err := rows.Scan(&info.Name, mysqltext.ScanMicros(&info.CreatedAt))
		queues = append(queues, info)
		return err
	})
	if err != nil || s.friendica == nil {
		return driver.ListResult{Queues: queues}, err
	}
	commands, err := friendica.ListCommands(ctx, q)
	return driver.ListResult{Queues: append(queues, commands...)}, err
}
