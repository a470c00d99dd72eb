package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Watch adds the queue to a poll that all waiting queues share, because MySQL has no
// notifications.
func (s *store) Watch(_ context.Context, req driver.WatchRequest) (driver.WatchResult, error) {
	return s.poller.Watch(req), nil
}

// poll returns the queues whose waiting Reads should wake up. It locks no rows.
func (s *store) poll(ctx context.Context, queues []string) (ready []string, err error) {
	// The poll must not wait for a connection. If it were late, every waiting Read would query
	// the store itself, which would keep the pool full.
	ctx = connwatch.Urgent(ctx)
	byTable := map[table][]string{}
	for _, queue := range queues {
		if t, err := s.table(queue); err != nil {
			ready = append(ready, queue)
		} else {
			byTable[t] = append(byTable[t], queue)
		}
	}
	// A command has up to 100 characters of four bytes, each written in hexadecimal.
	const longestName = 2*max(limits.Name, 400) + 16
	for t, names := range byTable {
		for part := range slices.Chunk(names, max(1, s.statementBytes()/longestName)) {
			err := s.runner.Auto(ctx, nil, func(q sqldb.Querier) error {
				found, err := t.Ready(ctx, q, part)
				ready = append(ready, found...)
				return err
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return s.side.AddDue(ctx, queues, ready)
}

// Ready reads one index entry for an empty queue. For other queues it reads the first entry of
// each priority, however many messages are hidden. The ORDER BY must list the columns with
// fixed values too, or MySQL would sort all the messages.
func (*ownTable) Ready(ctx context.Context, q sqldb.Querier, queues []string) ([]string, error) {
	const messages = ` FROM oneq_workerqueue w FORCE INDEX (due) WHERE w.done = 0 AND w.command = q.name`
	var firsts []string
	for p := driver.Lowest; p <= driver.Critical; p++ {
		firsts = append(firsts, fmt.Sprintf(`(SELECT w.next_try %s AND w.priority = %d
			ORDER BY w.done, w.command, w.priority, w.next_try LIMIT 1) <= %s`, messages, statement.EncodePriority(p), mysqltext.Now))
	}
	idle := make(map[string]bool, len(queues))
	err := sqldb.Each(ctx, q, `
		SELECT q.name, IF((SELECT 1 `+messages+` LIMIT 1) IS NULL, 0, IF(`+strings.Join(firsts, " OR ")+`, 1, 0))
		FROM oneq_queues q WHERE q.name IN (`+mysqltext.BytesList("", queues)+`)`, nil,
		func(rows *sql.Rows) error {
			var (
				name    string
				visible bool
			)
			err := rows.Scan(&name, &visible)
			idle[name] = !visible
			return err
		})
	return slices.DeleteFunc(slices.Clone(queues), func(name string) bool { return idle[name] }), err
}
