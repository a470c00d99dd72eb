package datastore

import (
	"context"
	"errors"
	"fmt"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

const (
	cacheBytes    = 4 << 20
	cacheSegments = 256
)

// segmentCache holds the most recently loaded segments, up to a total size, and evicts the
// oldest first. engine.mu guards it.
type segmentCache struct {
	data  map[uint64][]byte
	order []uint64
	bytes int
}

func (c *segmentCache) add(number uint64, data []byte) {
	if _, ok := c.data[number]; ok || len(data) > cacheBytes {
		return
	}
	if c.data == nil {
		c.data = map[uint64][]byte{}
	}
	c.data[number], c.order, c.bytes = data, append(c.order, number), c.bytes+len(data)
	for c.bytes > cacheBytes || len(c.order) > cacheSegments {
		c.bytes -= len(c.data[c.order[0]])
		delete(c.data, c.order[0])
		c.order = c.order[1:]
	}
}

// segmentRef identifies a stored segment. id is a message ID by which the segment's page
// can be found.
type segmentRef struct {
	q      *queue
	number uint64
	id     int64
}

// current reports whether the queue still uses the segment.
func (r segmentRef) current() bool {
	at := r.q.pageOf(r.id)
	return at >= 0 && r.q.pages[at].segment == r.number
}

// notLoadedError tells execute to load segments and then retry the operation.
type notLoadedError struct {
	segments []segmentRef
	// kept holds the already loaded segments that the operation still needs. The others
	// are released: concurrent Reads have taken their messages, and may do so again on
	// every retry.
	kept map[uint64][]byte
}

func (*notLoadedError) Error() string { return "segments are not loaded" }

func (c *change) notLoadedError() *notLoadedError {
	kept := map[uint64][]byte{}
	for _, number := range c.used {
		kept[number] = c.loaded[number]
	}
	return &notLoadedError{segments: c.missing, kept: kept}
}

// fetch returns a message with its frame. If the segment is not in memory, fetch adds it
// to c.missing and returns no frame. The operation then continues, to find all the
// segments that it needs, and is rolled back afterwards.
func (c *change) fetch(q *queue, p *page, i int) (format.StoredMessage, error) {
	s := format.StoredMessage{Entry: p.entries[i], Extra: p.extra(i)}
	if p.segment == 0 {
		s.Frame = format.FrameAt(p.data, &s.Entry)
		return s, nil
	}
	ref := segmentRef{q: q, number: p.segment, id: s.ID}
	data, ok := c.loaded[p.segment]
	if !ok {
		data, ok = c.e.cache.data[p.segment]
	} else if n := len(c.used); n == 0 || c.used[n-1] != p.segment {
		c.used = append(c.used, p.segment)
	}
	if !ok {
		if n := len(c.missing); n == 0 || c.missing[n-1].number != ref.number {
			c.missing = append(c.missing, ref)
		}
		return s, nil
	}
	if !format.Intact(data, &s.Entry) {
		return s, &corruptSegmentError{segment: ref, data: data}
	}
	s.Frame = format.FrameAt(data, &s.Entry)
	return s, nil
}

// load reads segments from the store, and adds them to loaded and to the cache. A call
// keeps its own map of segments, because they may not all fit in the cache.
func (e *engine) load(ctx context.Context, refs []segmentRef, loaded map[uint64][]byte) (map[uint64][]byte, error) {
	if loaded == nil {
		loaded = map[uint64][]byte{}
	}
	for _, ref := range refs {
		if _, ok := loaded[ref.number]; ok {
			continue
		}
		data, err := e.get(ctx, e.keys.Record(format.KindSegment, ref.number, ref.q.Token).Key)
		if err != nil {
			return nil, err
		}
		e.mu.Lock()
		// Skip a segment that a checkpoint has just replaced, because the retry will not
		// need it. A segment that is in use but missing is kept as empty, and is then
		// reported as corrupt.
		if ref.current() {
			loaded[ref.number] = data
			e.cache.add(ref.number, data)
		}
		e.mu.Unlock()
	}
	return loaded, nil
}

// prefetch asks the prefetcher to load a page's segment, and does nothing if a request is
// already waiting. The caller must hold mu.
func (e *engine) prefetch(q *queue, p *page) {
	if _, cached := e.cache.data[p.segment]; cached || p.segment == 0 || p.size > pageBytes {
		return
	}
	select {
	case e.prefetches <- segmentRef{q: q, number: p.segment, id: p.first}:
	default:
	}
}

// runPrefetcher loads segments into the cache in the background, while calls wait for the
// log or consumers handle messages.
func (e *engine) runPrefetcher(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case ref := <-e.prefetches:
			if _, err := e.load(ctx, []segmentRef{ref}, nil); err != nil && ctx.Err() == nil {
				e.warn("oneq: could not read a segment ahead", err)
			}
		}
	}
}

// get reads a record. It returns nil if the key does not exist, and an empty slice if the
// store reports the value as corrupt.
func (e *engine) get(ctx context.Context, key ds.Key) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	value, err := e.store.Get(ctx, key)
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, ds.ErrNotFound):
		return nil, nil
	case errors.Is(err, ErrCorrupt):
		return []byte{}, nil
	default:
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
}
