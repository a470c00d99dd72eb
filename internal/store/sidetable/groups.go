package sidetable

import (
	"context"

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
		if err := st.run(ctx, st.lockGroupsSQL(st.values(tx.QueueID, rowsNamed(part), st.now()+" + "))); err != nil {
			return err
		}
	}
	return nil
}

// lockGroupsSQL takes the source of an INSERT: the queue's ID, a name and the time.
func (t *Tables) lockGroupsSQL(source string) string {
	// On Postgres, WHERE false locks the row and writes no new version of it.
	return `INSERT INTO ` + t.table(groupTable) + ` (queue_id, name, created_at)` + source +
		t.pick(` ON CONFLICT (queue_id, name) DO UPDATE SET created_at = 0 WHERE false`, ` ON DUPLICATE KEY UPDATE created_at = created_at`, ` ON CONFLICT DO NOTHING`)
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

// groupsOf returns the names of the messages' groups, with repeats.
func (tx *Tx) groupsOf(ctx context.Context, ids []int64) (names []string, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	for part := range chunks(tx.Tables, ids) {
		var name string
		st := tx.stmt()
		err := st.each(ctx, `SELECT `+st.selectBytes("name")+` FROM `+st.byKey(memberTable)+` WHERE `+st.withIDs(tx.QueueID, part),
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
		if err := st.run(ctx, st.deleteFrom(memberTable, "held_until")+st.withIDs(tx.QueueID, part)+condition); err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) updateMembers(ctx context.Context, ids []int64, column string, value int64) error {
	for part := range chunks(tx.Tables, ids) {
		st := tx.stmt()
		err := st.run(ctx, `UPDATE `+st.byKey(memberTable)+` SET `+column+` = `+st.int(value)+` WHERE `+st.withIDs(tx.QueueID, part))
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
