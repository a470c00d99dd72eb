package datastore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	ds "github.com/ipfs/go-datastore"
)

// ErrCorrupt says that stored data is lost or failed its checksum. The call that
// meets a corrupt message fails with it, naming the record, and sets the message
// aside; the next call goes on with the others. A store's Get may wrap it, for a
// value that is lost for good.
var ErrCorrupt = errors.New("corrupt record")

// damageError asks for a segment's damaged messages to be set aside.
type damageError struct {
	segment segmentRef
	data    []byte
}

func (*damageError) Error() string { return ErrCorrupt.Error() }

// setAside keeps a copy of a damaged segment, then takes its unreadable
// messages out of their queue. It returns the error that names them.
func (e *engine) setAside(ctx context.Context, damage *damageError) error {
	ref, q := damage.segment, damage.segment.q
	key := e.keys.record(kindSegment, ref.number, q.token).key
	var lost []int64
	err := e.keep(ctx, key, damage.data, "its damaged messages leave queue "+q.name)
	if err == nil {
		err = e.do(ctx, func(c *change) error {
			lost = nil
			if !ref.current() {
				return nil
			}
			p := q.pages[q.pageOf(ref.id)]
			for i := range p.entries {
				if en := &p.entries[i]; !en.gone && !intact(damage.data, en) {
					lost = append(lost, en.id)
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
		ErrCorrupt, key, ref.id, len(lost), q.name, e.keys.corrupt(key))
}

// keep copies a damaged record to where the driver never deletes it, and says so.
func (e *engine) keep(ctx context.Context, key ds.Key, value []byte, effect string) error {
	kept := e.keys.corrupt(key)
	e.logger.Error("oneq: corrupt record: "+effect, slog.String("record", key.String()), slog.String("copy", kept.String()))
	w := e.writer(ctx)
	w.put(kept, value)
	if err := w.sync(); err != nil {
		return fmt.Errorf("keep a copy of %s: %w", key, err)
	}
	return nil
}

// warn reports a failure that no caller hears of, unless Close caused it.
func (e *engine) warn(what string, err error) {
	if e.life.Err() == nil {
		e.warnings.Warn(e.logger, what, err)
	}
}
