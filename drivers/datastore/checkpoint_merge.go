package datastore

import (
	"maps"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// smallPage is the size in bytes up to which a page is always worth merging with its
// neighbour.
const smallPage = 16 << 10

// merge is a checkpoint's plan to replace adjacent pages, usually just one, with one new
// page, or with none if they are empty.
type merge struct {
	old []*page
	// live holds the remaining entries of each old page, copied when the checkpoint
	// started.
	live [][]format.Entry
	// extras holds the Extras of those entries, by ID.
	extras map[int64]*format.Extra
	// result is the new page. It has the entries of live at their new offsets, and is nil
	// if there are none.
	result *page
}

// needsNewSegment reports whether a page has no segment yet, or has one in which most
// bytes belong to removed messages.
func needsNewSegment(p *page, liveBytes int) bool {
	return p.segment == 0 || liveBytes < p.size/2
}

// planMerges plans a merge for every dirty page. A page that needs a new segment anyway is
// merged with its neighbours, so that single sends and leftover messages end up in full
// pages. A large neighbour is included only if it is at most twice the size of the merge
// so far, which limits how often a message is copied.
func (q *queue) planMerges() []*merge {
	var merges []*merge
	for _, p := range slices.SortedFunc(maps.Keys(q.dirty), byFirstID) {
		if p.writing {
			continue
		}
		from := q.pageOf(p.first)
		to, live, bytes := from+1, p.live, p.liveBytes
		tryAdd := func(at int) bool {
			if at < 0 || at >= len(q.pages) || q.pages[at].writing {
				return false
			}
			n := q.pages[at]
			if live+n.live > pageMessages || bytes+n.liveBytes > pageBytes || n.liveBytes > max(2*bytes, smallPage) {
				return false
			}
			live, bytes = live+n.live, bytes+n.liveBytes
			return true
		}
		for grow := needsNewSegment(p, p.liveBytes); grow; {
			switch {
			case tryAdd(from - 1):
				from--
			case tryAdd(to):
				to++
			default:
				grow = false
			}
		}
		merges = append(merges, q.newMerge(from, to))
	}
	return merges
}

func (q *queue) newMerge(from, to int) *merge {
	m := &merge{old: slices.Clone(q.pages[from:to])}
	for _, p := range m.old {
		p.writing = true
		q.setDirty(p, false)
		live := make([]format.Entry, 0, p.live)
		for i := 0; len(live) < p.live; i++ {
			if !p.entries[i].Removed {
				live = append(live, p.entries[i])
			}
		}
		m.live = append(m.live, live)
		for i, x := range p.extras {
			if x != nil {
				if m.extras == nil {
					m.extras = map[int64]*format.Extra{}
				}
				m.extras[p.entries[i].ID] = x
			}
		}
	}
	return m
}

// writeMerges writes a queue's merges. If a segment cannot be read, or the disk has no
// room for the copy, the pages of that merge stay separate and keep their segments.
// Otherwise one bad record would block the checkpoint of every queue.
func (c *checkpoint) writeMerges(qc *queueCheckpoint) {
	var done []*merge
	for _, m := range qc.merges {
		if copied := m.copiedBytes(); copied == 0 || copied <= c.compactionBudget {
			c.compactionBudget -= copied
			err := c.writeMerge(qc.q, m, true)
			if err == nil {
				done = append(done, m)
				continue
			}
			c.e.warn("oneq: could not compact a segment; leaving it as it is", err)
		}
		for i := range m.old {
			single := &merge{old: m.old[i : i+1], live: m.live[i : i+1], extras: m.extras}
			_ = c.writeMerge(qc.q, single, false) // Without compaction it reads no segment, so it cannot fail.
			done = append(done, single)
		}
	}
	qc.merges = done
}

// copiedBytes returns an upper bound on the bytes that the merge copies from existing
// segments.
func (m *merge) copiedBytes() (copied int64) {
	for i, old := range m.old {
		bytes := 0
		for j := range m.live[i] {
			bytes += int(m.live[i][j].Size)
		}
		if old.segment != 0 && (len(m.old) > 1 || needsNewSegment(old, bytes)) {
			copied += int64(bytes)
		}
	}
	return copied
}

// writeMerge writes the segment and index record of one merge. It fails only if it cannot
// read a segment, and has then changed nothing.
func (c *checkpoint) writeMerge(q *queue, m *merge, compact bool) error {
	entries := slices.Concat(m.live...)
	bytes := 0
	for i := range entries {
		bytes += int(entries[i].Size)
	}
	// only is the old page that holds all the messages, if there is one. kept is the old
	// page whose segment is reused.
	var only, kept *page
	if i := slices.IndexFunc(m.live, func(live []format.Entry) bool { return len(live) == len(entries) }); i >= 0 {
		only = m.old[i]
	}

	p := &page{first: m.old[0].first, entries: entries, size: bytes}
	switch {
	case len(entries) == 0:
		p = nil
	case only != nil && (!needsNewSegment(only, bytes) || !compact && only.segment != 0):
		p.segment, p.size, kept = only.segment, only.size, only
	case only != nil && only.size == bytes:
		p.segment = c.put(only.data, format.KindSegment, q.Token)
	default:
		data, err := c.gatherFrames(q, m, p)
		if err != nil {
			return err
		}
		p.segment = c.put(data, format.KindSegment, q.Token)
	}
	if p != nil {
		index := format.Index{Segment: p.segment, Size: p.size, Entries: entries, Extras: m.extras}
		p.index = c.put(format.EncodeIndex(index), format.KindIndex, q.Token)
	}
	m.result = p
	for _, old := range m.old {
		c.replaced = c.e.appendPageRecords(c.replaced, q, old, old != kept)
	}
	return nil
}

// gatherFrames builds the segment of the new page p, and sets the offsets of p's entries.
// Frames are copied with their checksums, so a corrupt frame is still detected when it is
// read.
func (c *checkpoint) gatherFrames(q *queue, m *merge, p *page) ([]byte, error) {
	out := make([]byte, p.size)
	offset, rest := uint32(0), p.entries
	for i, old := range m.old {
		n := len(m.live[i])
		data := old.data
		if n > 0 && old.segment != 0 {
			var err error
			if data, err = c.e.get(c.e.writeCtx, c.e.keys.Record(format.KindSegment, old.segment, q.Token).Key); err != nil {
				return nil, err
			}
		}
		for j := range rest[:n] {
			en := &rest[j]
			copy(out[offset:], format.FrameAt(data, en))
			en.Offset = offset
			offset += en.Size
		}
		rest = rest[n:]
	}
	return out, nil
}

// applyMerge replaces the old pages with the new page, and copies to it the changes that
// calls made while the checkpoint ran.
func (q *queue) applyMerge(m *merge) {
	p, changed := m.result, false
	if p != nil {
		rest := p.entries
		for i, old := range m.old {
			n := len(m.live[i])
			if old.dirty {
				changed = true
				copyStates(rest[:n], old.entries)
			}
			p.copyExtras(old)
			rest = rest[n:]
		}
	}
	q.replace(q.pageOf(m.old[0].first), len(m.old), p)
	if changed {
		q.setDirty(p, true)
	}
}

// copyExtras gives the page the Extras of an old page, all of whose messages it has.
func (p *page) copyExtras(old *page) {
	for i, x := range old.extras {
		if x != nil {
			at, _ := p.seek(old.entries[i].ID)
			p.putExtra(at, x)
		}
	}
}

// copyStates overwrites each entry in to, except for its offset, with the entry of the
// same ID in from. Every ID in to must be in from.
func copyStates(to, from []format.Entry) {
	for i := range to {
		for from[0].ID != to[i].ID {
			from = from[1:]
		}
		offset := to[i].Offset
		to[i] = from[0]
		to[i].Offset = offset
	}
}
