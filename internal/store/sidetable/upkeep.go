package sidetable

import (
	"context"
	"time"

	"github.com/oneq-go/queue/internal/store/connwatch"
)

// pageSize is how many rows one step of upkeep or cleanup looks at.
const pageSize = 1000

// The pauses between steps of upkeep.
const (
	idlePause, groupPause = 5 * time.Second, 2 * time.Second
	// The pause before the next page is shortest while pages turn out to need work.
	scanPause, workPause = 500 * time.Millisecond, 10 * time.Millisecond
)

// upkeep is the [driver.Upkeep] of a queue, which had the marks when the function was handed out.
// It runs one statement if the queue has no keys and no groups now.
func (t *Tables) upkeep(ctx context.Context, queue string, marks Feature) (time.Duration, error) {
	cached, _, err := t.cachedRecords(connwatch.Urgent(ctx), queue, time.Second)
	if err != nil {
		return groupPause, err
	}
	found, err := t.findWork(ctx, queue, marks|cached.marks)
	pause := idlePause
	if found.groups != 0 || found.pending != 0 {
		pause = groupPause
	}
	step := func(work func(*Tx) (busy, more bool, err error)) {
		if err != nil {
			return
		}
		err = t.host.Transact(ctx, TxOptions{Queue: queue}, func(tx *Tx) error {
			busy, more, err := work(tx)
			if more && busy {
				pause = workPause
			} else if more {
				pause = min(pause, scanPause)
			}
			return err
		})
	}
	if found.pending != 0 {
		step(func(tx *Tx) (bool, bool, error) {
			more, err := tx.resolvePending(ctx)
			return true, more, err
		})
	}
	if found.groups != 0 {
		step(func(tx *Tx) (bool, bool, error) {
			seen, repaired, more, err := tx.repairGroups(ctx)
			return repaired > seen/10, more, err
		})
	}
	if found.keys != 0 {
		step(func(tx *Tx) (bool, bool, error) {
			removed, more, err := tx.pruneKeys(ctx, pageSize)
			return removed > pageSize/10, more, err
		})
	}
	if state := t.state(queue); err == nil && state.get().sweptID != found.queueID {
		// Another program may have dropped an earlier queue of this name.
		var more bool
		if more, err = t.removeStale(ctx, queue); more {
			pause = workPause
		} else if err == nil {
			state.update(func(m *queueMemory) { m.sweptID = found.queueID })
		}
	}
	return pause, err
}

// foundWork says with a 1 which tables have a row for upkeep to look at.
type foundWork struct{ queueID, keys, groups, pending int64 }

func (t *Tables) findWork(ctx context.Context, queue string, marks Feature) (found foundWork, err error) {
	err = t.do(ctx, nil, func(s session) error {
		hasRow := func(f Feature, table, rest string) string {
			if marks&f == 0 {
				return `0`
			}
			// Postgres needs the ORDER BY to use an index.
			return `COALESCE((SELECT 1 FROM ` + table + ` WHERE queue_id = q.id` + rest + ` LIMIT 1), 0)`
		}
		byName := s.pick(` ORDER BY name`, "", "")
		st := s.stmt()
		return st.each(ctx, `SELECT q.id, `+hasRow(Keys, s.byKey(keyTable), byName)+`, `+hasRow(Groups, s.byKey(groupTable), byName)+`, `+
			hasRow(Groups, s.byIndex(pendingTable), ` AND due_at <= `+s.now()+s.pick(` ORDER BY due_at`, "", ""))+`
			FROM (SELECT `+s.queueID(st.text(queue))+` AS id) q`, nil, &found.queueID, &found.keys, &found.groups, &found.pending)
	})
	if err == nil && found.queueID == 0 {
		err = noQueue(queue)
	}
	return found, err
}
