package sidetable

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

// member is a row of the member table: a head, a follower, or the hold of a deleted head.
type member struct {
	id        int64
	follower  bool
	heldUntil int64
	// now is the store's clock when the row was read.
	now int64
}

func (m member) holdEnded() bool { return m.heldUntil != 0 && m.heldUntil <= m.now }

// needsAdvance reports whether a member among the first of its group must be promoted or removed.
func (m member) needsAdvance() bool { return m.follower || m.holdEnded() }

// lockGroups locks the groups' rows, and adds those that are missing. The names are sorted. Only a
// later statement may look at the members, since a statement's snapshot is older than its locks.
func (tx *Tx) lockGroups(ctx context.Context, names []string) error {
	for part := range chunks(tx.Tables, names) {
		st := tx.stmt()
		// On Postgres, WHERE false locks the row and writes no new version of it.
		err := st.run(ctx, `INSERT INTO `+st.table(groupTable)+` (queue_id, name, created_at)`+st.values(tx.QueueID, rowsNamed(part), st.now()+" + ")+
			st.pick(` ON CONFLICT (queue_id, name) DO UPDATE SET created_at = 0 WHERE false`, ` ON DUPLICATE KEY UPDATE created_at = created_at`, ` ON CONFLICT DO NOTHING`))
		if err != nil {
			return err
		}
	}
	return nil
}

// perGroup runs a query for each group, in as few statements as the dialect allows. query gets an
// expression for the group's name. The rows come in no particular order.
func (tx *Tx) perGroup(ctx context.Context, names []string, query func(st *stmt, name string) string, got func(), dest ...any) error {
	parts := chunks(tx.Tables, names)
	if t := tx.Tables; t.oneWriter() {
		parts = slices.Chunk(names, 1)
	} else if t.isMySQL() {
		// MariaDB has no LATERAL, and both servers parse a long UNION slowly.
		parts = slices.Chunk(names, 50)
	}
	for part := range parts {
		var text string
		st := tx.stmt()
		switch {
		case st.oneWriter():
			text = query(st, st.bytes(part[0]))
		case st.isMySQL():
			queries := make([]string, len(part))
			for i, name := range part {
				queries[i] = "(" + query(st, st.bytes(name)) + ")"
			}
			text = strings.Join(queries, " UNION ALL ")
		default:
			text = `SELECT x.* FROM unnest(` + st.byteaArray(part) + `) g (group_name), LATERAL (` + query(st, "g.group_name") + `) x`
		}
		if err := st.each(ctx, text, got, slices.Clone(dest)...); err != nil {
			return err
		}
	}
	return nil
}

// fronts returns up to limit members of each group: the heads and holds first, and then the
// followers in order. It reads one short range of the index, however long the group is.
func (tx *Tx) fronts(ctx context.Context, names []string, limit int) (map[string][]member, error) {
	var (
		fronts   = make(map[string][]member, len(names))
		name     string
		m        member
		follower int64
	)
	err := tx.perGroup(ctx, names, func(st *stmt, name string) string {
		return `SELECT ` + st.selectBytes("name") + ` AS group_name, message_id, follower, held_until, ` + st.now() + ` AS clock FROM ` + st.byIndex(memberTable) + `
			WHERE ` + st.inGroup(tx.QueueID, name) + ` ORDER BY follower, message_id` + st.limit(limit)
	}, func() {
		m.follower = follower != 0
		fronts[name] = append(fronts[name], m)
	}, bytesInto{&name}, &m.id, &follower, &m.heldUntil, &m.now)
	for _, front := range fronts {
		slices.SortFunc(front, compareMembers)
	}
	return fronts, err
}

func compareMembers(a, b member) int {
	switch {
	case a.follower == b.follower:
		return cmp.Compare(a.id, b.id)
	case a.follower:
		return 1
	}
	return -1
}

// join adds the stored messages to their groups. A parked message is a follower.
func (tx *Tx) join(ctx context.Context, msgs []driver.Outgoing, ids []int64) error {
	var (
		rows  []namedRow
		names []string
	)
	for i := range msgs {
		if m := &msgs[i]; m.Group != "" {
			rows, names = append(rows, namedRow{m.Group, [3]int64{ids[i], int64(m.Delay / ParkedFor)}}), append(names, m.Group)
		}
	}
	for part := range chunks(tx.Tables, rows) {
		st := tx.stmt()
		if err := st.run(ctx, `INSERT INTO `+st.table(memberTable)+` (queue_id, name, message_id, follower)`+st.values(tx.QueueID, part, "", "")); err != nil {
			return err
		}
	}
	if tx.defersGroups() {
		return tx.addPending(ctx, rowsNamed(sorted(names)))
	}
	return nil
}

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

// groupsOf returns the names of the messages' groups, with repeats.
func (tx *Tx) groupsOf(ctx context.Context, ids []int64) (names []string, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	for part := range chunks(tx.Tables, ids) {
		var name string
		st := tx.stmt()
		err := st.each(ctx, `SELECT `+st.selectBytes("name")+` FROM `+st.byKey(memberTable)+` WHERE `+st.withIDs(memberTable, tx.QueueID, part),
			func() { names = append(names, name) }, bytesInto{&name})
		if err != nil {
			return nil, err
		}
	}
	return names, nil
}

// lockGroupsOf locks the groups of the messages and the named groups, and returns all their names.
func (tx *Tx) lockGroupsOf(ctx context.Context, ids []int64, named []string) ([]string, error) {
	names, err := tx.groupsOf(ctx, ids)
	if err != nil {
		return nil, err
	}
	names = sorted(append(names, named...))
	return names, tx.lockGroups(ctx, names)
}

// deleteMembers deletes members of locked groups. condition is empty, or starts with AND.
func (tx *Tx) deleteMembers(ctx context.Context, ids []int64, condition string) error {
	for part := range chunks(tx.Tables, ids) {
		st := tx.stmt()
		if err := st.run(ctx, st.deleteFrom(memberTable, "held_until")+st.withIDs(memberTable, tx.QueueID, part)+condition); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) updateMembers(ctx context.Context, ids []int64, column string, value int64) error {
	for part := range chunks(tx.Tables, ids) {
		st := tx.stmt()
		err := st.run(ctx, `UPDATE `+st.byKey(memberTable)+` SET `+column+` = `+st.int(value)+` WHERE `+st.withIDs(memberTable, tx.QueueID, part))
		if err != nil {
			return err
		}
	}
	return nil
}

// groupsAfter returns a page of the names of the queue's groups.
func (tx *Tx) groupsAfter(ctx context.Context, after string, limit int) ([]string, error) {
	return tx.session().namesAfter(ctx, groupTable, tx.QueueID, after, limit)
}

func (s session) namesAfter(ctx context.Context, table string, queueID int64, after string, limit int) (names []string, err error) {
	var name string
	st := s.stmt()
	err = st.each(ctx, `SELECT `+s.selectBytes("name")+` FROM `+s.byKey(table)+`
		WHERE queue_id = `+st.int(queueID)+` AND name > `+st.bytes(after)+` ORDER BY queue_id, name`+st.limit(limit),
		func() { names = append(names, name) }, bytesInto{&name})
	return names, err
}
