package jeus

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sizecut"
)

// The values of dm_status. A queued message has a status from 0 (Critical) to 4
// (Lowest), which is the rank of its priority. So one index both gives the reading
// order and finds the rows to sweep.
const (
	// A caller's transaction must not lock the queue's counter or a shared body. So
	// Delete and Archive only set deletedInTx or archivedInTx there, and a sweep
	// finishes the work.
	deletedInTx  = 5
	archivedInTx = 6
	archived     = 7
)

var statusMarkers = []string{
	"{queued}", "(0, 1, 2, 3, 4)",
	"{deleted in tx}", fmt.Sprint(deletedInTx), "{archived in tx}", fmt.Sprint(archivedInTx), "{archived}", fmt.Sprint(archived),
}

// delivery is one message in one queue: a row of dmsg, which JEUS calls a
// subscriber-message. Everything that a lease changes is in this row, so a lease never
// rewrites the body row.
type delivery struct {
	id, status, readCount     int64
	body, subscriber, version int64
	priority, size            int64
	enqueuedAt, visibleAt     int64
	archivedAt                int64
	// readyAt is set by a Read, to visibleAt as it was before the lease.
	readyAt int64
	// noteText is set by loadNotes.
	noteText string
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

// deliveriesByID fetches rows by primary key, with a locking clause that may be empty.
// It has no other condition, because one could make the planner scan a secondary index.
func (s *session) deliveriesByID(ctx context.Context, ids []int64, lock string) ([]delivery, error) {
	return s.queryDeliveries(ctx, s.forIDs(ids, selectDeliveries+`{primary index} WHERE dm_id IN ? `+lock)...)
}

func (d delivery) queuedIn(q destination) bool {
	return d.version == q.version && d.status < deletedInTx
}

func (d delivery) lease(q destination) driver.Lease {
	return driver.Lease{ID: d.id, ReadCount: int(d.readCount), Token: uint64(q.id)}
}

// idsOf returns the rows' IDs in ascending order. Every call locks rows in that order,
// which avoids deadlocks.
func idsOf(rows []delivery) []int64 {
	ids := make([]int64, len(rows))
	for i, d := range rows {
		ids[i] = d.id
	}
	slices.Sort(ids)
	return ids
}

// filter returns the wanted rows. It reuses the memory of rows.
func filter(rows []delivery, wanted func(delivery) bool) []delivery {
	return slices.DeleteFunc(rows, func(d delivery) bool { return !wanted(d) })
}

// cutToResultSize returns the first rows whose messages fit in one result.
func cutToResultSize(rows []delivery) []delivery {
	kept, _ := sizecut.Within(rows, func(d *delivery) int64 { return d.size })
	return kept
}
