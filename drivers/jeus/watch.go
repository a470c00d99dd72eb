package jeus

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
)

func (s *store) Watch(_ context.Context, req driver.WatchRequest) (driver.WatchResult, error) {
	return s.poller.Watch(req), nil
}

// selectIdle finds the queues that have no visible message. It reads only the first
// index entry of each priority, however many messages are hidden. A WHERE condition on
// dm_visible_at would read them all, because in a subquery MySQL uses the index only
// for equalities.
var selectIdle = func() string {
	var hidden []string
	for status := range deletedInTx {
		hidden = append(hidden, fmt.Sprintf(`
			COALESCE((SELECT m.dm_visible_at FROM {dmsg} m {ready index} WHERE m.dm_status = %d AND m.dt_lvid = d.dt_lvid
			          ORDER BY m.dm_status, m.dt_lvid, m.dm_visible_at LIMIT 1) > {now}, TRUE)`, status))
	}
	return `SELECT d.dt_name FROM {dest} d WHERE d.dt_queue = TRUE AND ` + strings.Join(hidden, " AND ") + ` AND d.dt_name IN ?`
}()

// dueQueues returns the named queues that may have a visible message. The poller calls
// it once for all watched queues. It takes no lock.
func (s *store) dueQueues(ctx context.Context, names []string) ([]string, error) {
	// The poll must not wait behind a busy pool. If it were slow, each waiting reader
	// would query the database itself.
	ctx = connwatch.Urgent(ctx)
	// nameText is an upper bound on the bytes that one name takes in a statement.
	const nameText = 100
	idle := make(map[string]bool, len(names))
	for some := range slices.Chunk(names, max(1, (s.maxPacket-statementOverhead)/nameText)) {
		err := s.readOnlyIndexed(ctx, func(s *session) error {
			return s.queryEach(ctx, stmt(selectIdle, some), func(rows *sql.Rows) error {
				var name string
				err := rows.Scan(&name)
				idle[name] = true
				return err
			})
		})
		if err != nil {
			return nil, err
		}
	}
	return s.side.AddDue(ctx, names, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return idle[name] }))
}
