package datastore

import (
	"context"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// loadNamed reads the queues' named records.
func (r *recovery) loadNamed(ctx context.Context) error {
	e := r.e
	for _, f := range r.found[format.KindNamed] {
		q := r.byToken[f.fields[1]]
		value, err := e.get(ctx, f.Key)
		if err != nil {
			return err
		}
		if named, ok := format.DecodeNamed(value); ok {
			q.setNamed(named.Name, &named)
			q.named.stored[&named], q.named.editsStored = f.Number, q.named.edits
			continue
		}
		if err := e.saveCorruptCopy(ctx, f.Key, value, "the settings or a schedule of "+q.Name+" may be lost"); err != nil {
			return err
		}
		e.garbage = append(e.garbage, f.Record)
	}
	return nil
}

// loadTimed reads the queues' window keys and holds, and leaves out those that have ended.
func (r *recovery) loadTimed(ctx context.Context) error {
	e, now := r.e, r.e.now()
	for _, f := range r.found[format.KindTimed] {
		q := r.byToken[f.fields[1]]
		list, err := e.loadTimed(ctx, q, f.Record)
		if err != nil {
			return err
		}
		if len(list) == 0 {
			e.garbage = append(e.garbage, f.Record)
			continue
		}
		q.timedRecords = append(q.timedRecords, describeTimed(f.Number, list))
		for _, t := range list {
			if t.Until > now {
				q.putTimed(t)
			}
		}
	}
	return nil
}
