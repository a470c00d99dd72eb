package sidetable

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
)

// markers names the records which say that a queue has used keys or groups. The core's records
// have printable names, so these cannot clash with them.
var markers = map[string]Feature{"\x01keys": Keys, "\x01groups": Groups}

var markerNames = slices.Sorted(maps.Keys(markers))

// queueRecords is the records of one queue.
type queueRecords struct {
	id      int64
	marks   Feature
	records map[string]driver.Record
}

func (q *queueRecords) add(r driver.Record) {
	if f, isMarker := markers[r.Name]; isMarker {
		q.marks |= f
		return
	}
	if q.records == nil {
		q.records = map[string]driver.Record{}
	}
	q.records[r.Name] = r
}

// readRecords returns a queue's records: all of them, or those with the given names.
func (s session) readRecords(ctx context.Context, queue string, hasTable bool, names []string) (q queueRecords, now time.Time, err error) {
	var (
		st            = s.stmt()
		micros        int64
		name, content string
		version       int64
	)
	head := `SELECT ` + s.queueID(st.text(queue)) + ` AS id, ` + s.now() + ` AS clock`
	if !hasTable {
		err = st.each(ctx, head, nil, &q.id, &micros)
	} else {
		empty := st.bytes("")
		query := `SELECT q.id, q.clock, COALESCE(r.version, 0), ` + s.selectBytes(`COALESCE(r.name, `+empty+`)`) + `, ` + s.selectBytes(`COALESCE(r.content, `+empty+`)`) + `
			FROM (` + head + `) q LEFT JOIN ` + s.table(recordTable) + ` r ON r.queue_id = q.id`
		if len(names) > 0 {
			query += ` AND r.name` + st.inNames(names)
		}
		err = st.each(ctx, query, func() {
			if version != 0 {
				q.add(driver.Record{Name: name, Value: []byte(content), Version: version})
			}
		}, &q.id, &micros, &version, bytesInto{&name}, bytesInto{&content})
	}
	if err == nil && q.id == 0 {
		err = noQueue(queue)
	}
	return q, time.UnixMicro(micros).UTC(), err
}

// loadRecords is readRecords on a connection of the driver, or in caller on SQLite.
func (t *Tables) loadRecords(ctx context.Context, caller driver.Tx, queue string, names []string) (q queueRecords, now time.Time, err error) {
	has := false
	if caller == nil {
		if has, err = t.Has(ctx, Records); err != nil {
			return q, now, err
		}
	}
	err = t.do(ctx, caller, func(s session) (err error) {
		if caller != nil {
			if has, err = s.has(ctx, Records); err != nil {
				return err
			}
		}
		q, now, err = s.readRecords(ctx, queue, has, names)
		return err
	})
	return q, now, err
}

func (t *Tables) listRecords(ctx context.Context, req driver.PeekRequest) (result driver.PeekResult, err error) {
	ctx, caller := t.beside(ctx, req.Tx)
	var q queueRecords
	switch {
	case req.MaxAge > 0 && caller == nil:
		q, result.Now, err = t.cachedRecords(connwatch.Urgent(ctx), req.Queue, req.MaxAge)
	case req.Name != "":
		q, result.Now, err = t.loadRecords(ctx, caller, req.Queue, []string{req.Name})
	default:
		q, result.Now, err = t.loadRecords(ctx, caller, req.Queue, nil)
	}
	if err != nil {
		return result, err
	}
	for name, r := range q.records {
		if req.Name == "" || req.Name == name {
			r.Value = append([]byte(nil), r.Value...)
			result.Records = append(result.Records, r)
		}
	}
	if req.Name == "" && q.marks != 0 {
		result.Upkeep = func(ctx context.Context) (time.Duration, error) { return t.upkeep(ctx, req.Queue, q.marks) }
	}
	return result, nil
}

// insertRecord adds a record unless there is one of that name, and reports whether it did.
func (s session) insertRecord(ctx context.Context, queue string, queueID int64, r driver.Record) (bool, error) {
	st := s.stmt()
	return st.changed(ctx, `INSERT `+s.pick("", "IGNORE ", "")+`INTO `+s.table(recordTable)+` (queue_id, name, queue_name, version, content)
		VALUES (`+st.int(queueID)+`, `+st.bytes(r.Name)+`, `+st.text(queue)+`, `+st.int(r.Version)+`, `+st.bytes(string(r.Value))+`)`+
		s.pick(" ON CONFLICT DO NOTHING", "", " ON CONFLICT DO NOTHING"))
}

// swap makes a compare-and-swap, and reports whether the version matched.
func (tx *Tx) swap(ctx context.Context, swap *driver.Swap) (bool, error) {
	if err := tx.prepare(ctx, Records); err != nil {
		return false, err
	}
	r, st := swap.Record, tx.stmt()
	if swap.Old == 0 && len(r.Value) > 0 {
		return st.insertRecord(ctx, tx.Queue, tx.QueueID, r)
	}
	where := func(st *stmt) string { return `queue_id = ` + st.int(tx.QueueID) + ` AND name = ` + st.bytes(r.Name) }
	if swap.Old == 0 || swap.Old == r.Version && len(r.Value) > 0 {
		// MySQL would not count an UPDATE that changes nothing, so look at the version first.
		var version int64
		st := tx.stmt()
		err := st.each(ctx, `SELECT version FROM `+st.table(recordTable)+` WHERE `+where(st)+st.pick(" FOR UPDATE", " FOR UPDATE", ""), nil, &version)
		if err != nil || version != swap.Old || swap.Old == 0 {
			return version == swap.Old, err
		}
	}
	matches := where(st) + ` AND version = ` + st.int(swap.Old)
	if len(r.Value) == 0 {
		return st.changed(ctx, `DELETE FROM `+st.table(recordTable)+` WHERE `+matches)
	}
	changed, err := st.changed(ctx, `UPDATE `+st.table(recordTable)+` SET version = `+st.int(r.Version)+`, content = `+st.bytes(string(r.Value))+` WHERE `+matches)
	return changed || swap.Old == r.Version, err
}

// mark writes the queue's marker records for the features. On a server they commit at once, on
// another connection, so that an open transaction blocks no other sender.
func (tx *Tx) mark(ctx context.Context, f Feature) error {
	if f == 0 {
		return nil
	}
	t := tx.Tables
	state := t.state(tx.Queue)
	if m := state.get(); m.id == tx.QueueID && m.marks&f == f {
		return nil
	}
	added := false
	write := func(s session) error {
		for name, feature := range markers {
			if f&feature == 0 {
				continue
			}
			inserted, err := s.insertRecord(ctx, tx.Queue, tx.QueueID, driver.Record{Name: name, Value: []byte{1}, Version: 1})
			if added = added || inserted; err != nil {
				return err
			}
		}
		return nil
	}
	var err error
	if t.oneWriter() {
		err = write(tx.session())
	} else if err = t.do(connwatch.Urgent(ctx), nil, write); err == nil {
		state.update(func(m *queueMemory) {
			if m.id != tx.QueueID {
				m.id, m.marks = tx.QueueID, 0
			}
			m.marks |= f
		})
	}
	if added {
		t.cache.invalidate(tx.Queue)
	}
	return err
}

// concurrency returns how many heads each of the queue's groups may have.
func (tx *Tx) concurrency(ctx context.Context) (int, error) {
	state, start := tx.Tables.state(tx.Queue), time.Now()
	if n, known := state.recentConcurrency(tx.QueueID, start); known {
		return n, nil
	}
	var settings string
	st := tx.stmt()
	err := st.each(ctx, `SELECT `+st.selectBytes("content")+` FROM `+st.table(recordTable)+`
		WHERE queue_id = `+st.int(tx.QueueID)+` AND name = `+st.bytes(driver.SettingsRecord), nil, bytesInto{&settings})
	n := driver.GroupConcurrency([]byte(settings))
	if err == nil && !tx.InCallerTx {
		state.update(func(m *queueMemory) { m.concurrency, m.concurrencyID, m.concurrencyAt = n, tx.QueueID, start })
	}
	return n, err
}

func (s *queueState) recentConcurrency(queueID int64, now time.Time) (n int, known bool) {
	const maxAge = 500 * time.Millisecond
	m := s.get()
	return m.concurrency, m.concurrencyID == queueID && m.concurrencyAt.After(m.changedAt) && now.Sub(m.concurrencyAt) < maxAge
}

// recordsChanged makes this client read a queue's records again, after it may have changed them.
func (t *Tables) recordsChanged(queue string) {
	t.cache.invalidate(queue)
	if s, found := t.queues.Load(queue); found {
		s.(*queueState).update(func(m *queueMemory) { m.changedAt = time.Now() })
	}
}
