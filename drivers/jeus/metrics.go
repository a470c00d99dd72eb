package jeus

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

// Metrics reads all its figures in one statement, so that they come from one snapshot.
//
// Total is the count of departed messages plus the rows not yet in that count: the rows
// of the current version, and the rows archived in a caller's transaction. Any
// transaction that removes such a row also adds it to the count. So Total is exact, and
// senders do not contend for a counter.
func (s *store) Metrics(ctx context.Context, req driver.MetricsRequest) (result driver.MetricsResult, err error) {
	if req.Archived {
		return s.countArchive(ctx, req.Queue)
	}
	for current := false; !current && err == nil; {
		err = s.readOnlyQueue(ctx, req.Queue, func(s *session, q destination) error {
			var version, departed, archivedInTx, rows, queued, oldest, newest, oldestVisible, oldestBlocked int64
			// A row with no delay and no lease counts as visible, even if it was sent
			// after q.now.
			_, err := s.queryOne(ctx, stmt(`
				SELECT COALESCE((SELECT dt_lvid FROM {dest} WHERE dt_id = ?), 0),
				       COALESCE((SELECT ds_total FROM {dsub} WHERE ds_id = ?), 0),
				       (SELECT COUNT(*) FROM {dmsg} {ready index} WHERE dm_status = {archived in tx} AND dt_lvid = ?),
				       COUNT(*),
				       COUNT(CASE WHEN queued THEN 1 END),
				       COUNT(CASE WHEN queued AND hidden AND dm_lvid = 0 THEN 1 END),
				       COUNT(CASE WHEN queued AND hidden AND dm_lvid > 0 THEN 1 END),
				       COUNT(CASE WHEN queued AND hidden AND dm_lvid > 0 AND ds_id = -1 - dm_lvid THEN 1 END),
				       COALESCE(MIN(CASE WHEN queued THEN dm_enqueued_at END), 0),
				       COALESCE(MAX(CASE WHEN queued THEN dm_enqueued_at END), 0),
				       COALESCE(MIN(CASE WHEN queued AND NOT hidden THEN dm_visible_at END), 0),
				       COUNT(CASE WHEN queued AND parked THEN 1 END),
				       COALESCE(MIN(CASE WHEN queued AND parked THEN dm_enqueued_at END), 0)
				FROM (SELECT dm_lvid, ds_id, dm_enqueued_at, dm_visible_at,
				             dm_status < {deleted in tx} AS queued,
				             dm_visible_at > ? AND dm_visible_at > dm_enqueued_at AS hidden,
				             `+sidetable.ParkedSQL("dm_visible_at", "?")+` AS parked
				      FROM {dmsg} {queue index} WHERE dt_id = ? AND dt_lvid = ?) m`,
				q.id, q.directSubscriberID(), q.archiveVersion(), q.now, q.now, q.id, q.version),
				&version, &departed, &archivedInTx, &rows, &queued, &result.Delayed, &result.InFlight, &result.Retrying, &oldest, &newest, &oldestVisible,
				&result.Blocked, &oldestBlocked)
			// If a Purge or Drop changed the version in between, the figures are stale.
			// Retry.
			current = version == q.version
			result.Visible = queued - result.Delayed - result.InFlight
			result.Total = departed + archivedInTx + rows
			result.Oldest, result.Newest, result.OldestVisible = timeOf(oldest), timeOf(newest), timeOf(oldestVisible)
			result.OldestBlocked, result.Now = timeOf(oldestBlocked), timeOf(max(q.now, newest))
			return err
		})
	}
	if err != nil {
		return driver.MetricsResult{}, err
	}
	return result, nil
}

func (s *store) countArchive(ctx context.Context, name string) (result driver.MetricsResult, err error) {
	err = s.readOnlyQueue(ctx, name, func(s *session, q destination) error {
		result.Now = timeOf(q.now)
		_, err := s.queryOne(ctx, stmt(`SELECT COUNT(*) FROM {dmsg} {queue index} WHERE dt_id = ? AND dt_lvid = ?`, q.id, q.archiveVersion()), &result.Archived)
		return err
	})
	return result, err
}
