package mysql

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/oneq-go/queue/drivers/mysql/internal/friendica"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// insertJobs inserts jobs as Friendica itself does. It also adds a row to the side table for
// each job that has headers or a delay.
func (s *store) insertJobs(ctx context.Context, q sqldb.Querier, entries []entry) ([]int64, error) {
	var at time.Time
	if err := q.QueryRowContext(ctx, `SELECT `+mysqltext.Micros(mysqltext.Now)).Scan(mysqltext.ScanMicros(&at)); err != nil {
		return nil, err
	}
	created := mysqltext.Time(at.Truncate(time.Second))
	nextTry := func(e entry) string {
		if e.Delay == 0 {
			return statement.EmptyDate
		}
		return mysqltext.Time(friendica.RoundUp(at.Add(e.Delay)))
	}
	ids, err := s.insertChunks(ctx, q, "workerqueue", entries, func(part []entry, zero string) string {
		sql := []byte(`INSERT INTO workerqueue (command, parameter, priority, created, next_try) VALUES `)
		for _, e := range part {
			sql = fmt.Appendf(sql, "(x'%x',x'%x',%d+%s,%s,%s),", e.queue, e.head, statement.EncodePriority(e.Priority), zero, created, nextTry(e))
			zero = "0"
		}
		return string(sql[:len(sql)-1])
	})
	if err != nil {
		return nil, err
	}
	next := ids
	for _, part := range s.splitEntries(entries) {
		var values []string
		for i, e := range part {
			if e.headers != nil || e.Delay > 0 {
				values = append(values, fmt.Sprintf("(%d,%s,%d,%s,%s)",
					next[i], mysqltext.AppendBytesOrNull(nil, e.headers), s.friendica.token, nextTry(e), mysqltext.Time(at.Add(e.Delay))))
			}
		}
		if next = next[len(part):]; len(values) > 0 {
			_, err := q.ExecContext(ctx, `INSERT INTO oneq_friendica (id, headers, token, next_try, visible_at) VALUES `+strings.Join(values, ","))
			if err != nil {
				return nil, err
			}
		}
	}
	return ids, nil
}
