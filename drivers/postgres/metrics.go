package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/oneq-go/queue/driver"
)

// metricsSQL reads the clock after its snapshot is taken, so that a message sent a moment
// ago never counts as delayed. The total is the sequence's last ID, as in pgmq, because a
// counter row would make senders wait for each other.
const metricsSQL = `
	WITH clock AS MATERIALIZED (SELECT clock_timestamp() AS now)
	SELECT count(*) FILTER (WHERE vt <= (SELECT now FROM clock)),
	       count(*) FILTER (WHERE vt > (SELECT now FROM clock) AND read_ct = 0),
	       count(*) FILTER (WHERE vt > (SELECT now FROM clock) AND read_ct <> 0),
	       count(*) FILTER (WHERE vt > (SELECT now FROM clock) AND read_ct <> 0 AND {retrying}),
	       count(*) FILTER (WHERE ` + blockedSQL + `), min(enqueued_at) FILTER (WHERE ` + blockedSQL + `),
	       (SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM {sequence}),
	       min(enqueued_at), max(enqueued_at), min(vt), (SELECT now FROM clock), row_security_active($1::text)
	FROM {queue}`

const blockedSQL = `vt > (SELECT now FROM clock) AND read_ct = 0 AND {parked}`

func (s *store) Metrics(ctx context.Context, req driver.MetricsRequest) (driver.MetricsResult, error) {
	if req.Archived {
		return s.countArchive(ctx, req.Queue)
	}
	var (
		m                                   driver.MetricsResult
		oldest, newest, next, oldestBlocked pgtype.Timestamptz
	)
	err := s.withTable(ctx, nil, req.Queue, func(t *table) error {
		var rowSecurity bool
		err := s.run(ctx, nil, statement{
			sql:  t.sql(metricsSQL),
			args: []any{inPgmq(t.queue)},
			scan: into(&m.Visible, &m.Delayed, &m.InFlight, &m.Retrying, &m.Blocked, &oldestBlocked,
				&m.Total, &oldest, &newest, &next, &m.Now, &rowSecurity),
		})
		if err == nil && rowSecurity && !t.rowSecurity {
			// Row-level security was turned on after the layout was cached, and may hide rows.
			// Check it before returning, because programs take a count of zero to mean that
			// their work is done.
			return errOutdated
		}
		return err
	})
	if err != nil {
		return driver.MetricsResult{}, err
	}
	m.Oldest, m.Newest, m.OldestBlocked = timeOf(oldest), timeOf(newest), timeOf(oldestBlocked)
	if m.Visible > 0 {
		m.OldestVisible = timeOf(next)
	}
	return m, nil
}

func (s *store) countArchive(ctx context.Context, queue string) (m driver.MetricsResult, err error) {
	err = s.withArchive(ctx, nil, queue, func(t *table) error {
		return s.run(ctx, nil, statement{sql: t.sql("SELECT count(*), clock_timestamp() FROM {archive}"), scan: into(&m.Archived, &m.Now)})
	})
	return m, err
}
