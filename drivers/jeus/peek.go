package jeus

import (
	"cmp"
	"context"

	"github.com/oneq-go/queue/driver"
)

func (s *store) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	if req.List != 0 {
		return s.side.List(ctx, req)
	}
	if req.Exact {
		return s.peekExact(ctx, req)
	}
	return s.peekPage(ctx, req)
}

// peekPage skips damaged messages, and fails only if no intact message follows them.
func (s *store) peekPage(ctx context.Context, req driver.PeekRequest) (result driver.PeekResult, err error) {
	err = s.readOnlyQueue(ctx, req.Queue, func(s *session, q destination) error {
		result = peekResult(q, nil)
		var damage error
		// Loop, because a whole page may be damaged, or be deleted between the two
		// queries.
		for after := req.After; len(result.Messages) == 0; {
			rows, err := s.queryDeliveries(ctx, stmt(selectDeliveries+`{queue index}
				WHERE dt_id = ? AND dt_lvid = ? AND dm_id > ? AND dm_status <> {deleted in tx}
				ORDER BY dm_id LIMIT ?`, q.id, peekedVersion(req, q), after, req.Max))
			if err != nil || len(rows) == 0 {
				return cmp.Or(err, damage)
			}
			rows = cutToResultSize(rows)
			after = rows[len(rows)-1].id
			if rows, err = s.loadNotes(ctx, rows, false); err != nil {
				return err
			}
			contents, err := s.fetchContents(ctx, q, rows)
			if err != nil {
				return err
			}
			messages, err := s.buildMessages(ctx, req.Queue, q, rows, contents)
			result, damage = peekResult(q, messages), cmp.Or(damage, err)
		}
		return nil
	})
	return result, err
}

func peekedVersion(req driver.PeekRequest, q destination) int64 {
	if req.Archived {
		return q.archiveVersion()
	}
	return q.version
}

// peekResult moves Now forward, so that a message sent after the clock was read does not
// appear delayed.
func peekResult(q destination, messages []driver.Message) driver.PeekResult {
	result := driver.PeekResult{Messages: messages, Now: timeOf(q.now)}
	for _, m := range messages {
		if m.EnqueuedAt.After(result.Now) {
			result.Now = m.EnqueuedAt
		}
	}
	return result
}
