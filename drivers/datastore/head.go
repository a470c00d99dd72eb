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

	// reservedRecords is how many record numbers opening skips after the head's.
	// A failed checkpoint may have used them and left no trace.
	reservedRecords = 1 << 16
)

// head is the record that commits a checkpoint and lists the queues.
type head struct {
	headState
	// unclean says that changes may have been reported and not written.
	unclean bool
	// live are the records that count, beside the log from nextRecord on. It
	// names these rather than the garbage, since a store may bring back a key
	// long after its deletion: Badger's collection of its value log can.
	live   recordSet
	queues []queueHead
}

// headState is what the engine keeps of the last head written.
type headState struct {
	serial uint64
	// nextRecord is above the number of every record made before the head.
	nextRecord uint64
	epoch      uint16
	// stale is not stored. It says that a write failed, so that the store may
	// hold a change that memory has rolled back.
	stale bool
}

// reserves says that no later process will reuse a record's number. Only then
// may the record be deleted, or it could come back and pass for the new one.
func (h *headState) reserves(r record) bool {
	return r.number < h.nextRecord+reservedRecords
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
	b = appendUints(b, formatVersion, h.serial, h.nextRecord, uint64(h.epoch), unclean)
	b = appendUints(appendRecordSet(b, h.live), uint64(len(h.queues)))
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
		headState: headState{serial: d.uint(), nextRecord: d.uint(), epoch: uint16(d.uint())},
		unclean:   d.uint() != 0, live: d.recordSet(),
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
	// The change commits the first of these, and does away with the second.
	written, garbage []record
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
	h := &head{headState: e.head, unclean: e.Buffered && !change.last}
	h.nextRecord = e.nextRecord
	inUse := e.recordsInUse()
	for _, q := range e.queues {
		h.queues = append(h.queues, q.queueHead)
	}
	if change.edit != nil {
		change.edit(h)
	}
	e.mu.Unlock()
	h.live = newRecordSet(appendNumbers(inUse, change.written), appendNumbers(nil, change.garbage))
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
	err := w.sync()
	e.writeFailed.Store(err != nil)
	if err != nil {
		e.head.stale = true
		return fmt.Errorf("write the head: %w", err)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.head.nextRecord, e.head.stale = h.nextRecord, false
	e.garbage = append(e.garbage, change.garbage...)
	if change.apply != nil {
		change.apply()
	}
	for _, q := range h.queues {
		e.queues[q.name].reserved = q.lastID
	}
	return nil
}

// recordsInUse returns the numbers of the records that memory rests on.
func (e *engine) recordsInUse() []uint64 {
	numbers := appendNumbers(nil, e.logs)
	for _, q := range e.queues {
		for _, p := range q.pages {
			if p.segment != 0 {
				numbers = append(numbers, p.segment)
			}
			if p.index != 0 {
				numbers = append(numbers, p.index)
			}
		}
		for _, r := range q.runs {
			numbers = append(numbers, r.number)
		}
	}
	return numbers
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

func (q *queueHead) subscription() driver.Subscription {
	return driver.Subscription{Topic: q.topic, Queue: q.name, Selector: q.selector, ClientID: q.clientID}
}

func (q *queueHead) subscribe(s driver.Subscription) {
	q.topic, q.selector, q.clientID = s.Topic, s.Selector, s.ClientID
}
