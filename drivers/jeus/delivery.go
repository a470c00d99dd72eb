package jeus

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

// The values of dm_status. Below the first of these, a message is queued, and
// its status is its place among the priorities: 0 for Critical to 4 for Lowest.
// That lets one index give the order of reading, and find the rows to sweep.
const (
	// A caller's transaction must not touch the queue's count or a shared body.
	// It leaves one of these two, and a sweep does the rest.
	deletedInTx  = 5
	archivedInTx = 6
	archived     = 7
)

var statusMarkers = []string{
	"{queued}", "(0, 1, 2, 3, 4)",
	"{deleted in tx}", fmt.Sprint(deletedInTx), "{archived in tx}", fmt.Sprint(archivedInTx), "{archived}", fmt.Sprint(archived),
}

// delivery is a subscriber-message row: one message's place in one queue. All
// that a lease changes is here, apart from the body.
type delivery struct {
	id, status, readCount     int64
	body, subscriber, version int64
	priority, size            int64
	enqueuedAt, visibleAt     int64
	archivedAt                int64
}

const selectDeliveries = `
	SELECT dm_id, dm_status, dm_lvid, mg_id, ds_id, dt_lvid, dm_priority, dm_size, dm_enqueued_at, dm_visible_at, dm_archived_at
	FROM {dmsg} `

// queryDeliveries runs queries that start with selectDeliveries.
func (s *session) queryDeliveries(ctx context.Context, queries ...statement) ([]delivery, error) {
	var (
		found []delivery
		d     delivery
	)
	fields := []any{&d.id, &d.status, &d.readCount, &d.body, &d.subscriber, &d.version, &d.priority, &d.size, &d.enqueuedAt, &d.visibleAt, &d.archivedAt}
	for _, query := range queries {
		err := s.queryEach(ctx, query, func(rows *sql.Rows) error {
			err := rows.Scan(fields...)
			found = append(found, d)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// deliveriesByID fetches rows by key alone, with a locking clause that may be
// empty. A further condition could lead the planner to scan an index.
func (s *session) deliveriesByID(ctx context.Context, ids []int64, lock string) ([]delivery, error) {
	return s.queryDeliveries(ctx, s.forIDs(ids, selectDeliveries+`{primary index} WHERE dm_id IN ? `+lock)...)
}

func (d delivery) queuedIn(q destination) bool {
	return d.version == q.version && d.status < deletedInTx
}

func (d delivery) lease(q destination) driver.Lease {
	return driver.Lease{ID: d.id, ReadCount: int(d.readCount), Token: uint64(q.id)}
}

// idsOf returns the rows' IDs rising, the order in which every call locks them.
func idsOf(rows []delivery) []int64 {
	ids := make([]int64, len(rows))
	for i, d := range rows {
		ids[i] = d.id
	}
	slices.Sort(ids)
	return ids
}

func filter(rows []delivery, wanted func(delivery) bool) []delivery {
	return slices.DeleteFunc(rows, func(d delivery) bool { return !wanted(d) })
}

// cutToResultSize returns the first rows whose messages fit in one result.
func cutToResultSize(rows []delivery) []delivery {
	kept, _ := sizecut.Within(rows, func(d *delivery) int64 { return d.size })
	return kept
}
