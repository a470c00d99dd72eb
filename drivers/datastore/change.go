package datastore

import (
	"encoding/binary"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// An operation is the part of a call that runs under the engine's lock. It
// does no I/O. If it fails, its changes are rolled back, and it may be run again.
type operation func(*change) error

// change applies operations to the in-memory index. It collects their log steps, and the
// information needed to roll them back.
type change struct {
	e   *engine
	now int64
	log []byte
	// loggedQueue is the queue of the last StepQueue in log. Further steps for that queue
	// need no new StepQueue.
	loggedQueue *queue
	undo        []undo

	// These fields track segments for the running operation. loaded holds the segments
	// that were read from the store for it, used lists the loaded segments that it has
	// accessed, and missing lists the segments that it needs but that are not in memory.
	loaded  map[uint64][]byte
	used    []uint64
	missing []segmentRef
	// positions is scratch space for Read.
	positions []int
}

type undo struct {
	step uint8
	q    *queue
	p    *page
	i    int
	old  format.Entry
	// revert undoes a step that has no case in rollBack.
	revert func()
}

// apply runs one operation, and rolls its changes back if it fails.
func (c *change) apply(op operation, loaded map[uint64][]byte) error {
	c.now, c.loaded, c.used, c.missing = c.e.now(), loaded, c.used[:0], nil
	logLen, undoLen := len(c.log), len(c.undo)
	err := op(c)
	if err == nil && c.missing != nil {
		err = c.notLoadedError()
	}
	if err != nil {
		c.rollBack(undoLen)
		c.log, c.loggedQueue = c.log[:logLen], nil
	}
	c.loaded = nil
	return err
}

func (c *change) rollBack(keep int) {
	archived := map[*queue]int{}
	for _, u := range slices.Backward(c.undo[keep:]) {
		switch u.step {
		case format.StepAppend:
			u.q.pop()
		case format.StepState, format.StepRemove:
			u.q.set(u.p, u.i, u.old)
		case format.StepArchive:
			archived[u.q] = u.i
		default:
			u.revert()
		}
	}
	for q, from := range archived {
		q.dropArchived(from, len(q.archived))
	}
	c.undo = slices.Delete(c.undo, keep, len(c.undo))
}

// finish discards the undo information, which makes the operations so far final.
func (c *change) finish() {
	for i := range c.undo {
		u := &c.undo[i]
		u.q.lastActive = c.now
		// Drop a page that became empty before its first checkpoint, so that it is never
		// written.
		if u.step == format.StepRemove && u.p.live == 0 && u.p.segment == 0 && u.p.dirty && !u.p.writing {
			u.q.replace(u.q.pageOf(u.p.first), 1, nil)
		}
	}
	clear(c.undo)
	c.undo = c.undo[:0]
	if c.e.checkpointDue() {
		signal(c.e.wakeMaintainer)
	}
}

// recordStep saves how to undo a step. In synced mode it also starts the step's log entry
// and returns true, and the caller must append the rest.
func (c *change) recordStep(u undo) (logged bool) {
	c.undo = append(c.undo, u)
	return c.logStep(u.q, u.step)
}

// logStep is the logging half of recordStep.
func (c *change) logStep(q *queue, step uint8) (logged bool) {
	if c.e.Buffered {
		return false
	}
	if c.loggedQueue != q {
		c.log, c.loggedQueue = format.AppendUints(c.log, format.StepQueue, q.Token), q
	}
	c.log = append(c.log, step)
	return true
}

// queue returns the named queue, after doing what has become due in it.
func (c *change) queue(name string) (*queue, error) {
	q, err := c.e.queue(name)
	if err == nil {
		c.catchUp(q)
	}
	return q, err
}

// checkCapacity returns errBufferFull if the buffer is full, or if fewer than n reserved
// IDs are left. Call it before adding n messages.
func (c *change) checkCapacity(q *queue, n int) error {
	if c.e.bufferFull() || c.e.Buffered && q.LastID+int64(n) > q.maxReservedID {
		return errBufferFull
	}
	return nil
}

func (c *change) add(q *queue, m *driver.Outgoing) int64 {
	id := q.LastID + 1
	size := format.FrameBound(m)
	p := q.tail(id, size)
	start := len(p.data)
	p.data = format.AppendFrame(grow(p.data, size), id, c.now, m)
	q.push(p, format.Entry{ID: id, Enqueued: c.now, Visible: c.now + int64(m.Delay), Rank: uint8(driver.Critical - m.Priority)})
	if c.recordStep(undo{step: format.StepAppend, q: q}) {
		c.log = format.AppendBytes(grow(c.log, size), p.data[start:])
	}
	return id
}

// growLog grows the log buffer once for a whole batch of messages, which may be 64 MiB.
func (c *change) growLog(size int) {
	if !c.e.Buffered {
		c.log = grow(c.log, size+2*binary.MaxVarintLen64)
	}
}

// grow makes room for n more bytes by doubling the capacity. append would add only a
// quarter each time, and so copy a large buffer five times over.
func grow(b []byte, n int) []byte {
	if cap(b)-len(b) >= n {
		return b
	}
	return append(make([]byte, 0, max(len(b)+n, 2*len(b))), b...)
}

func (c *change) set(q *queue, p *page, i int, en format.Entry) {
	if c.recordStep(undo{step: format.StepState, q: q, p: p, i: i, old: p.entries[i]}) {
		c.log = format.AppendState(format.AppendUints(c.log, uint64(en.ID)), &en)
	}
	q.set(p, i, en)
}

// setExtra replaces a message's Extra. The caller must log the change.
func (c *change) setExtra(q *queue, p *page, i int, x *format.Extra) {
	old := p.extra(i)
	c.undo = append(c.undo, undo{q: q, revert: func() { q.setExtra(p, i, old) }})
	q.setExtra(p, i, x)
}

func (c *change) setMembership(q *queue, p *page, i int, m format.Membership) {
	x := p.extra(i).Value()
	x.Membership = m
	c.setExtra(q, p, i, format.NewExtra(x))
	if c.logStep(q, format.StepMembership) {
		c.log = format.AppendMembership(format.AppendUints(c.log, uint64(p.entries[i].ID)), m)
	}
}

// remove takes a message out of its queue, frees its key and advances its group.
func (c *change) remove(q *queue, p *page, i int) {
	en, x := p.entries[i], p.extra(i)
	if x != nil {
		c.setExtra(q, p, i, nil)
	}
	if c.recordStep(undo{step: format.StepRemove, q: q, p: p, i: i, old: en}) {
		c.log = format.AppendUints(c.log, uint64(en.ID))
	}
	en.Removed = true
	q.set(p, i, en)
	if x != nil && x.Group != "" {
		c.advance(q, x.Group)
	}
}

func (c *change) archive(q *queue, s format.StoredMessage) {
	if c.recordStep(undo{step: format.StepArchive, q: q, i: len(q.archived)}) {
		c.log = format.AppendArchived(c.log, &s)
	}
	if s.Extra != nil {
		c.logNote(format.LoggedNote{Token: q.Token, ID: s.ID, Archived: true, Extra: s.Extra})
	}
	q.addArchived(s)
}

func (c *change) setImportedBatch(q *queue, batchID uint64) {
	old := q.imported
	if c.recordStep(undo{step: format.StepImported, q: q, revert: func() { q.imported = old }}) {
		c.log = format.AppendUints(c.log, batchID)
	}
	q.imported = batchID
}
