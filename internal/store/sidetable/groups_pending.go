package sidetable

import (
	"context"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
)

// A pending row is work on a group that its transaction could not do. It either names a group to
// advance, or has the ID of a message that has left, whose member row is to go at due_at. The rows
// are found with no cursor, so a late commit is not missed.

// addPending inserts rows whose numbers are a message's ID and the due time. Both may be zero.
func (tx *Tx) addPending(ctx context.Context, rows []namedRow) error {
	for part := range chunks(tx.Tables, rows) {
		tx.Tables.state(tx.Queue).checkEveryRead.Store(true)
		st := tx.stmt()
		if err := st.run(ctx, `INSERT INTO `+st.table(pendingTable)+` (queue_id, name, message_id, due_at)`+st.values(tx.QueueID, part, "", "")); err != nil {
			return err
		}
	}
	return nil
}

// resolvePending does the work of a page of pending rows, and reports whether there may be more.
// It does not skip rows that another client is resolving: it waits for their groups, so that the
// Read which follows sees the promotions. Doing the work twice is harmless.
func (tx *Tx) resolvePending(ctx context.Context) (more bool, err error) {
	const limit = 1000
	var (
		rows, gone  []int64
		names       []string
		id, message int64
		name        string
	)
	st := tx.stmt()
	err = st.each(ctx, `SELECT id, message_id, `+st.selectBytes("name")+` FROM `+st.byIndex(pendingTable)+`
		WHERE queue_id = `+st.int(tx.QueueID)+` AND due_at <= `+st.now()+` ORDER BY queue_id, due_at`+st.limit(limit), func() {
		if rows = append(rows, id); message != 0 {
			gone = append(gone, message)
		} else {
			names = append(names, name)
		}
	}, &id, &message, bytesInto{&name})
	if err == nil {
		names, err = tx.lockGroupsOf(ctx, gone, names)
	}
	if err == nil {
		err = tx.deleteMembers(ctx, gone, "")
	}
	if err == nil {
		err = tx.advance(ctx, names, false)
	}
	if err == nil {
		err = tx.session().deletePending(ctx, sorted(rows))
	}
	return len(rows) == limit, err
}

func (s session) deletePending(ctx context.Context, ids []int64) error {
	for part := range chunks(s.Tables, ids) {
		st := s.stmt()
		if err := st.run(ctx, s.deleteFrom(pendingTable, "message_id")+`id`+st.inIDs(part)); err != nil {
			return err
		}
	}
	return nil
}

// resolve does a queue's pending work, up to about as much as one request can leave.
func (t *Tables) resolve(ctx context.Context, caller driver.Tx, queue string) error {
	const mostPages = 11
	if caller == nil {
		if has, err := t.Has(ctx, Groups); !has || err != nil {
			return err
		}
	}
	more := false
	err := t.do(ctx, caller, func(s session) error {
		if has, err := s.has(ctx, Groups); !has || err != nil {
			return err
		}
		st := s.stmt()
		return st.each(ctx, `SELECT due_at FROM `+s.byIndex(pendingTable)+`
			WHERE queue_id = `+s.queueID(st.text(queue))+` AND due_at <= `+s.now()+` ORDER BY queue_id, due_at LIMIT 1`, func() { more = true }, new(int64))
	})
	for page := 0; more && err == nil && page < mostPages; page++ {
		err = t.host.Transact(ctx, TxOptions{Queue: queue, Caller: caller}, func(tx *Tx) (err error) {
			more, err = tx.resolvePending(ctx)
			return err
		})
	}
	return err
}

// BeforeRead makes the promotions that callers' transactions and ended holds have left. Call it
// at the start of every Read, with no connection in hand. For queues without groups it runs no
// statement, except to refresh the shared list of records if nothing else has for 900 ms.
func (t *Tables) BeforeRead(ctx context.Context, queue string, caller driver.Tx) error {
	const interval = 100 * time.Millisecond
	ctx, caller = t.beside(ctx, caller)
	if caller != nil {
		return t.resolve(ctx, caller, queue)
	}
	if s, found := t.queues.Load(queue); found && s.(*queueState).checkEveryRead.Load() {
		return t.resolve(ctx, nil, queue)
	}
	if t.recentListing(ctx).groupedID(queue) == 0 {
		return nil
	}
	due := false
	t.state(queue).update(func(m *queueMemory) {
		if due = time.Since(m.pendingCheckedAt) > interval; due {
			m.pendingCheckedAt = time.Now()
		}
	})
	if !due {
		return nil
	}
	return t.resolve(ctx, nil, queue)
}

// AddDue is for the driver's poll, which has found the queues due among those polled. It adds the
// queues whose next Read would promote a follower. It runs a statement of its own only if one of
// the other queues has used groups.
func (t *Tables) AddDue(ctx context.Context, polled, due []string) ([]string, error) {
	l, names := t.recentListing(ctx), map[int64]string{}
	var ids []int64
	for _, name := range polled {
		id := l.groupedID(name)
		if s, found := t.queues.Load(name); found && id == 0 {
			// The listing may be older than this client's own first use of groups.
			if m := s.(*queueState).get(); m.marks&Groups != 0 {
				id = m.id
			}
		}
		if id != 0 && !slices.Contains(due, name) {
			ids, names[id] = append(ids, id), name
		}
	}
	for part := range chunks(t, ids) {
		err := t.do(connwatch.Urgent(ctx), nil, func(s session) error {
			var id int64
			st := s.stmt()
			return st.each(ctx, `SELECT DISTINCT queue_id FROM `+s.byIndex(pendingTable)+` WHERE queue_id`+st.inIDs(part)+` AND due_at <= `+s.now(), func() {
				due = append(due, names[id])
				t.state(names[id]).update(func(m *queueMemory) { m.pendingCheckedAt = time.Time{} })
			}, &id)
		})
		if err != nil {
			return nil, err
		}
	}
	return due, nil
}
