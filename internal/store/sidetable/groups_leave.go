package sidetable

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/oneq-go/queue/internal/store/migrate"
)

// Departure is a message that has left its queue.
type Departure struct {
	ID int64
	// HoldUntil is zero, except for a Delete with HoldGroup of a message that was not parked. It
	// is then the visibility time that the message had.
	HoldUntil time.Time
}

// Leave takes messages out of their groups, and promotes followers. Call it in the transaction
// that removes the messages, once they are locked. It ignores a message that is in no group, and
// works on a store that has no side tables.
func (tx *Tx) Leave(ctx context.Context, left []Departure) error {
	if len(left) == 0 {
		return nil
	}
	if has, err := tx.has(ctx, Groups); !has || err != nil {
		return err
	}
	var (
		gone, all []int64
		holds     = map[int64][]int64{}
		pending   []namedRow
	)
	for _, d := range left {
		var until int64
		if all = append(all, d.ID); d.HoldUntil.IsZero() {
			gone = append(gone, d.ID)
		} else {
			until = max(1, d.HoldUntil.UnixMicro())
			holds[until] = append(holds[until], d.ID)
		}
		if until != 0 || tx.defersGroups() {
			pending = append(pending, namedRow{numbers: [3]int64{d.ID, until}})
		}
	}
	if len(pending) == 0 && (!tx.Tables.isMySQL() || len(gone) <= mysqlListLength) {
		switch concurrency, err := tx.concurrency(ctx); {
		case err != nil:
			return err
		case concurrency == 1:
			return tx.leaveAtOnce(ctx, gone)
		}
	}
	var names []string
	if !tx.defersGroups() {
		var err error
		if names, err = tx.lockGroupsOf(ctx, all, nil); len(names) == 0 || err != nil {
			return err
		}
		if err := tx.deleteMembers(ctx, gone, ""); err != nil {
			return err
		}
	}
	for until, ids := range holds {
		if err := tx.updateMembers(ctx, ids, "held_until", until); err != nil {
			return err
		}
	}
	if err := tx.addPending(ctx, pending); err != nil {
		return err
	}
	return tx.advance(ctx, names, false)
}

// leaveAtOnce is Leave in few statements, for its usual case: the transaction may lock groups, a
// group has one head at a time, and no head holds its place.
func (tx *Tx) leaveAtOnce(ctx context.Context, ids []int64) error {
	switch tx.Tables.config.Dialect {
	case migrate.Postgres:
		return tx.leaveOnPostgres(ctx, ids)
	case migrate.MySQL:
		return tx.leaveOnMySQL(ctx, ids)
	}
	// SQLite has one writer, so the groups need no locks.
	var (
		names []string
		name  string
	)
	st := tx.stmt()
	err := st.each(ctx, st.deleteFrom(memberTable, "held_until")+st.withIDs(tx.QueueID, ids)+` RETURNING name`,
		func() { names = append(names, name) }, bytesInto{&name})
	if err != nil {
		return err
	}
	return tx.advanceFrom(ctx, sorted(names), nil, 1, false)
}

// leaveOnMySQL finds the groups, locks them and reads their next members in one round trip. At
// READ COMMITTED an INSERT locks none of the rows that it selects.
func (tx *Tx) leaveOnMySQL(ctx context.Context, ids []int64) error {
	st := tx.stmt()
	leaving := st.table(memberTable) + ` g FORCE INDEX (PRIMARY) WHERE g.queue_id = ` + st.int(tx.QueueID) + ` AND g.message_id` + st.inIDs(ids)
	if err := st.run(ctx, st.lockGroupsSQL(` SELECT g.queue_id, g.name, `+st.now()+` FROM `+leaving+` ORDER BY g.name`)); err != nil {
		return err
	}
	// Adding zero keeps the planner from making index ranges of the list.
	fronts := make(map[string][]member, len(ids))
	held, err := st.readFirstMembers(ctx, fronts, tx.QueueID, leaving, ` AND message_id + 0 NOT`+st.inIDs(ids))
	if len(fronts) == 0 || err != nil {
		return err
	}
	if err = tx.deleteMembers(ctx, ids, ""); err == nil {
		err = tx.readFronts(ctx, fronts, held, 1)
	}
	if err != nil {
		return err
	}
	return tx.advanceFrom(ctx, slices.Sorted(maps.Keys(fronts)), fronts, 1, false)
}
