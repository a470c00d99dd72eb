package sidetable

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/keyplan"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// The values of the column lifetime. A key's row stays after the key is free, so settling costs
// nothing, and other programs cannot strand a key. A sender that finds the row looks its holder up.
const (
	// unheld is a row that was inserted only to be locked.
	unheld = iota
	whileQueued
	forWindow
	untilRead
)

// key is a row of the key table, with the store's clock at the time it was read.
type key struct {
	name                             string
	lifetime, holder, expiresAt, now int64
}

func (k key) needsHolder() bool { return k.lifetime == whileQueued || k.lifetime == untilRead }

// held reports whether the key is held, given the holders that are in the queue.
func (k key) held(queued map[int64]Message) bool {
	m, found := queued[k.holder]
	return k.lifetime == forWindow && k.expiresAt > k.now || k.needsHolder() && found && (k.lifetime == whileQueued || m.ReadCount == 0)
}

func holderIDs(keys []key) (ids []int64) {
	for _, k := range keys {
		if k.needsHolder() {
			ids = append(ids, k.holder)
		}
	}
	return ids
}

func (t *Tables) keyColumns(now string) string {
	return t.selectBytes("name") + `, lifetime, message_id, expires_at, ` + now
}

// queryKeys runs a query that returns keyColumns.
func (st *stmt) queryKeys(ctx context.Context, query string) (keys []key, err error) {
	var k key
	err = st.each(ctx, query, func() { keys = append(keys, k) }, bytesInto{&k.name}, &k.lifetime, &k.holder, &k.expiresAt, &k.now)
	return keys, err
}

// selectKeys returns the named keys that have a row. lock is a locking clause for the servers.
func (tx *Tx) selectKeys(ctx context.Context, names []string, lock string) (keys []key, err error) {
	for part := range chunks(tx.Tables, names) {
		st := tx.stmt()
		query := `SELECT ` + st.keyColumns(st.now()) + ` FROM ` + st.byKey(keyTable) + ` WHERE queue_id = ` + st.int(tx.QueueID) + ` AND name`
		if st.config.Dialect == migrate.Postgres {
			// As withNames does, this looks each key up. It also finds a key that changes during the wait for its lock.
			query = `SELECT k.* FROM unnest(` + st.byteaArray(part) + `) wanted, LATERAL (` + query + ` = wanted LIMIT 1` + lock + `) k`
		} else {
			query += st.inNames(part) + st.pick("", lock, "")
		}
		found, err := st.queryKeys(ctx, query)
		if err != nil {
			return nil, err
		}
		keys = append(keys, found...)
	}
	return keys, nil
}

// lockKeys locks keys, also those that have no row yet, and returns their rows. It may leave out
// a key that is new, or that an optimistic transaction takes for new. The names are sorted, so
// that senders do not deadlock.
func (tx *Tx) lockKeys(ctx context.Context, names []string) (keys []key, err error) {
	switch st := tx.stmt(); {
	case tx.Optimistic && !st.isMySQL():
		return nil, nil
	case st.oneWriter():
		return tx.selectKeys(ctx, names, "")
	case st.config.Dialect == migrate.Postgres:
		// The statement may wait for a lock, so it reads the clock again for each row.
		keys, err = st.queryKeys(ctx, `INSERT INTO `+st.table(keyTable)+` AS k (queue_id, name)`+st.values(tx.QueueID, rowsNamed(names))+`
			ON CONFLICT (queue_id, name) DO UPDATE SET lifetime = k.lifetime
			RETURNING `+st.keyColumns(`(extract(epoch FROM clock_timestamp()) * 1000000)::bigint`))
	case tx.Optimistic:
		keys, err = tx.lockExistingKeys(ctx, names)
	default:
		keys, err = tx.lockKeysOnMySQL(ctx, names)
	}
	if tx.NoWait && (pgcheck.Code(err) == pgcheck.LockNotAvailable || mysqlerr.Locked(err)) {
		return nil, &driver.LockedError{}
	}
	return keys, err
}

func (tx *Tx) lockKeysOnMySQL(ctx context.Context, names []string) (keys []key, err error) {
	insert := func(names []string, verb, onClash string) (inserted int, err error) {
		for part := range chunks(tx.Tables, names) {
			st := tx.stmt()
			n, err := st.exec(ctx, verb+` INTO `+st.table(keyTable)+` (queue_id, name)`+st.values(tx.QueueID, rowsNamed(part))+onClash)
			if inserted += int(n); err != nil {
				return 0, err
			}
		}
		return inserted, nil
	}
	if tx.InCallerTx && time.Since(time.Unix(tx.Tables.migratedAt.Load(), 0)) < time.Minute {
		// This may be the first use of keys, in a transaction whose snapshot is older than their
		// table. It can insert rows, but not read or update them. So writeKeys takes the keys with
		// a plain INSERT, which fails if one is not new.
		st := tx.stmt()
		if err := st.each(ctx, `SELECT lifetime FROM `+st.table(keyTable)+` LIMIT 1`, nil, new(int64)); mysqlerr.Is(err, mysqlerr.TableChanged) {
			tx.keysUnreadable = err
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	if tx.NoWait {
		// An INSERT has no NOWAIT, so look for locks first. The INSERT then clashes only in a race.
		if keys, err = tx.selectKeys(ctx, names, " FOR UPDATE NOWAIT"); err != nil {
			return nil, err
		}
		found := make(map[string]bool, len(keys))
		for _, k := range keys {
			found[k.name] = true
		}
		missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return found[name] })
		if n, err := insert(missing, "INSERT IGNORE", ""); err != nil || n == len(missing) {
			return keys, err
		}
	} else if _, err := insert(names, "INSERT", " ON DUPLICATE KEY UPDATE lifetime = lifetime"); err != nil {
		// INSERT IGNORE would take shared locks on the rows that exist, and those deadlock.
		return nil, err
	}
	return tx.selectKeys(ctx, names, " FOR UPDATE")
}

// lockExistingKeys is lockKeys for [Tx.Optimistic] on MySQL, where an INSERT has no NOWAIT. It adds
// no row for a new key.
func (tx *Tx) lockExistingKeys(ctx context.Context, names []string) ([]key, error) {
	lock := " FOR UPDATE"
	if tx.NoWait {
		lock += " NOWAIT"
	}
	keys, err := tx.selectKeys(ctx, names, lock)
	tx.lockedKeys = make(map[string]bool, len(keys))
	for _, k := range keys {
		tx.lockedKeys[k.name] = true
	}
	return keys, err
}

// holder is the message that holds a key.
type holder struct {
	keyplan.Holder
	grouped bool
}

func replaces(m driver.Outgoing) bool { return m.Key != nil && m.Key.Replace && !m.Key.Optional }

// lockHolders locks the named keys, and returns the holders of those that are held. It also
// locks the holders that msgs would replace.
func (tx *Tx) lockHolders(ctx context.Context, names []string, msgs []driver.Outgoing) (map[string]holder, error) {
	if len(names) == 0 {
		return nil, nil
	}
	// A transaction must not wait for a new key while it holds a group.
	tx.Optimistic = tx.Optimistic && FeaturesOf(msgs)&Groups == 0 && !slices.ContainsFunc(msgs, replaces)
	state := tx.Tables.state(tx.Queue)
	tx.Optimistic = tx.Optimistic && (tx.Tables.isMySQL() || state.expectsNewKeys())
	keys, err := tx.lockKeys(ctx, names)
	if err != nil {
		return nil, err
	}
	allNew := !slices.ContainsFunc(keys, func(k key) bool { return k.lifetime != unheld })
	if state.sawKeys(allNew); allNew {
		return nil, nil
	}
	queued, err := tx.inspectLatest(ctx, holderIDs(keys))
	if err != nil {
		return nil, err
	}
	replacing := map[string]bool{}
	for i := range msgs {
		if replaces(msgs[i]) {
			replacing[msgs[i].Key.Name] = true
		}
	}
	var replaced []Message
	for _, k := range keys {
		if k.lifetime == untilRead && replacing[k.name] && k.held(queued) {
			replaced = append(replaced, queued[k.holder])
			delete(queued, k.holder)
		}
	}
	locked, err := tx.lockReplaced(ctx, replaced)
	maps.Copy(queued, locked)
	holders := map[string]holder{}
	for _, k := range keys {
		tx.KeysCheckedAt = max(tx.KeysCheckedAt, k.now)
		if k.held(queued) {
			holders[k.name] = holder{keyplan.Holder{ID: k.holder, Replace: k.lifetime == untilRead}, queued[k.holder].Grouped}
		}
	}
	return holders, err
}

// lockReplaced locks the holders that a send would replace. It leaves out those that another
// transaction has locked to read or remove them, so that their keys count as free.
//
// A follower is also locked while it is promoted. Its promoter has the group's lock, so this waits
// for that lock and tries again. A caller's transaction may lock no group, and cannot do that.
func (tx *Tx) lockReplaced(ctx context.Context, holders []Message) (map[int64]Message, error) {
	var all, grouped []int64
	for _, m := range holders {
		if all = append(all, m.ID); m.Grouped {
			grouped = append(grouped, m.ID)
		}
	}
	locked, err := tx.inspect(ctx, all, SkipLocked)
	contested := slices.DeleteFunc(grouped, func(id int64) bool { return locked[id].ID != 0 })
	if err != nil || len(contested) == 0 || tx.defersGroups() {
		return locked, err
	}
	groups, err := tx.lockGroupsOf(ctx, contested, nil)
	if err != nil {
		return nil, err
	}
	freed, err := tx.inspect(ctx, contested, SkipLocked)
	if err != nil {
		return nil, err
	}
	maps.Copy(locked, freed)
	// Locking a group that has just ended gives it a row again, which this removes.
	return locked, tx.advance(ctx, groups, false)
}

// inspectLatest is inspect that sees every commit and the transaction's own changes, also in a
// caller's transaction with an old snapshot. It locks a message only if the snapshot and another
// connection disagree about it, because only a locking read can then tell who changed it.
func (tx *Tx) inspectLatest(ctx context.Context, ids []int64) (map[int64]Message, error) {
	queued, err := tx.inspect(ctx, ids, NoLock)
	if err != nil || len(ids) == 0 || !tx.defersGroups() {
		return queued, err
	}
	if st := tx.stmt(); !st.isMySQL() {
		var isolation string
		if err := st.each(ctx, `SELECT current_setting('transaction_isolation')`, nil, &isolation); err != nil || strings.HasPrefix(isolation, "read") {
			return queued, err
		}
	}
	var committed map[int64]Message
	err = tx.Tables.host.Transact(connwatch.Urgent(ctx), TxOptions{Queue: tx.Queue}, func(other *Tx) (err error) {
		committed, err = other.inspect(ctx, ids, NoLock)
		return err
	})
	if err != nil {
		return nil, err
	}
	var disputed []int64
	for _, id := range ids {
		a, b := queued[id], committed[id]
		if a.ID != b.ID || (a.ReadCount == 0) != (b.ReadCount == 0) {
			disputed = append(disputed, id)
			delete(queued, id)
		}
	}
	locked, err := tx.inspect(ctx, disputed, WaitForLock)
	maps.Copy(queued, locked)
	return queued, err
}

// takenKey returns the row for writeKeys of a key that a message has taken.
func takenKey(name string, id int64, k *driver.Key) namedRow {
	lifetime := int64(whileQueued)
	if k.Window > 0 {
		lifetime = forWindow
	} else if k.Replace {
		lifetime = untilRead
	}
	return namedRow{name, [3]int64{lifetime, id, k.Window.Microseconds()}}
}

// writeKeys stores the new holders of the keys that lockHolders was given.
func (tx *Tx) writeKeys(ctx context.Context, rows []namedRow) error {
	const update = ` ON CONFLICT (queue_id, name) DO UPDATE SET lifetime = excluded.lifetime, message_id = excluded.message_id, expires_at = excluded.expires_at`
	onClash := tx.Tables.pick(update, ` ON DUPLICATE KEY UPDATE lifetime = VALUES(lifetime), message_id = VALUES(message_id), expires_at = VALUES(expires_at)`, update)
	var added, changed []namedRow
	for _, r := range rows {
		if tx.keysUnreadable != nil || tx.Optimistic && !tx.lockedKeys[r.name] {
			added = append(added, r)
		} else {
			changed = append(changed, r)
		}
	}
	// These keys are locked only now, so their order matters.
	sortByName(added)
	for part := range chunks(tx.Tables, added) {
		if err := tx.addKeys(ctx, part); err != nil {
			return err
		}
	}
	for part := range chunks(tx.Tables, changed) {
		st := tx.stmt()
		if err := st.run(ctx, tx.insertKeysSQL(st, part)+onClash); err != nil {
			return err
		}
	}
	return nil
}

// addKeys inserts keys that are not locked, and fails if one has a row.
func (tx *Tx) addKeys(ctx context.Context, rows []namedRow) (err error) {
	st := tx.stmt()
	var added int64
	// A unique violation would go to the log of Postgres, so the rows are counted instead.
	switch insert := tx.insertKeysSQL(st, rows); st.config.Dialect {
	case migrate.Postgres:
		err = st.each(ctx, `WITH added AS (`+insert+` ON CONFLICT DO NOTHING RETURNING 1) SELECT count(*) FROM added`, nil, &added)
	case migrate.SQLite:
		added, err = st.exec(ctx, insert+` ON CONFLICT DO NOTHING`)
	default:
		if err = st.run(ctx, insert); tx.keysUnreadable != nil && mysqlerr.Is(err, mysqlerr.DuplicateKey) {
			return tx.keysUnreadable
		}
		return err
	}
	if err == nil && added != int64(len(rows)) {
		err = errKeyNotNew
	}
	if err != nil {
		tx.Tables.state(tx.Queue).sawKeys(false)
	}
	return err
}

func (tx *Tx) insertKeysSQL(st *stmt, rows []namedRow) string {
	// Only a key with a window needs the clock, which MySQL would parse again for each row.
	start := ""
	if slices.ContainsFunc(rows, func(r namedRow) bool { return r.numbers[0] == forWindow }) {
		// SQLite's clock counts whole milliseconds, and a deadline is rounded up.
		start = tx.windowStart(st) + st.pick(" + ", " + ", " + 1000 + ")
	}
	return `INSERT INTO ` + st.table(keyTable) + ` (queue_id, name, lifetime, message_id, expires_at)` + st.values(tx.QueueID, rows, "", "", start)
}

func (tx *Tx) windowStart(st *stmt) string {
	if tx.EnqueuedAt.IsZero() {
		return st.now()
	}
	return st.int(tx.EnqueuedAt.UnixMicro())
}

// holdKeys takes those of the keys that are free, with no holder.
func (tx *Tx) holdKeys(ctx context.Context, keys []driver.HeldKey) error {
	if err := tx.prepare(ctx, Keys); err != nil {
		return err
	}
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.Name
	}
	holders, err := tx.lockHolders(ctx, sorted(names), nil)
	if err != nil {
		return err
	}
	var rows []namedRow
	for _, k := range keys {
		if _, held := holders[k.Name]; !held {
			rows = append(rows, namedRow{k.Name, [3]int64{forWindow, 0, k.Remaining.Microseconds()}})
		}
	}
	return tx.writeKeys(ctx, rows)
}

// keysAfter returns a page of the queue's keys, held or not, and locks none.
func (tx *Tx) keysAfter(ctx context.Context, after string, limit int) ([]key, error) {
	st := tx.stmt()
	return st.queryKeys(ctx, `SELECT `+st.keyColumns(st.now())+` FROM `+st.byKey(keyTable)+`
		WHERE queue_id = `+st.int(tx.QueueID)+` AND name > `+st.bytes(after)+` ORDER BY queue_id, name`+st.limit(limit))
}
