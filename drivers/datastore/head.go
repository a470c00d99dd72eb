package datastore

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
)

const (
	// The head is one chunk that starts with these two, in every version.
	headMagic     = "oneq"
	formatVersion = 1

	// headCopies is how many keys hold the head. Without it nothing else could
	// be read, so it alone is stored twice.
	headCopies = 2

	// reservedIDs is how far ahead of a queue the head stays in buffered mode,
	// so that a crash skips the IDs that it lost.
	reservedIDs = 1 << 20
)

// head is the record that commits a checkpoint and lists the queues.
type head struct {
	headState
	// unclean says that changes may have been reported and not written.
	unclean    bool
	nextRecord uint64
	// garbage are the numbers of records that do not count, wherever they remain.
	garbage []uint64
	queues  []queueHead
}

// headState is what the engine keeps of the last head written.
type headState struct {
	serial uint64
	// checkpointed is above the number of every segment, index and archive
	// record that a checkpoint has committed, and of no other but garbage.
	checkpointed uint64
	epoch        uint16
	// stale is not stored. It says that a write failed, so that the store may
	// hold a change that memory has rolled back.
	stale bool
}

// queueHead is a queue's part of the head.
type queueHead struct {
	name string
	// token is random. It names the queue in keys, in the log and in leases.
	token   uint64
	created int64
	lastID  int64
	// purgedBefore voids the messages of the log records below it.
	purgedBefore uint64
	// importedAtCheckpoint marks the last batch that ImportDSQueue sent.
	importedAtCheckpoint uint64
	// The subscription, if topic is set.
	topic, selector, clientID string
}

func (h *head) encode() []byte {
	var unclean uint64
	if h.unclean {
		unclean = 1
	}
	b := append(beginChunk(nil), headMagic...)
	b = appendUints(b, formatVersion, h.serial, h.checkpointed, uint64(h.epoch), unclean, h.nextRecord, uint64(len(h.garbage)))
	slices.Sort(h.garbage)
	var prev uint64
	for _, n := range h.garbage {
		b, prev = appendUints(b, n-prev), n
	}
	b = appendUints(b, uint64(len(h.queues)))
	for _, q := range h.queues {
		b = appendUints(b, q.token, uint64(q.created), uint64(q.lastID), q.purgedBefore, q.importedAtCheckpoint)
		for _, s := range [...]string{q.name, q.topic, q.selector, q.clientID} {
			b = appendBytes(b, s)
		}
	}
	return endChunk(b, 0)
}

// decodeHead returns nil for a damaged or foreign value, and an error for a
// version that it does not know.
func decodeHead(value []byte) (*head, error) {
	d := openChunk(value)
	var ours bool
	if d.rest, ours = bytes.CutPrefix(d.rest, []byte(headMagic)); !ours {
		return nil, nil
	}
	if v := d.uint(); v != formatVersion {
		return nil, fmt.Errorf("%w: they are in format %d, and this release reads format %d only: use a newer oneq", driver.ErrFormat, v, formatVersion)
	}
	h := &head{
		headState: headState{serial: d.uint(), checkpointed: d.uint(), epoch: uint16(d.uint())},
		unclean:   d.uint() != 0, nextRecord: d.uint(),
	}
	var n uint64
	for range d.count() {
		n += d.uint()
		h.garbage = append(h.garbage, n)
	}
	for range d.count() {
		h.queues = append(h.queues, queueHead{
			token: d.uint(), created: int64(d.uint()), lastID: int64(d.uint()), purgedBefore: d.uint(), importedAtCheckpoint: d.uint(),
			name: d.text(), topic: d.text(), selector: d.text(), clientID: d.text(),
		})
	}
	if d.failed {
		return nil, nil
	}
	return h, nil
}

// headEdit is a change that takes effect when a head is written. All its
// fields are optional, and its functions run under mu.
type headEdit struct {
	// edit makes the change in the head, and apply makes it in memory afterwards.
	edit  func(*head)
	apply func()
	// garbage are the records that the change does away with.
	garbage []record
	// last says that no call will follow.
	last bool
}

func (h *head) queue(name string) *queueHead {
	return &h.queues[slices.IndexFunc(h.queues, func(q queueHead) bool { return q.name == name })]
}

// writeHead needs commitMu.
func (e *engine) writeHead(ctx context.Context, change headEdit) error {
	e.head.serial++
	e.mu.Lock()
	h := &head{headState: e.head, unclean: e.buffered && !change.last, nextRecord: e.nextRecord}
	for _, r := range slices.Concat(e.garbage, change.garbage) {
		h.garbage = append(h.garbage, r.number)
	}
	for _, q := range e.queues {
		h.queues = append(h.queues, q.queueHead)
	}
	if change.edit != nil {
		change.edit(h)
	}
	e.mu.Unlock()
	if h.unclean {
		for i := range h.queues {
			h.queues[i].lastID += reservedIDs
		}
	}

	value := h.encode()
	w := e.writer(ctx)
	for i := range uint64(headCopies) {
		w.put(e.keys.record(kindHead, i).key, value)
	}
	if err := w.sync(); err != nil {
		e.head.stale = true
		return fmt.Errorf("write the head: %w", err)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.head.checkpointed, e.head.stale = h.checkpointed, false
	e.garbage = append(e.garbage, change.garbage...)
	if change.apply != nil {
		change.apply()
	}
	for _, q := range h.queues {
		e.queues[q.name].reserved = q.lastID
	}
	return nil
}

// amend makes the change that plan returns, if any. It is durable at once in
// both modes. plan runs under mu, perhaps after amend has given up waiting.
func (e *engine) amend(ctx context.Context, plan func() (*headEdit, error)) error {
	return e.maintain(ctx, func() error {
		e.commitMu.Lock()
		e.mu.Lock()
		change, err := plan()
		e.mu.Unlock()
		if err == nil && change == nil && e.head.stale {
			// The answer rests on memory, which the store must be made to match.
			change = &headEdit{}
		}
		if err != nil || change == nil {
			e.commitMu.Unlock()
			return err
		}
		return e.writeHeadAndSweep(*change)
	})
}

// writeHeadAndSweep needs commitMu, which it releases before it deletes the
// garbage. Only the maintainer calls it.
func (e *engine) writeHeadAndSweep(change headEdit) error {
	err := e.writeHead(e.life, change)
	e.mu.Lock()
	listed := slices.Clip(e.garbage)
	e.mu.Unlock()
	e.commitMu.Unlock()
	if err != nil {
		return err
	}

	if err := e.deleteRecords(listed); err != nil {
		// The change stands, and the next head lists the garbage again.
		e.warn("oneq: could not delete old records; trying again later", err)
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.garbage = slices.Clone(e.garbage[len(listed):])
	return nil
}

func (e *engine) deleteRecords(records []record) error {
	w := e.writer(e.life)
	for _, r := range records {
		w.delete(r.key)
	}
	return w.sync()
}

func (q *queueHead) subscription() driver.Subscription {
	return driver.Subscription{Topic: q.topic, Queue: q.name, Selector: q.selector, ClientID: q.clientID}
}

func (q *queueHead) subscribe(s driver.Subscription) {
	q.topic, q.selector, q.clientID = s.Topic, s.Selector, s.ClientID
}
