package sidetable

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// Purged frees a queue's keys and groups. Call it after Purge has removed the messages. It works
// in steps, and keeps the key and the group of each message that was sent meanwhile.
func (t *Tables) Purged(ctx context.Context, queue string) error {
	if has, err := t.Has(ctx, Records); !has || err != nil {
		return err
	}
	q, _, err := t.loadRecords(ctx, nil, queue, markerNames)
	for after, more := "", q.marks&Keys != 0; more && err == nil; {
		var page []key
		err = t.host.Transact(ctx, TxOptions{Queue: queue}, func(tx *Tx) (err error) {
			if page, err = tx.keysAfter(ctx, after, pageSize); err == nil {
				_, err = tx.removeKeys(ctx, page, true)
			}
			return err
		})
		if more = len(page) == pageSize; more {
			after = page[pageSize-1].name
		}
	}
	for after, more := int64(0), q.marks&Groups != 0; more && err == nil; {
		var page []int64
		err = t.host.Transact(ctx, TxOptions{Queue: queue}, func(tx *Tx) (err error) {
			if page, err = tx.session().idsAfter(ctx, tx.Tables.byKey(memberTable), "message_id", tx.QueueID, after); err == nil {
				err = tx.removePurgedMembers(ctx, page)
			}
			return err
		})
		if more = len(page) == pageSize; more {
			after = page[pageSize-1]
		}
	}
	if errors.Is(err, driver.ErrNoQueue) {
		// The queue was dropped after it was purged.
		return nil
	}
	return err
}

// idsAfter returns a page of a column of a queue's rows, in order.
func (s session) idsAfter(ctx context.Context, table, column string, queueID, after int64) (ids []int64, err error) {
	var id int64
	st := s.stmt()
	err = st.each(ctx, `SELECT `+column+` FROM `+table+` WHERE queue_id = `+st.int(queueID)+` AND `+column+` > `+st.int(after)+`
		ORDER BY `+column+st.limit(pageSize), func() { ids = append(ids, id) }, &id)
	return ids, err
}

func (tx *Tx) removePurgedMembers(ctx context.Context, ids []int64) error {
	queued, err := tx.inspect(ctx, ids, NoLock)
	if err != nil {
		return err
	}
	gone := slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return queued[id].ID != 0 })
	names, err := tx.lockGroupsOf(ctx, gone, nil)
	if err == nil {
		err = tx.deleteMembers(ctx, gone, "")
	}
	if err != nil {
		return err
	}
	return tx.advance(ctx, names, false)
}

// Dropped removes the rows of every former queue of this name. Call it after Drop has committed.
// Rows that stay, after a failure or another program's Drop, belong to no queue and are harmless.
func (t *Tables) Dropped(ctx context.Context, queue string) error {
	t.cache.invalidate(queue)
	t.queues.Delete(queue)
	has, err := t.Has(ctx, Records)
	for more := has; more && err == nil; {
		more, err = t.removeStale(ctx, queue)
	}
	return err
}

// removeStale deletes a page of the rows of a former queue of this name, and reports whether it
// found any. The records go last, because they are how the other rows are found.
func (t *Tables) removeStale(ctx context.Context, queue string) (found bool, err error) {
	var (
		id    int64
		marks Feature
	)
	err = t.do(ctx, nil, func(s session) error {
		var (
			rowID int64
			name  string
		)
		st := s.stmt()
		queueName := st.text(queue)
		return st.each(ctx, `SELECT queue_id, `+s.selectBytes("name")+` FROM `+s.table(recordTable)+`
			WHERE queue_name = `+queueName+` AND queue_id <> `+s.queueID(queueName), func() {
			if id == 0 || id == rowID {
				id, marks = rowID, marks|markers[name]
			}
		}, &rowID, bytesInto{&name})
	})
	if id == 0 || err != nil {
		return false, err
	}
	return true, t.write(ctx, func(s session) error { return s.removePage(ctx, id, marks) })
}

// removePage deletes a page of rows from the first table in which a former queue has any.
func (s session) removePage(ctx context.Context, queueID int64, marks Feature) error {
	if marks&Groups != 0 {
		if ids, err := s.idsAfter(ctx, s.table(pendingTable), "id", queueID, 0); len(ids) > 0 || err != nil {
			return cmp.Or(err, s.deletePending(ctx, ids))
		}
		if ids, err := s.idsAfter(ctx, s.byKey(memberTable), "message_id", queueID, 0); len(ids) > 0 || err != nil {
			return cmp.Or(err, (&Tx{Tables: s.Tables, Conn: s.conn, QueueID: queueID}).deleteMembers(ctx, ids, ""))
		}
	}
	for _, t := range []struct {
		feature        Feature
		table, unkeyed string
	}{{Groups, groupTable, "created_at"}, {Keys, keyTable, "lifetime"}, {Records, recordTable, "version"}} {
		if (marks|Records)&t.feature == 0 {
			continue
		}
		names, err := s.namesAfter(ctx, t.table, queueID, "", pageSize)
		if err != nil {
			return err
		} else if len(names) > 0 {
			return s.deleteNamed(ctx, t.table, t.unkeyed, queueID, names)
		}
	}
	return nil
}
