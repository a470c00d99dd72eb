package datastore

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// The steps of a log record. Each but the first concerns the queue last named.
const (
	stepQueue = iota + 1
	stepAppend
	stepState
	stepRemove
	stepArchive
	stepImported
)

// An operation is the part of a call that runs under the engine's lock. It
// does no I/O. If it fails, its changes are rolled back, and it may be run again.
type operation func(*change) error

// errNoRoom asks for a checkpoint, or more IDs, before an operation runs again.
var errNoRoom = errors.New("the write buffer is full")

// change applies operations to the index, and keeps what it takes to log them
// and to roll them back.
type change struct {
	e   *engine
	now int64
	log []byte
	// named is the queue that the log last named.
	named *queue
	undo  []undo

	// loaded are the segments that the running operation's caller fetched for
	// it, used those of them that it drew on, and missing those that it turned
	// out to need as well.
	loaded  map[uint64][]byte
	used    []uint64
	missing []segmentRef
	// places is scratch space for Read.
	places []int
}

type undo struct {
	step uint8
	q    *queue
	p    *page
	i    int
	old  entry
	// imported is the former value, for stepImported.
	imported uint64
}

// apply runs one operation whole or not at all.
func (c *change) apply(op operation, loaded map[uint64][]byte) error {
	c.now, c.loaded, c.used, c.missing = c.e.now(), loaded, c.used[:0], nil
	logLen, undoLen := len(c.log), len(c.undo)
	err := op(c)
	if err == nil && c.missing != nil {
		err = c.missingError()
	}
	if err != nil {
		c.rollBack(undoLen)
		c.log, c.named = c.log[:logLen], nil
	}
	c.loaded = nil
	return err
}

func (c *change) rollBack(keep int) {
	archived := map[*queue]int{}
	for _, u := range slices.Backward(c.undo[keep:]) {
		switch u.step {
		case stepAppend:
			u.q.pop()
		case stepState, stepRemove:
			u.q.set(u.p, u.i, u.old)
		case stepArchive:
			archived[u.q] = u.i
		case stepImported:
			u.q.imported = u.imported
		}
	}
	for q, from := range archived {
		q.dropArchived(from, len(q.archived))
	}
	c.undo = slices.Delete(c.undo, keep, len(c.undo))
}

// finish makes the operations so far final.
func (c *change) finish() {
	for i := range c.undo {
		u := &c.undo[i]
		u.q.active = c.now
		// A page that empties before it is written never is.
		if u.step == stepRemove && u.p.live == 0 && u.p.segment == 0 && u.p.dirty && !u.p.writing {
			u.q.replace(u.q.pageOf(u.p.first), 1, nil)
		}
	}
	clear(c.undo)
	c.undo = c.undo[:0]
	if c.e.checkpointDue() {
		signal(c.e.wakeCheck)
	}
}

// step notes how to undo a step, and starts its entry in the log if there is one.
func (c *change) step(u undo) (logged bool) {
	c.undo = append(c.undo, u)
	if c.e.Buffered {
		return false
	}
	if c.named != u.q {
		c.log, c.named = appendUints(c.log, stepQueue, u.q.token), u.q
	}
	c.log = append(c.log, u.step)
	return true
}

// admit must precede n calls of add.
func (c *change) admit(q *queue, n int) error {
	if c.e.full() || c.e.Buffered && q.lastID+int64(n) > q.reserved {
		return errNoRoom
	}
	return nil
}

func (c *change) add(q *queue, m *driver.Outgoing) int64 {
	id := q.lastID + 1
	size := frameBound(m)
	p := q.tail(id, size)
	start := len(p.data)
	p.data = appendFrame(grow(p.data, size), id, c.now, m)
	q.push(p, entry{id: id, enqueued: c.now, visible: c.now + int64(m.Delay), lane: uint8(driver.Critical - m.Priority)})
	if c.step(undo{step: stepAppend, q: q}) {
		c.log = appendBytes(grow(c.log, size), p.data[start:])
	}
	return id
}

// expect sizes the log once for a batch, which may be 64 MiB.
func (c *change) expect(size int) {
	if !c.e.Buffered {
		c.log = grow(c.log, size+2*binary.MaxVarintLen64)
	}
}

// grow makes room for n more bytes. It doubles, where append would add a
// quarter and so copy a large buffer five times over.
func grow(b []byte, n int) []byte {
	if cap(b)-len(b) >= n {
		return b
	}
	return append(make([]byte, 0, max(len(b)+n, 2*len(b))), b...)
}

func (c *change) set(q *queue, p *page, i int, en entry) {
	if c.step(undo{step: stepState, q: q, p: p, i: i, old: p.entries[i]}) {
		c.log = appendState(appendUints(c.log, uint64(en.id)), &en)
	}
	q.set(p, i, en)
}

func (c *change) remove(q *queue, p *page, i int) {
	en := p.entries[i]
	if c.step(undo{step: stepRemove, q: q, p: p, i: i, old: en}) {
		c.log = appendUints(c.log, uint64(en.id))
	}
	en.gone = true
	q.set(p, i, en)
}

func (c *change) archive(q *queue, s stored) {
	if c.step(undo{step: stepArchive, q: q, i: len(q.archived)}) {
		c.log = appendArchived(c.log, &s)
	}
	q.addArchived(s)
}

func (c *change) markImported(q *queue, mark uint64) {
	if c.step(undo{step: stepImported, q: q, imported: q.imported}) {
		c.log = appendUints(c.log, mark)
	}
	q.imported = mark
}
