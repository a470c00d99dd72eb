package datastore

import (
	"context"
	"fmt"
	"log/slog"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// corruptSegmentError asks for a segment's damaged messages to be set aside.
type corruptSegmentError struct {
	segment segmentRef
	data    []byte
}

func (*corruptSegmentError) Error() string { return ErrCorrupt.Error() }

// quarantine keeps a copy of a damaged segment, then takes its unreadable
// messages out of their queue. It returns the error that names them.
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

// saveCorruptCopy copies a damaged record to where the driver never deletes it, and says so.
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
