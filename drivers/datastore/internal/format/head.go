package format

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
)

const (
	// HeadMagic starts the head, which is one chunk, in every version of the format.
	HeadMagic = "oneq"
	// VersionPlain is the format version of a new store. The version follows HeadMagic.
	VersionPlain = 1
	// VersionExtended is the version of a store that has been given a named record, a key or a group.
	VersionExtended = 2

	// HeadCopies is how many keys hold the head. Only the head is stored twice, because no
	// other record can be used without it.
	HeadCopies = 2

	// ReservedRecords is how many record numbers after the head's NextRecord are skipped
	// at open. A failed checkpoint may have used those numbers for records that were then
	// deleted.
	ReservedRecords = 1 << 16
)

// Head is the record that commits a checkpoint and lists the queues.
type Head struct {
	HeadState
	// Unclean says that calls may have succeeded whose changes were never written. It is
	// set in buffered mode, until Close.
	Unclean bool
	// Live holds the numbers of the valid records. Log records from NextRecord on are
	// valid too. The head lists the valid records and not the garbage, because a store may
	// bring back a key long after its deletion, as Badger's garbage collection can.
	Live   RecordSet
	Queues []QueueHead
}

// HeadState is the part of the last written head that the driver keeps in memory.
type HeadState struct {
	Serial uint64
	// NextRecord is above the number of every record made before the head.
	NextRecord uint64
	Epoch      uint16
	// Extended says that the store has VersionExtended.
	Extended bool
	// NeedsRewrite is not stored. It says that the stored head may not match memory, as
	// after a failed write that was rolled back in memory but may have reached the store.
	NeedsRewrite bool
}

// Reserves reports whether the head guarantees that no later process will reuse a record's
// number. Only then may the record be deleted. Otherwise it could come back and be
// mistaken for a new record with that number.
func (h *HeadState) Reserves(r Record) bool {
	return r.Number < h.NextRecord+ReservedRecords
}

// QueueHead is a queue's part of the head.
type QueueHead struct {
	Name string
	// Token is a random number that identifies the queue in keys, in the log and in
	// leases.
	Token   uint64
	Created int64
	LastID  int64
	// PurgedBefore is the next record number at the last Purge. Replay ignores the queued
	// messages in log records with lower numbers.
	PurgedBefore uint64
	// ImportedAtCheckpoint is the ID of the last batch that ImportDSQueue added before the
	// checkpoint.
	ImportedAtCheckpoint uint64
	// These fields describe the queue's subscription. Topic is empty if there is none.
	Topic, Selector, ClientID string
}

// Encode returns the value to store under each key of the head.
func (h *Head) Encode() []byte {
	var unclean uint64
	if h.Unclean {
		unclean = 1
	}
	version := uint64(VersionPlain)
	if h.Extended {
		version = VersionExtended
	}
	b := append(BeginChunk(nil), HeadMagic...)
	b = AppendUints(b, version, h.Serial, h.NextRecord, uint64(h.Epoch), unclean)
	b = AppendUints(appendRecordSet(b, h.Live), uint64(len(h.Queues)))
	for _, q := range h.Queues {
		b = AppendUints(b, q.Token, uint64(q.Created), uint64(q.LastID), q.PurgedBefore, q.ImportedAtCheckpoint)
		for _, s := range [...]string{q.Name, q.Topic, q.Selector, q.ClientID} {
			b = AppendBytes(b, s)
		}
	}
	return EndChunk(b, 0)
}

// DecodeHead returns a nil head for a value that is corrupt or is not oneq's, and an error
// for an unknown format version.
func DecodeHead(value []byte) (*Head, error) {
	d := OpenChunk(value)
	var ours bool
	if d.Rest, ours = bytes.CutPrefix(d.Rest, []byte(HeadMagic)); !ours {
		return nil, nil
	}
	version := d.Uint()
	if version != VersionPlain && version != VersionExtended {
		return nil, fmt.Errorf("%w: they are in format %d, and this release reads formats up to %d: use a newer oneq", driver.ErrFormat, version, VersionExtended)
	}
	h := &Head{
		HeadState: HeadState{Serial: d.Uint(), NextRecord: d.Uint(), Epoch: uint16(d.Uint()), Extended: version == VersionExtended},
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

// Queue returns the named queue, which must be in the head.
func (h *Head) Queue(name string) *QueueHead {
	return &h.Queues[slices.IndexFunc(h.Queues, func(q QueueHead) bool { return q.Name == name })]
}

// Subscription returns the queue's subscription. Its Topic is empty if there is none.
func (q *QueueHead) Subscription() driver.Subscription {
	return driver.Subscription{Topic: q.Topic, Queue: q.Name, Selector: q.Selector, ClientID: q.ClientID}
}

// Subscribe sets the queue's subscription. The zero value removes it.
func (q *QueueHead) Subscribe(s driver.Subscription) {
	q.Topic, q.Selector, q.ClientID = s.Topic, s.Selector, s.ClientID
}
