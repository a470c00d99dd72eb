package postgres

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/jsonb"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

// intervalSQL counts in hours, whose length does not depend on the time zone.
func intervalSQL(d time.Duration) string { return fmt.Sprintf("interval '%d hours'", d/time.Hour) }

var (
	parkedForSQL = intervalSQL(sidetable.ParkedFor)
	// parkedTimeSQL is true of a row whose visibility time is that of a follower in a group.
	parkedTimeSQL = "(vt BETWEEN statement_timestamp() + " + intervalSQL(sidetable.ParkedMin) +
		" AND statement_timestamp() + " + intervalSQL(sidetable.ParkedMax) + ")"
)

// messages implements [sidetable.Messages] and [sidetable.Promoter].
type messages struct {
	tx *transaction
	t  *table
	// enqueuedAt points to [sidetable.Tx.EnqueuedAt].
	enqueuedAt *time.Time
}

func (m messages) Insert(_ context.Context, msgs []driver.Outgoing) ([]int64, error) {
	c, err := jsonb.Encode(msgs, m.tx.store.options.NormalizeJSON)
	if err != nil {
		return nil, err
	}
	if c.AnyVisible() {
		m.tx.visible[m.t.name] += len(msgs)
	}
	if sidetable.FeaturesOf(msgs)&sidetable.Groups != 0 {
		m.t.hasGroups.Store(true)
	}
	m.tx.changed = true
	return m.tx.store.insert(m.t, sendSQL+", enqueued_at", c, m.tx.run, m.enqueuedAt)
}

const inspectSQL = `SELECT msg_id, read_ct, {grouped} FROM {queue} WHERE msg_id = ANY ($1::int8[])`

var inspectWithLockSQL = map[sidetable.Lock]string{
	sidetable.NoLock:      inspectSQL,
	sidetable.SkipLocked:  inspectSQL + " FOR UPDATE SKIP LOCKED",
	sidetable.WaitForLock: inspectSQL + " FOR UPDATE",
}

func (m messages) Inspect(_ context.Context, ids []int64, lock sidetable.Lock) (found []sidetable.Message, err error) {
	var msg sidetable.Message
	err = m.tx.run(statement{planner: byIndexSQL, sql: m.t.sql(inspectWithLockSQL[lock]), args: []any{ids}, scan: func(r row) error {
		err := r.Scan(&msg.ID, &msg.ReadCount, &msg.Grouped)
		found = append(found, msg)
		return err
	}})
	return found, err
}

const unparkSQL = `UPDATE {queue} q SET vt = greatest(statement_timestamp(), vt - {parked_for})`

// promoteSQL has IS TRUE, which keeps the planner from searching an index on vt.
const promoteSQL = unparkSQL + ` WHERE msg_id = ANY ($1::int8[]) AND {parked} IS TRUE`

// promoteUnlockedSQL updates by ctid, as [claimSQL] does.
const promoteUnlockedSQL = unparkSQL + `
	FROM (SELECT tableoid AS part, ctid AS tid FROM {queue} WHERE msg_id = ANY ({ids}) AND {parked} IS TRUE FOR UPDATE SKIP LOCKED) locked
	WHERE q.ctid = locked.tid AND q.tableoid = locked.part
	RETURNING q.msg_id`

func (m messages) PromoteSQL(ids string, _ func(int64) string) string {
	return strings.Replace(m.t.sql(promoteUnlockedSQL), "{ids}", ids, 1)
}

func (m messages) Promoted(n int) {
	if n > 0 {
		m.tx.visible[m.t.name] += n
	}
}

func (m messages) Promote(_ context.Context, ids []int64) error {
	m.Promoted(len(ids))
	return m.change(promoteSQL, ids)
}

func (m messages) Remove(_ context.Context, ids []int64) error {
	return m.change("DELETE FROM {queue} WHERE msg_id = ANY ($1::int8[])", ids)
}

func (m messages) change(template string, ids []int64) error {
	return m.tx.later(statement{planner: byIndexSQL, sql: m.t.sql(template), args: []any{ids}, scan: ignoreRow})
}
