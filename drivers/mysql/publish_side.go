package mysql

import (
	"context"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/store/sidetable"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// publishWithSideTables is storeEntries for a Publish whose messages have keys or groups. Each
// queue has keys and groups of its own. It returns the queues that stored a message.
func (s *store) publishWithSideTables(ctx context.Context, req driver.PublishRequest, features sidetable.Feature, to targets, copies []entry) (reached []string, err error) {
	if err := s.side.Prepare(ctx, req.Tx, features); err != nil {
		return nil, sqldb.NotStored(err)
	}
	selected := make(map[string][]driver.Outgoing, len(to.queues))
	for _, e := range copies {
		selected[e.queue] = append(selected[e.queue], *e.Outgoing)
	}
	publish := func(q sqldb.Querier, optimistic bool) error {
		reached = nil
		if err := to.lock(ctx, q, statement.ForShare); err != nil {
			return err
		}
		queueIDs, err := lockedQueueIDs(ctx, q, to.queues)
		if err != nil {
			return err
		}
		var (
			plans   []*sidetable.SendPlan
			entries []entry
		)
		for _, queue := range to.queues {
			tx := s.sideTx(q, s.own, queue, queueIDs[queue])
			tx.NoWait, tx.Optimistic = req.NoWait, optimistic
			plan, err := tx.PlanSend(ctx, selected[queue])
			if err != nil {
				return err
			}
			stored, err := s.entries(s.own, queue, plan.Store)
			if err != nil {
				return err
			}
			if plans, entries = append(plans, plan), append(entries, stored...); len(stored) > 0 {
				reached = append(reached, queue)
			}
		}
		ids, err := s.insertChunks(ctx, q, "oneq_workerqueue", entries, s.own.insert)
		for i := 0; i < len(plans) && err == nil; i++ {
			n := len(plans[i].Store)
			_, err = plans[i].Finish(ctx, ids[:n])
			ids = ids[n:]
		}
		return err
	}
	err = sidetable.Optimistically(req.Tx, func(optimistic bool) error {
		return s.transact(ctx, sidetable.TxOptions{Caller: req.Tx, Sends: true}, func(q sqldb.Querier) error { return publish(q, optimistic) })
	})
	return reached, err
}
