package jeus

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
)

// peekExact looks one message up by its primary key.
func (s *store) peekExact(ctx context.Context, req driver.PeekRequest) (result driver.PeekResult, err error) {
	err = s.readOnly(ctx, req.Tx, func(s *session) error {
		q, err := s.latestQueue(ctx, req.Queue)
		if err != nil {
			return err
		}
		peek := func(s *session, locked bool) error {
			result, err = s.peekByID(ctx, req, q, locked)
			return err
		}
		if s.inCallerTx && s.GapLocks {
			return s.readAsSettling(ctx, req.After+1, peek)
		}
		return peek(s, false)
	})
	return result, err
}

func (s *session) peekByID(ctx context.Context, req driver.PeekRequest, q destination, locked bool) (driver.PeekResult, error) {
	lock := ""
	if locked {
		lock = "{for update}"
	}
	rows, err := s.deliveriesByID(ctx, []int64{req.After + 1}, lock)
	if err != nil {
		return driver.PeekResult{}, err
	}
	rows = filter(rows, func(d delivery) bool { return d.version == peekedVersion(req, q) && d.status != deletedInTx })
	if rows, err = s.loadNotes(ctx, rows, locked); err != nil {
		return driver.PeekResult{}, err
	}
	contents, err := s.fetchContents(ctx, q, rows)
	if err == nil && locked {
		err = s.fetchNewerContents(ctx, q, rows, contents)
	}
	if err != nil {
		return driver.PeekResult{}, err
	}
	messages, damage := s.buildMessages(ctx, req.Queue, q, rows, contents)
	return peekResult(q, messages), damage
}

// readAsSettling is for a caller's transaction on MySQL. It runs read where it sees a
// delivery as a settling call would: with the transaction's own changes, and also with
// commits that are newer than its snapshot. A locking read does that, but would block the
// message's reader until the caller commits, so it is the last resort.
func (s *session) readAsSettling(ctx context.Context, id int64, read func(s *session, locked bool) error) error {
	ids := []int64{id}
	inSnapshot, err := s.deliveriesByID(ctx, ids, "")
	if err != nil {
		return err
	}
	done := false
	_, err = s.onSpareConn(ctx, func(spare *session) error {
		committed, err := spare.deliveriesByID(ctx, ids, "")
		if err == nil && !slices.Equal(committed, inSnapshot) {
			// Either this transaction or a later commit changed the row. If it was this
			// transaction, the row is locked.
			if _, err = spare.deliveriesByID(ctx, ids, "FOR UPDATE NOWAIT"); mysqlerr.Is(err, mysqlerr.LockNoWait, mysqlerr.LockWaitTimeout) {
				return nil
			}
		}
		if done = err == nil; done {
			err = read(spare, false)
		}
		return err
	})
	if done || err != nil {
		return err
	}
	return read(s, true)
}
