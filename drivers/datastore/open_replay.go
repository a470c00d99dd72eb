package datastore

import (
	"context"
	"slices"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// replay applies the steps of the log record with this number. Each step holds a message's
// whole state and not a difference, so it can be applied even if an earlier record was
// lost.
func replay(d format.Decoder, number uint64, queues map[uint64]*queue) (ok bool) {
	var q *queue
	for len(d.Rest) > 0 {
		// Skip the messages of a queue that was dropped or purged after this record was
		// written.
		wanted := q != nil && number >= q.PurgedBefore
		switch step := d.Uint(); step {
		case format.StepQueue:
			q = queues[d.Uint()]
		case format.StepAppend:
			frame := d.Bytes()
			en, intact := format.CheckFrame(frame)
			if d.Require(intact && (!wanted || en.ID > q.lastEntryID())); !d.Failed && wanted {
				p := q.tail(en.ID, len(frame))
				p.data = append(p.data, frame...)
				q.push(p, en)
			}
		case format.StepState, format.StepRemove:
			id := int64(d.Uint())
			var state format.Entry
			if step == format.StepState {
				d.State(&state)
			}
			if wanted && !d.Failed {
				q.replayState(id, state, step == format.StepRemove)
			}
		case format.StepArchive:
			if s := d.Archived(); q != nil && !d.Failed {
				s.Frame = slices.Clone(s.Frame)
				q.addArchived(s)
			}
		case format.StepImported:
			if batchID := d.Uint(); q != nil && !d.Failed {
				q.imported = batchID
			}
		default:
			d.Require(false)
		}
	}
	return !d.Failed
}

// replayState applies a logged state or removal. state.Visible is relative to the
// message's enqueue time.
func (q *queue) replayState(id int64, state format.Entry, gone bool) {
	if p, i := q.find(id); p != nil {
		en := p.entries[i]
		en.Visible, en.Reads, en.Epoch, en.Removed = en.Enqueued+state.Visible, state.Reads, state.Epoch, gone
		q.set(p, i, en)
	}
}

// lastEntryID returns the greatest ID in the pages, or zero.
func (q *queue) lastEntryID() int64 {
	if len(q.pages) == 0 {
		return 0
	}
	entries := q.pages[len(q.pages)-1].entries
	return entries[len(entries)-1].ID
}

func (r *recovery) replayLog(ctx context.Context) error {
	e := r.e
	// Track all part records, so that the next checkpoint also deletes those whose log
	// record was never written.
	for _, f := range r.found[format.KindPart] {
		e.logs = append(e.logs, f.Record)
	}
	lost := false
	for _, f := range r.found[format.KindLog] {
		e.logs = append(e.logs, f.Record)
		values, d, err := r.readLog(ctx, f.Record)
		if err != nil {
			return err
		}
		e.logBytes += len(d.Rest)
		if !d.Failed && replay(d, f.Number, r.byToken) {
			continue
		}
		lost = true
		for key, value := range values {
			if err := e.saveCorruptCopy(ctx, key, value, "the calls that it logged are lost"); err != nil {
				return err
			}
		}
	}
	if lost {
		r.damaged = true
		for _, q := range e.queues {
			q.LastID += lostLogIDs
		}
	}
	return nil
}

// readLog reads a log record and its parts. It returns their stored values by key, and a
// decoder for their steps.
func (r *recovery) readLog(ctx context.Context, log format.Record) (map[ds.Key][]byte, format.Decoder, error) {
	value, err := r.e.get(ctx, log.Key)
	values := map[ds.Key][]byte{log.Key: value}
	d := format.OpenChunk(value)
	parts := d.Uint()
	d.Require(parts <= uint64(len(r.found[format.KindPart])))
	if err != nil || d.Failed || parts == 0 {
		return values, d, err
	}
	var steps [][]byte
	for ; parts > 0; parts-- {
		key := r.e.keys.Record(format.KindPart, log.Number-parts).Key
		if values[key], err = r.e.get(ctx, key); err != nil {
			return nil, d, err
		}
		part := format.OpenChunk(values[key])
		d.Require(part.Uint() == 0 && !part.Failed)
		steps = append(steps, part.Rest)
	}
	if !d.Failed {
		d.Rest = slices.Concat(append(steps, d.Rest)...)
	}
	return values, d, nil
}
