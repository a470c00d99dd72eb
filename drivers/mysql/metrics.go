package mysql

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// MetricsQuery returns a single statement, which sees a single snapshot, so each message is
// either in the table or counted in oneq_removed. The statement reads only the index of
// oneq_workerqueue.
func (*ownTable) MetricsQuery(queue string) string {
	return fmt.Sprintf(`
		SELECT m.visible, m.hidden, m.in_flight,
			m.present + (SELECT IFNULL(SUM(removed), 0) FROM oneq_removed WHERE command = %[1]s),
			m.oldest, m.newest, m.oldest_visible, %[3]s, m.retrying, m.blocked, m.oldest_blocked
		FROM oneq_queues q
		CROSS JOIN (
			SELECT COUNT(IF(done = 0 AND next_try <= %[2]s, 1, NULL)) AS visible,
				COUNT(IF(done = 0 AND next_try > %[2]s, 1, NULL)) AS hidden,
				COUNT(IF(done = 0 AND next_try > %[2]s AND pid <> 0, 1, NULL)) AS in_flight,
				COUNT(IF(done = 0 AND next_try > %[2]s AND pid >= `+notedBit+`, 1, NULL)) AS retrying,
				COUNT(IF(done = 0 AND %[7]s, 1, NULL)) AS blocked, %[8]s AS oldest_blocked,
				COUNT(*) AS present, %[4]s AS oldest, %[5]s AS newest, %[6]s AS oldest_visible
			FROM oneq_workerqueue w FORCE INDEX (due)
			WHERE done IN (0, 1) AND command = %[1]s
		) m
		WHERE q.name = %[1]s`,
		mysqltext.Bytes(queue), mysqltext.Now, mysqltext.Micros(mysqltext.Now),
		mysqltext.Micros("MIN(IF(done = 0, created, NULL))"), mysqltext.Micros("MAX(IF(done = 0, created, NULL))"),
		mysqltext.Micros("MIN(IF(done = 0 AND next_try <= "+mysqltext.Now+", next_try, NULL))"),
		isParked, mysqltext.Micros("MIN(IF(done = 0 AND "+isParked+", created, NULL))"))
}

func (s *store) Metrics(ctx context.Context, req driver.MetricsRequest) (driver.MetricsResult, error) {
	t, err := s.table(req.Queue)
	if err != nil {
		return driver.MetricsResult{}, err
	}
	var (
		m      driver.MetricsResult
		hidden int64
	)
	// The transaction only serves to make the query READ COMMITTED, whatever the session's
	// isolation level.
	err = s.runner.Tx(ctx, nil, func(q sqldb.Querier) error {
		if req.Archived {
			if err := t.Exists(ctx, q, req.Queue); err != nil {
				return err
			}
			v := archiveView(req.Queue)
			return q.QueryRowContext(ctx, `SELECT COUNT(*), `+mysqltext.Micros(mysqltext.Now)+` FROM `+v.byID+` WHERE `+v.where).Scan(&m.Archived, mysqltext.ScanMicros(&m.Now))
		}
		return scanQueue(ctx, q, req.Queue, t.MetricsQuery(req.Queue), &m.Visible, &hidden, &m.InFlight, &m.Total,
			mysqltext.ScanMicros(&m.Oldest), mysqltext.ScanMicros(&m.Newest), mysqltext.ScanMicros(&m.OldestVisible), mysqltext.ScanMicros(&m.Now), &m.Retrying,
			&m.Blocked, mysqltext.ScanMicros(&m.OldestBlocked))
	})
	m.Delayed = hidden - m.InFlight
	return m, err
}
