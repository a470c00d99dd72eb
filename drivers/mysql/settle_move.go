package mysql

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

func (s *store) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	send, err := s.prepareMove(ctx, req)
	if err != nil {
		return driver.SettleResult{}, err
	}
	defer s.scheduleSweep()
	var ids []int64
	source := driver.SettleRequest{Queue: req.Queue, Leases: req.Leases, NoWait: req.NoWait}
	result, err := s.settle(ctx, source, func(q sqldb.Querier, from table, h heldLeases) (err error) {
		// send runs even if no lease holds, because it also detects a missing destination queue.
		if ids, err = send(q, h.Held); err != nil {
			return err
		}
		return s.leaveQueue(ctx, q, source, h, from.Finish(h.HeldIDs()))
	})
	result.IDs = make([]int64, len(result.Held))
	for i, moved := range result.Held {
		if moved {
			result.IDs[i], ids = ids[0], ids[1:]
		}
	}
	return result, err
}

// prepareMove checks a Move's messages. It returns a function that stores, in the transaction q,
// those whose leases are held.
func (s *store) prepareMove(ctx context.Context, req driver.MoveRequest) (send func(q sqldb.Querier, held []bool) ([]int64, error), err error) {
	to, err := s.table(req.To)
	if err != nil {
		return nil, err
	}
	entries, err := s.entries(to, req.To, req.Messages)
	if err != nil {
		return nil, err
	}
	lock := statement.ForShare
	if req.NoWait && s.server.MariaDB {
		lock += statement.NoWait
	} else if req.NoWait {
		lock = " FOR SHARE" + statement.NoWait
	}
	features := sidetable.FeaturesOf(req.Messages)
	if features == 0 {
		return func(q sqldb.Querier, held []bool) ([]int64, error) {
			return s.insert(ctx, q, to, singleTarget(req.To), sqldb.Kept(entries, held), lock)
		}, nil
	}
	if err := s.checkKeysAndGroups(to, req.To, req.Messages, nil); err != nil {
		return nil, err
	}
	return func(q sqldb.Querier, held []bool) ([]int64, error) {
		tx, err := s.lockForSideTables(ctx, q, to, req.To, lock)
		if err != nil {
			return nil, err
		}
		tx.NoWait = req.NoWait
		sent, err := tx.Send(ctx, sqldb.Kept(req.Messages, held))
		return sent.IDs, err
	}, s.side.Prepare(ctx, nil, features)
}
