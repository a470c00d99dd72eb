package jeus

import (
	"cmp"
	"context"

	"github.com/oneq-go/queue/driver"
)

// Peek skips damaged messages, and fails only if no intact message follows them.
func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (result driver.PeekResult, err error) {
	err = s.readOnlyQueue(ctx, req.Queue, func(s *session, q destination) error {
		version := q.version
		if req.Archived {
			version = q.archiveVersion()
		}
		result = driver.PeekResult{Now: timeOf(q.now)}
		var damage error
		// Loop, because a whole page may be damaged, or be deleted between the two
		// queries.
		for after := req.After; len(result.Messages) == 0; {
			rows, err := s.queryDeliveries(ctx, stmt(selectDeliveries+`{queue index}
				WHERE dt_id = ? AND dt_lvid = ? AND dm_id > ? AND dm_status <> {deleted in tx}
				ORDER BY dm_id LIMIT ?`, q.id, version, after, req.Max))
			if err != nil || len(rows) == 0 {
				return cmp.Or(err, damage)
			}
			rows = cutToResultSize(rows)
			contents, err := s.fetchContents(ctx, q, rows)
			if err != nil {
				return err
			}
			result.Messages, err = s.buildMessages(ctx, req.Queue, q, rows, contents)
			after, damage = rows[len(rows)-1].id, cmp.Or(damage, err)
		}
		// Move Now forward, so that a message sent after the clock was read does not
		// appear delayed.
		for _, m := range result.Messages {
			if m.EnqueuedAt.After(result.Now) {
				result.Now = m.EnqueuedAt
			}
		}
		return nil
	})
	return result, err
}
