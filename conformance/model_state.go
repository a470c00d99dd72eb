package conformance

import (
	"maps"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// model is the plainest implementation of the contract. It never calls a driver.
type model struct {
	queues []*modelQueue
	// leases has the leases that the driver gave, the latest last.
	leases []modelLease
	// ids has the ID of each message by its serial, once the driver has told it.
	ids        map[int]int64
	lastSerial int

	stepNumber int
	// now is the latest reading of the store's clock, and began the last one before this step.
	now, began   time.Time
	longestBrief time.Duration
	promotions   promotionTime
}

// promotionTime is when the driver has to make the promotions of a step.
type promotionTime int

const (
	promoteAtOnce promotionTime = iota
	promoteAtNextRead
	promoteEventually
)

type modelQueue struct {
	name, label string
	createdAt   span
	// queued and archived are in ID order.
	queued, archived []*modelMessage
	total, lastID    int64
	// rolledBack says that the total may be too high.
	rolledBack   bool
	subscription driver.Subscription
	records      map[string]driver.Record
	// keys has each key as it was last taken. It may be held no longer.
	keys map[string]modelKey
	// holds counts, for each group, the deleted heads that take up a place for the rest of the run.
	holds  map[string]int
	paused bool
	// touched says that a call has named the queue since its last inspection.
	touched bool
}

type modelMessage struct {
	driver.Outgoing
	// serial is unique among all queues, and rises as IDs do.
	serial                            int
	reads                             int
	blocked                           bool
	note                              *driver.Note
	enqueuedAt, visibleAt, archivedAt span
	// readyAt is the visibility time before the last Read. It is nil if there is no Read to undo.
	readyAt *span
	// timedIn is the step that set visibleAt. It is zero after a promotion, which may fall anywhere
	// within its step.
	timedIn int
	// lease is zero until the driver has given it.
	lease driver.Lease
}

type modelKey struct {
	// holder is the serial of the message that took the key, or zero after HoldKeys.
	holder  int
	replace bool
	// until is the end of the window. Its offset is zero if there is no window.
	until span
}

// modelLease is a lease with the serial of its message. An altered lease has the serial zero.
type modelLease struct {
	driver.Lease
	serial int
}

// snapshot returns a function that puts the queues, leases and IDs back as they are now.
func (w *model) snapshot() (restore func()) {
	clone := func(m *modelMessage) *modelMessage { return new(*m) }
	leases, ids := slices.Clone(w.leases), maps.Clone(w.ids)
	saved := each(w.queues, func(q *modelQueue) modelQueue {
		c := *q
		c.queued, c.archived = each(q.queued, clone), each(q.archived, clone)
		c.records, c.keys, c.holds = maps.Clone(q.records), maps.Clone(q.keys), maps.Clone(q.holds)
		return c
	})
	return func() {
		w.leases, w.ids = leases, ids
		for i, q := range w.queues {
			saved[i].touched, saved[i].rolledBack = q.touched, q.rolledBack
			*q = saved[i]
		}
	}
}

func (m *modelMessage) hidden() bool { return m.blocked || m.visibleAt.distant() }

func (m *modelMessage) retrying() bool {
	return m.hidden() && m.reads > 0 && m.note != nil && m.note.ReadCount == m.reads
}

func (m *modelMessage) setNote(note *driver.Note) {
	if note != nil {
		m.note = &driver.Note{Text: note.Text, ReadCount: m.reads}
	}
}

// precedes reports whether Read must take m before other. Equal times go by ID only if one step
// set both, since a store may keep finer times than it reports.
func (m *modelMessage) precedes(other *modelMessage) bool {
	a, b := m.visibleAt, other.visibleAt
	if m.Priority != other.Priority {
		return m.Priority > other.Priority
	}
	tied := a.from.Equal(a.to) && a.to.Equal(b.from) && b.from.Equal(b.to)
	return a.surelyBefore(b) || tied && m.timedIn != 0 && m.timedIn == other.timedIn && m.serial < other.serial
}

func (w *model) hideFor(m *modelMessage, d time.Duration) {
	m.visibleAt, m.timedIn = w.after(d), w.stepNumber
}

func (q *modelQueue) find(serial int) *modelMessage {
	if i := slices.IndexFunc(q.queued, func(m *modelMessage) bool { return m.serial == serial }); i >= 0 {
		return q.queued[i]
	}
	return nil
}

// lacksIDs reports whether the queue has a message whose ID the driver has yet to tell.
func (w *model) lacksIDs(q *modelQueue) bool {
	return slices.ContainsFunc(q.queued, func(m *modelMessage) bool { return w.ids[m.serial] == 0 })
}

// leased returns the lease's message, or nil if the lease is stale.
func (q *modelQueue) leased(l modelLease) *modelMessage {
	if m := q.find(l.serial); m != nil && m.reads == l.ReadCount {
		return m
	}
	return nil
}

func (q *modelQueue) visible() []*modelMessage {
	return where(q.queued, func(m *modelMessage) bool { return !m.hidden() })
}

func (q *modelQueue) followers() []*modelMessage {
	return where(q.queued, func(m *modelMessage) bool { return m.blocked })
}

func (q *modelQueue) heldKey(name string) (_ modelKey, held bool) {
	k := q.keys[name]
	if k.until.offset > 0 {
		return k, k.until.distant()
	}
	m := q.find(k.holder)
	return k, m != nil && (!k.replace || m.reads == 0)
}

// add sends one message. It returns its serial or, for a duplicate, that of the key's holder.
func (w *model) add(q *modelQueue, out driver.Outgoing) (serial int, duplicate bool) {
	w.lastSerial++
	m := &modelMessage{Outgoing: out, serial: w.lastSerial, blocked: out.Group != "", enqueuedAt: w.after(0)}
	q.touched = true
	if key := out.Key; key != nil {
		taken := modelKey{holder: m.serial, replace: key.Replace, until: w.after(key.Window)}
		switch k, held := q.heldKey(key.Name); {
		case !held:
			q.keys[key.Name] = taken
		case key.Optional:
			m.Headers = maps.Clone(m.Headers)
			delete(m.Headers, driver.KeyHeader)
		case key.Replace && k.replace:
			q.remove(q.find(k.holder))
			q.keys[key.Name] = taken
		default:
			return k.holder, true
		}
	}
	w.hideFor(m, out.Delay)
	q.total++
	q.queued = append(q.queued, m)
	return m.serial, false
}

func (q *modelQueue) remove(m *modelMessage) {
	q.queued = slices.DeleteFunc(q.queued, func(other *modelMessage) bool { return other == m })
}

func (w *model) moveToArchive(q *modelQueue, m *modelMessage) {
	q.remove(m)
	if m.blocked && !m.visibleAt.distant() {
		// An earlier lease of the same call may have promoted the message.
		m.visibleAt.to = time.Time{}
	}
	m.blocked, m.archivedAt = false, w.after(0)
	q.archived = append(q.archived, m)
	slices.SortFunc(q.archived, func(a, b *modelMessage) int { return a.serial - b.serial })
}

func (w *model) undoRead(m *modelMessage, delay time.Duration) {
	m.reads--
	if w.hideFor(m, delay); delay == 0 {
		// Any time will do that is no later than the one before the Read.
		m.visibleAt = span{to: m.readyAt.to}
	}
	m.readyAt, m.lease = nil, driver.Lease{}
	// The contract does not say whether the message's earlier leases hold again.
	w.leases = slices.DeleteFunc(w.leases, func(l modelLease) bool { return l.serial == m.serial })
}

func (q *modelQueue) concurrency() int {
	return driver.GroupConcurrency(q.records[driver.SettingsRecord].Value)
}

// promote makes heads of the first followers of each group that has too few.
func (w *model) promote() {
	for _, q := range w.queues {
		taken, concurrency := maps.Clone(q.holds), q.concurrency()
		// A group's heads come before its followers in ID order.
		for _, m := range q.queued {
			if taken[m.Group]++; !m.blocked || taken[m.Group] > concurrency {
				continue
			}
			if m.blocked = false; !m.visibleAt.distant() && !m.visibleAt.open() {
				w.hideFor(m, 0)
			}
			m.timedIn = 0
		}
	}
}
