package sidetable

import (
	"context"

	"github.com/oneq-go/queue/internal/store/connwatch"
)

// removeKeys deletes the keys of a page that can never be held again, and returns their number.
// After a Purge, a window ends with its holder too, and locked keys are waited for.
func (tx *Tx) removeKeys(ctx context.Context, page []key, purged bool) (int, error) {
	// A key that is held until read is kept while its message exists, because a snooze undoes the read.
	dead := func(keys []key) (names []string, err error) {
		ids := holderIDs(keys)
		if purged {
			for _, k := range keys {
				ids = append(ids, k.holder)
			}
		}
		queued, err := tx.inspect(ctx, ids, NoLock)
		for _, k := range keys {
			if _, found := queued[k.holder]; !found && (purged || !k.held(nil)) {
				names = append(names, k.name)
			}
		}
		return sorted(names), err
	}
	names, err := dead(page)
	if err == nil && !tx.Tables.oneWriter() {
		// A sender may have taken a key meanwhile, so judge the keys again under their locks.
		lock := " FOR UPDATE SKIP LOCKED"
		if purged {
			lock = " FOR UPDATE"
		}
		if page, err = tx.selectKeys(ctx, names, lock); err == nil {
			names, err = dead(page)
		}
	}
	if err != nil {
		return 0, err
	}
	return len(names), tx.session().deleteNamed(ctx, keyTable, "lifetime", tx.QueueID, names)
}

// deleteNamed deletes rows of a table whose primary key is the queue and a name.
func (s session) deleteNamed(ctx context.Context, table, unkeyed string, queueID int64, names []string) error {
	for part := range chunks(s.Tables, names) {
		st := s.stmt()
		if err := st.run(ctx, s.deleteFrom(table, unkeyed)+st.withNames(table, queueID, part)); err != nil {
			return err
		}
	}
	return nil
}

// pruneKeys looks at the next page of the queue's keys, and deletes the dead ones. more says
// that the page was not the last.
func (tx *Tx) pruneKeys(ctx context.Context, limit int) (removed int, more bool, err error) {
	state := tx.Tables.state(tx.Queue)
	cursor := state.get().keyCursor
	page, err := tx.keysAfter(ctx, cursor.after, limit)
	if err == nil && len(page) == limit {
		more, err = cursor.advance(ctx, tx, keyTable, page[limit-1].name)
	} else {
		cursor = nameCursor{}
	}
	if err != nil {
		return 0, false, err
	}
	state.update(func(m *queueMemory) { m.keyCursor = cursor })
	removed, err = tx.removeKeys(ctx, page, false)
	return removed, more, err
}

// prunePageSize is the number of keys that a sender looks at in one step.
const prunePageSize = 256

// pagesToPrune counts the keys that a send has taken, and returns how many pages it may prune.
// Senders prune now and then, so that a queue that nobody reads keeps no dead keys.
func (t *Tables) pagesToPrune(queue string, taken int) int64 {
	const every = 1024
	if taken == 0 {
		return 0
	}
	count := &t.state(queue).keysTaken
	if count.Add(int64(taken)) < every {
		return 0
	}
	return 4 * count.Swap(0) / prunePageSize
}

// prunePages samples a small page, and goes on while most of a page is dead, which outruns the sends.
func (tx *Tx) prunePages(ctx context.Context, pages int64) error {
	for range pages {
		if removed, _, err := tx.pruneKeys(ctx, prunePageSize); err != nil || removed < prunePageSize/2 {
			return err
		}
	}
	return nil
}

// pruneAfterSend prunes if that is due, in the transaction of a send that has taken keys.
func (tx *Tx) pruneAfterSend(ctx context.Context, taken int) error {
	pages := tx.Tables.pagesToPrune(tx.Queue, taken)
	if !tx.defersGroups() {
		return tx.prunePages(ctx, pages)
	}
	// The caller's transaction would keep the deleted keys locked.
	tx.Tables.pruneSeparately(connwatch.Urgent(ctx), tx.Queue, pages)
	return nil
}

// pruneSeparately prunes in a transaction of its own. The send does not depend on it, so it does
// not wait long for a lock, and its failure is only logged.
func (t *Tables) pruneSeparately(ctx context.Context, queue string, pages int64) {
	if pages == 0 {
		return
	}
	err := t.host.Transact(ctx, TxOptions{Queue: queue, NoWait: true}, func(tx *Tx) error { return tx.prunePages(ctx, pages) })
	if err != nil && ctx.Err() == nil {
		t.log.Warn(ctx, t.config.Logger, "oneq: cannot remove keys that are no longer held", "queue", queue, "error", err)
	}
}
