package format

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
)

const (
	// The head is one chunk that starts with these two, in every version.
	HeadMagic = "oneq"
	Version   = 1

	// HeadCopies is how many keys hold the head. Without it nothing else could
	// be read, so it alone is stored twice.
	HeadCopies = 2

	// ReservedRecords is how many record numbers opening skips after the head's.
	// A failed checkpoint may have used them and left no trace.
	ReservedRecords = 1 << 16
)

// Head is the record that commits a checkpoint and lists the queues.
type Head struct {
	HeadState
	// Unclean says that changes may have been reported and not written.
	Unclean bool
	// Live are the records that count, beside the log from NextRecord on. It
	// names these rather than the garbage, since a store may bring back a key
	// long after its deletion: Badger's collection of its value log can.
	Live   RecordSet
	Queues []QueueHead
}

// HeadState is what the engine keeps of the last head written.
type HeadState struct {
	Serial uint64
	// NextRecord is above the number of every record made before the head.
	NextRecord uint64
	Epoch      uint16
	// NeedsRewrite is not stored. It says that a write failed, so that the store may
	// hold a change that memory has rolled back.
	NeedsRewrite bool
}

// Reserves says that no later process will reuse a record's number. Only then
// may the record be deleted, or it could come back and pass for the new one.
func (h *HeadState) Reserves(r Record) bool {
	return r.Number < h.NextRecord+ReservedRecords
}

// QueueHead is a queue's part of the head.
type QueueHead struct {
	Name string
	// Token is random. It names the queue in keys, in the log and in leases.
	Token   uint64
	Created int64
	LastID  int64
	// PurgedBefore voids the messages of the log records below it.
	PurgedBefore uint64
	// ImportedAtCheckpoint marks the last batch that ImportDSQueue sent.
	ImportedAtCheckpoint uint64
	// The subscription, if topic is set.
	Topic, Selector, ClientID string
}

func (h *Head) Encode() []byte {
	var unclean uint64
	if h.Unclean {
		unclean = 1
	}
	b := append(BeginChunk(nil), HeadMagic...)
	b = AppendUints(b, Version, h.Serial, h.NextRecord, uint64(h.Epoch), unclean)
	b = AppendUints(appendRecordSet(b, h.Live), uint64(len(h.Queues)))
	for _, q := range h.Queues {
		b = AppendUints(b, q.Token, uint64(q.Created), uint64(q.LastID), q.PurgedBefore, q.ImportedAtCheckpoint)
		for _, s := range [...]string{q.Name, q.Topic, q.Selector, q.ClientID} {
			b = AppendBytes(b, s)
		}
	}
	return EndChunk(b, 0)
}

// DecodeHead returns nil for a damaged or foreign value, and an error for a
// version that it does not know.
func DecodeHead(value []byte) (*Head, error) {
	d := OpenChunk(value)
	var ours bool
	if d.Rest, ours = bytes.CutPrefix(d.Rest, []byte(HeadMagic)); !ours {
		return nil, nil
	}
	if v := d.Uint(); v != Version {
		return nil, fmt.Errorf("%w: they are in format %d, and this release reads format %d only: use a newer oneq", driver.ErrFormat, v, Version)
	}
	h := &Head{
		HeadState: HeadState{Serial: d.Uint(), NextRecord: d.Uint(), Epoch: uint16(d.Uint())},
		Unclean:   d.Uint() != 0, Live: d.recordSet(),
	}
	for range d.Count() {
		h.Queues = append(h.Queues, QueueHead{
			Token: d.Uint(), Created: int64(d.Uint()), LastID: int64(d.Uint()), PurgedBefore: d.Uint(), ImportedAtCheckpoint: d.Uint(),
			Name: d.Text(), Topic: d.Text(), Selector: d.Text(), ClientID: d.Text(),
		})
	}
	if d.Failed {
		return nil, nil
	}
	return h, nil
}

func (h *Head) Queue(name string) *QueueHead {
	return &h.Queues[slices.IndexFunc(h.Queues, func(q QueueHead) bool { return q.Name == name })]
}

func (q *QueueHead) Subscription() driver.Subscription {
	return driver.Subscription{Topic: q.Topic, Queue: q.Name, Selector: q.Selector, ClientID: q.ClientID}
}

func (q *QueueHead) Subscribe(s driver.Subscription) {
	q.Topic, q.Selector, q.ClientID = s.Topic, s.Selector, s.ClientID
}
