package datastore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// run is an archive record: messages in ID order, a chunk each. Memory holds
// only this description, which is also its key.
type run struct {
	number          uint64
	firstID, lastID int64
	count           int64
	// oldest and newest bound the times of archiving.
	oldest, newest int64
}

// smallRun is the count up to which a run joins the next, so that archiving
// messages one at a time does not leave a record for each.
const smallRun = 64

func (r run) fields(token uint64) []uint64 {
	return []uint64{token, uint64(r.firstID), uint64(r.lastID), uint64(r.count), uint64(r.oldest), uint64(r.newest)}
}

func runOfKey(f []uint64) run {
	return run{number: f[0], firstID: int64(f[2]), lastID: int64(f[3]), count: int64(f[4]), oldest: int64(f[5]), newest: int64(f[6])}
}

func (e *engine) runRecord(q *queue, r run) record {
	return e.keys.record(kindArchive, r.number, r.fields(q.token)...)
}

// decodeRun returns the messages that are intact.
func decodeRun(value []byte) []stored {
	var list []stored
	for len(value) > 0 {
		var chunk []byte
		chunk, value = cutChunk(value)
		d := openChunk(chunk)
		if s := d.archived(); !d.failed {
			list = append(list, s)
		}
	}
	return list
}

// loadRun returns a run's intact messages, or false if it has been replaced.
func (e *engine) loadRun(ctx context.Context, q *queue, r run) ([]stored, bool, error) {
	key := e.runRecord(q, r).key
	value, err := e.get(ctx, key)
	if err != nil {
		return nil, false, err
	}
	list := decodeRun(value)
	if int64(len(list)) == r.count {
		return list, true, nil
	}
	e.mu.Lock()
	current := slices.Contains(q.runs, r)
	e.mu.Unlock()
	if !current {
		return nil, false, nil
	}
	return list, true, e.keep(ctx, key, value, "its damaged messages are left out of the archive of "+q.name)
}

func byID(a, b stored) int { return cmp.Compare(a.id, b.id) }

func (e *engine) peekArchive(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	for {
		var (
			q    *queue
			runs []run
			now  int64
		)
		best := archivePage{after: req.After, last: never, limit: req.Max}
		err := e.do(ctx, func(c *change) (err error) {
			if q, err = e.queue(req.Queue); err == nil {
				best.add(q.archived)
				runs, now = q.runs, c.now
			}
			return err
		}, nil)
		if err != nil {
			return driver.PeekResult{}, err
		}
		complete, err := e.searchRuns(ctx, q, runs, &best)
		if err != nil {
			return driver.PeekResult{}, err
		}
		if complete {
			best.trim()
			return driver.PeekResult{Messages: messages(best.found, q.token), Now: time.Unix(0, now)}, nil
		}
	}
}

// searchRuns returns false if a checkpoint replaced a run under it.
func (e *engine) searchRuns(ctx context.Context, q *queue, runs []run, best *archivePage) (bool, error) {
	runs = slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return r.lastID <= best.after })
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.firstID, b.firstID) })
	for _, r := range runs {
		if best.trim(); r.firstID > best.last {
			break
		}
		list, current, err := e.loadRun(ctx, q, r)
		if err != nil || !current {
			return false, err
		}
		best.add(list)
	}
	return true, nil
}

// archivePage gathers the lowest IDs above after. Those above last no longer fit.
type archivePage struct {
	after, last int64
	limit       int
	found       []stored
}

func (p *archivePage) add(list []stored) {
	for _, s := range list {
		if s.id > p.after && s.id <= p.last {
			p.found = append(p.found, s)
		}
	}
}

func (p *archivePage) trim() {
	slices.SortFunc(p.found, byID)
	bytes := 0
	for i := range p.found {
		if bytes += len(p.found[i].frame); i+1 == p.limit || bytes >= callBytes {
			p.last, p.found = p.found[i].id, slices.Delete(p.found, i+1, len(p.found))
			return
		}
	}
}

// pruning is a PruneArchive, for a checkpoint to carry out.
type pruning struct {
	q       *queue
	cutoff  int64
	removed int64
}

func (p *pruning) covers(q *queue) bool { return p != nil && p.q == q }

func (e *engine) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (driver.PruneArchiveResult, error) {
	p := &pruning{cutoff: never}
	err := e.maintain(ctx, func() (err error) {
		e.mu.Lock()
		p.q, err = e.queue(req.Queue)
		if req.OlderThan > 0 {
			p.cutoff = e.now() - int64(req.OlderThan)
		}
		e.mu.Unlock()
		if err != nil {
			return err
		}
		return e.checkpoint(checkpointGoal{prune: p})
	})
	if err != nil {
		return driver.PruneArchiveResult{}, err
	}
	_ = e.finishSweep(ctx) // The change stands, even if the caller cannot wait.
	return driver.PruneArchiveResult{Removed: p.removed}, nil
}

// writeArchive turns the newly archived messages into runs, and prunes. Only
// a run that straddles the cutoff is read for that.
func (c *checkpoint) writeArchive(qc *queueCheckpoint) error {
	q, prune := qc.q, c.goal.prune
	if !prune.covers(q) {
		if len(qc.archived) == 0 {
			return nil
		}
		prune = &pruning{cutoff: -1}
	}
	list := slices.Clone(qc.archived)
	runs := make([]run, 0, len(qc.runs)+1)
	for i, r := range qc.runs {
		small := i == len(qc.runs)-1 && r.count < smallRun && len(qc.archived) > 0
		switch {
		case r.newest <= prune.cutoff:
			prune.removed += r.count
		case r.oldest <= prune.cutoff || small:
			old, _, err := c.e.loadRun(c.e.life, q, r)
			if err != nil && r.oldest <= prune.cutoff {
				return err
			} else if err != nil {
				c.e.warn("oneq: could not merge an archive record; leaving it as it is", err)
				runs = append(runs, r)
				continue
			}
			list = append(list, old...)
		default:
			runs = append(runs, r)
			continue
		}
		c.replaced = append(c.replaced, c.e.runRecord(q, r))
	}
	before := len(list)
	list = slices.DeleteFunc(list, func(s stored) bool { return s.archived <= prune.cutoff })
	prune.removed += int64(before - len(list))

	slices.SortFunc(list, byID)
	for len(list) > 0 {
		value, r := encodeRun(list)
		r.number = c.put(value, kindArchive, r.fields(q.token)...)
		runs, list = append(runs, r), list[r.count:]
	}
	qc.runs = runs
	return nil
}

// encodeRun takes as many messages as make one record.
func encodeRun(list []stored) ([]byte, run) {
	var b []byte
	r := run{firstID: list[0].id, oldest: never}
	for i := 0; i < len(list) && len(b) < pageBytes; i++ {
		s := &list[i]
		b = endChunk(appendArchived(beginChunk(b), s), len(b))
		r.lastID, r.oldest, r.newest = s.id, min(r.oldest, s.archived), max(r.newest, s.archived)
		r.count++
	}
	return b, r
}
