package datastore

import (
	"context"
	"slices"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// logReplay applies the steps of one log record. Each step holds a whole state and not a
// difference, so it can be applied even if an earlier record was lost.
type logReplay struct {
	format.Decoder
	number uint64
	queues map[uint64]*queue
	now    int64
	// q is the queue that the last StepQueue selected, or nil if it has been dropped. notes
	// says that it selected [format.NoteToken].
	q     *queue
	notes bool
}

// replay applies the log record with this number, and reports whether it is intact.
func replay(d format.Decoder, number uint64, queues map[uint64]*queue, now int64) (ok bool) {
	r := &logReplay{Decoder: d, number: number, queues: queues, now: now}
	for len(r.Rest) > 0 {
		r.step()
	}
	return !r.Failed
}

// exists reports whether the step that was just decoded is intact and its queue still exists.
func (r *logReplay) exists(q *queue) bool { return q != nil && !r.Failed }

// wanted is like exists, and also requires that the queue was not purged after this record
// was written.
func (r *logReplay) wanted(q *queue) bool { return r.exists(q) && r.number >= q.PurgedBefore }

func (r *logReplay) step() {
	switch step, q := r.Uint(), r.q; step {
	case format.StepQueue:
		token := r.Uint()
		r.q, r.notes = r.queues[token], token == format.NoteToken
	case format.StepAppend:
		r.appendFrame(r.Bytes())
	case format.StepState, format.StepRemove:
		id := int64(r.Uint())
		var state format.Entry
		if step == format.StepState {
			r.State(&state)
		}
		if r.wanted(q) {
			q.replayState(id, state, step == format.StepRemove)
		}
	case format.StepArchive:
		if s := r.Archived(); r.exists(q) {
			s.Frame = slices.Clone(s.Frame)
			q.addArchived(s)
		}
	case format.StepImported:
		if batchID := r.Uint(); r.exists(q) {
			q.imported = batchID
		}
	case format.StepMembership:
		if id, m := int64(r.Uint()), r.Membership(); r.wanted(q) {
			q.replayExtra(id, func(x *format.Extra) { x.Membership = m })
		}
	case format.StepTimed:
		if t := r.Timed(); r.wanted(q) && t.Until > r.now {
			q.addTimed(t)
		}
	case format.StepNamed:
		if named := r.Named(); r.exists(q) {
			q.setNamed(named.Name, unlessEmpty(named))
		}
	default:
		r.Require(false)
	}
}

func (r *logReplay) appendFrame(frame []byte) {
	en, intact := format.CheckFrame(frame)
	switch r.Require(intact); {
	case r.notes && intact:
		r.note(frame)
	case r.wanted(r.q):
		if r.Require(en.ID > r.q.lastEntryID()); !r.Failed {
			p := r.q.tail(en.ID, len(frame))
			p.data = append(p.data, frame...)
			r.q.push(p, en)
		}
	}
}

func (r *logReplay) note(frame []byte) {
	n, ok := format.DecodeNote(frame)
	r.Require(ok)
	switch q := r.queues[n.Token]; {
	case n.Archived && r.exists(q):
		if last := len(q.archived) - 1; last >= 0 && q.archived[last].ID == n.ID {
			q.archived[last].Extra = n.Extra
		}
	case r.wanted(q):
		q.replayExtra(n.ID, func(x *format.Extra) { x.Note, x.NoteReads = n.Extra.Note, n.Extra.NoteReads })
	}
}

func (q *queue) replayExtra(id int64, edit func(*format.Extra)) {
	if p, i := q.find(id); p != nil {
		x := p.extra(i).Value()
		edit(&x)
		q.setExtra(p, i, format.NewExtra(x))
	}
}

// replayState applies a logged state or removal. state.Visible is relative to the
// message's enqueue time.
func (q *queue) replayState(id int64, state format.Entry, gone bool) {
	if p, i := q.find(id); p != nil {
		if gone {
			q.setExtra(p, i, nil)
		}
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
		if !d.Failed && replay(d, f.Number, r.byToken, e.now()) {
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
