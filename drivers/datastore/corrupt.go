package datastore

import (
	"context"
	"fmt"
	"log/slog"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// corruptSegmentError tells execute that an operation met a corrupt message, and that the
// segment must be quarantined.
type corruptSegmentError struct {
	segment segmentRef
	data    []byte
}

func (*corruptSegmentError) Error() string { return ErrCorrupt.Error() }

// quarantine saves a copy of a corrupt segment, then removes its unreadable messages from
// their queue. It returns the [ErrCorrupt] to give to the caller.
func (e *engine) quarantine(ctx context.Context, corrupt *corruptSegmentError) error {
	ref, q := corrupt.segment, corrupt.segment.q
	key := e.keys.Record(format.KindSegment, ref.number, q.Token).Key
	var lost []int64
	err := e.saveCorruptCopy(ctx, key, corrupt.data, "its damaged messages leave queue "+q.Name)
	if err == nil {
		err = e.execute(ctx, func(c *change) error {
			lost = nil
			if !ref.current() {
				return nil
			}
			p := q.pages[q.pageOf(ref.id)]
			for i := range p.entries {
				if en := &p.entries[i]; !en.Removed && !format.Intact(corrupt.data, en) {
					lost = append(lost, en.ID)
					c.remove(q, p, i)
				}
			}
			return nil
		}, nil)
	}
	if err != nil {
		return fmt.Errorf("%w %s, at message %d: %w", ErrCorrupt, key, ref.id, err)
	}
	return fmt.Errorf("%w %s, at message %d: %d unreadable messages have left queue %q, and the record is kept as %s",
		ErrCorrupt, key, ref.id, len(lost), q.Name, e.keys.Corrupt(key))
}

// saveCorruptCopy logs a corrupt record, and copies it under the corrupt/ prefix, which
// the driver never deletes.
func (e *engine) saveCorruptCopy(ctx context.Context, key ds.Key, value []byte, effect string) error {
	kept := e.keys.Corrupt(key)
	e.logger.Error("oneq: corrupt record: "+effect, slog.String("record", key.String()), slog.String("copy", kept.String()))
	w := e.writer(ctx)
	w.Put(kept, value)
	if err := w.Sync(); err != nil {
		return fmt.Errorf("keep a copy of %s: %w", key, err)
	}
	return nil
}
