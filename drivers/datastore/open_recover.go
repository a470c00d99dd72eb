package datastore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// lostLogIDs is how many IDs each queue skips if a log record is unreadable. No log record
// holds that many messages, so no ID is reused.
const lostLogIDs = 1 << 24

// recovery rebuilds the in-memory index from the store, at open.
type recovery struct {
	e       *engine
	byToken map[uint64]*queue
	// found holds the valid records of each kind, in the order of their numbers.
	found map[format.Kind][]foundRecord
	// damaged says that corruption has lost changes, so callers may hold receipts that the
	// index does not know. The epoch must then increase.
	damaged bool
}

type foundRecord struct {
	format.Record
	fields []uint64
}

func (e *engine) recover(ctx context.Context) error {
	if rewritesKeys(e.keys, e.store) {
		return errKeysRewritten
	}
	// Sync first. A process that crashed may have left unsynced writes, which must not be
	// lost after we have relied on them.
	if err := e.store.Sync(ctx, e.keys.Root); err != nil {
		return err
	}
	keys, err := listKeys(ctx, e.store, e.keys.Root)
	if err != nil {
		return err
	}
	h, err := e.readHead(ctx, keys)
	if err != nil {
		return err
	}
	e.head, e.nextRecord = h.HeadState, h.NextRecord+format.ReservedRecords
	r := &recovery{e: e, byToken: map[uint64]*queue{}, found: map[format.Kind][]foundRecord{}}
	for _, qh := range h.Queues {
		q := e.newQueue(qh)
		e.queues[q.Name], r.byToken[q.Token] = q, q
	}
	e.indexTopics()
	r.classifyKeys(keys, h.Live)
	for _, load := range []func(context.Context) error{r.loadNamed, r.loadTimed, r.loadPages} {
		if err := load(ctx); err != nil {
			return err
		}
	}
	for _, f := range r.found[format.KindArchive] {
		q := r.byToken[f.fields[1]]
		q.archiveRecords = append(q.archiveRecords, format.ArchiveRecordOfKey(f.fields))
	}
	if err := r.replayLog(ctx); err != nil {
		return err
	}
	for _, q := range e.queues {
		q.lastActive = e.now()
		q.refresh(q.lastActive)
		q.scheduleRepair()
	}

	// At this point NeedsRewrite means that the head's two copies differ. They may then
	// disagree about which records are garbage, so none may be deleted until the head is
	// rewritten.
	copiesMatch := !e.head.NeedsRewrite
	if h.Unclean || r.damaged {
		e.head.Epoch++
		e.head.NeedsRewrite = true
	}
	// In synced mode, rewriting the head can wait until the first write, so that a store
	// on a full disk can still be opened and inspected.
	if e.Buffered {
		if err := e.writeHead(ctx, headEdit{}); err != nil {
			return err
		}
	}
	if copiesMatch || e.Buffered {
		e.deleteGarbageAtOpen(ctx)
	}
	return nil
}

// deleteGarbageAtOpen deletes the garbage whose record numbers the current head reserves.
// The next checkpoint deletes the rest, or all of it if this deletion fails.
func (e *engine) deleteGarbageAtOpen(ctx context.Context) {
	var now, later []format.Record
	for _, r := range e.garbage {
		if e.head.Reserves(r) {
			now = append(now, r)
		} else {
			later = append(later, r)
		}
	}
	if err := e.deleteRecords(ctx, now); err != nil {
		e.logger.Warn(deleteFailedMessage, slog.Any("error", err))
		return
	}
	e.garbage = later
}

// readHead returns the newer of the head's two copies, or a new head if the prefix is
// empty. It writes nothing to the store unless it has found a readable copy.
func (e *engine) readHead(ctx context.Context, keys []string) (*format.Head, error) {
	var (
		newest *format.Head
		values [format.HeadCopies][]byte
		bad    []uint64
	)
	for i := range uint64(format.HeadCopies) {
		var err error
		key := e.keys.Record(format.KindHead, i).Key
		if values[i], err = e.get(ctx, key); err != nil {
			return nil, err
		}
		// Refuse a store whose listing omits the head. Other unlisted records would seem
		// absent, and the next head would turn them into garbage.
		if values[i] != nil && !slices.Contains(keys, key.String()) {
			return nil, errKeysRewritten
		}
		h, err := format.DecodeHead(values[i])
		switch {
		case err != nil:
			return nil, err
		case h == nil && values[i] != nil:
			bad = append(bad, i)
		case h != nil && (newest == nil || h.Serial > newest.Serial):
			newest = h
		}
	}
	switch {
	case len(keys) == 0:
		return &format.Head{HeadState: format.HeadState{NextRecord: 1}}, nil
	case newest == nil && len(bad) > 0:
		return nil, fmt.Errorf("%w %s, and no other copy of the head is intact", ErrCorrupt, e.keys.Record(format.KindHead, bad[0]).Key)
	case newest == nil:
		return nil, fmt.Errorf("%w: the prefix holds keys that are not oneq's: choose another", driver.ErrFormat)
	}
	for _, i := range bad {
		if err := e.saveCorruptCopy(ctx, e.keys.Record(format.KindHead, i).Key, values[i], "the head's other copy serves"); err != nil {
			return nil, err
		}
	}
	newest.NeedsRewrite = !bytes.Equal(values[0], values[1])
	return newest, nil
}

// classifyKeys puts each valid record in r.found, and every other record in the engine's
// garbage.
func (r *recovery) classifyKeys(keys []string, live format.RecordSet) {
	e := r.e
	var corrupt []string
	for _, key := range keys {
		of, fields := e.keys.Parse(key)
		if of == format.KindCorrupt {
			corrupt = append(corrupt, key)
		}
		if fields == nil || of == format.KindHead {
			continue
		}
		rec := format.Record{Number: fields[0], Key: ds.RawKey(key)}
		e.nextRecord = max(e.nextRecord, rec.Number+1)
		isGarbage := !live.Has(rec.Number)
		if of == format.KindLog || of == format.KindPart {
			isGarbage = isGarbage && rec.Number < e.head.NextRecord
		} else {
			isGarbage = isGarbage || r.byToken[fields[1]] == nil
		}
		if isGarbage {
			e.garbage = append(e.garbage, rec)
		} else {
			r.found[of] = append(r.found[of], foundRecord{Record: rec, fields: fields})
		}
	}
	for _, list := range r.found {
		slices.SortFunc(list, func(a, b foundRecord) int { return cmp.Compare(a.Number, b.Number) })
	}
	if len(corrupt) > 0 {
		e.logger.Warn("oneq: the store holds copies of corrupt records", slog.Int("count", len(corrupt)), slog.String("first", slices.Min(corrupt)))
	}
}

// loadPages rebuilds each queue's in-memory index, one page for each stored index record. It
// reads a segment, the record that holds those messages' bodies, only if the index record is
// corrupt or missing.
func (r *recovery) loadPages(ctx context.Context) error {
	e := r.e
	pages := map[*queue][]*page{}
	indexed := map[uint64]bool{}
	indexes, err := r.readIndexes(ctx)
	if err != nil {
		return err
	}
	for i, f := range r.found[format.KindIndex] {
		q, p := r.byToken[f.fields[1]], indexes[i].page
		if p == nil {
			if err := e.saveCorruptCopy(ctx, f.Key, indexes[i].damaged, "messages of "+q.Name+" that were deleted may come again, and some lose their notes, keys and groups"); err != nil {
				return err
			}
			e.garbage = append(e.garbage, f.Record)
			continue
		}
		p.index, p.first, indexed[p.segment] = f.Number, p.entries[0].ID, true
		pages[q] = append(pages[q], p)
	}
	for _, f := range r.found[format.KindSegment] {
		if indexed[f.Number] {
			continue
		}
		p, err := r.rebuildPage(ctx, f.Record)
		if err != nil {
			return err
		}
		if p != nil {
			q := r.byToken[f.fields[1]]
			pages[q] = append(pages[q], p)
		}
	}
	for q, list := range pages {
		slices.SortFunc(list, byFirstID)
		for _, p := range list {
			q.replace(len(q.pages), 0, p)
			q.setDirty(p, p.index == 0)
			for i, x := range p.extras {
				q.indexMembership(p.entries[i].ID, format.Membership{}, x.Value().Membership)
			}
		}
	}
	return nil
}

// loadedIndex holds the page that an index record describes, or the record's bytes if it
// is corrupt.
type loadedIndex struct {
	page    *page
	damaged []byte
}

// readIndexes reads and decodes the index records on all cores, because that is most of
// the work of opening.
func (r *recovery) readIndexes(ctx context.Context) ([]loadedIndex, error) {
	found := r.found[format.KindIndex]
	indexes, errs := make([]loadedIndex, len(found)), make([]error, runtime.GOMAXPROCS(0))
	var readers sync.WaitGroup
	for share := range errs {
		readers.Go(func() {
			for i := share; i < len(found); i += len(errs) {
				value, err := r.e.get(ctx, found[i].Key)
				if err != nil {
					errs[share] = err
					return
				}
				if index, ok := format.DecodeIndex(value); ok {
					indexes[i].page = pageOfIndex(index)
				} else {
					indexes[i].damaged = value
				}
			}
		})
	}
	readers.Wait()
	return indexes, cmp.Or(errs...)
}

func pageOfIndex(index format.Index) *page {
	p := &page{segment: index.Segment, size: index.Size, entries: index.Entries}
	for id, x := range index.Extras {
		i, _ := p.seek(id)
		p.putExtra(i, x)
	}
	return p
}

// rebuildPage builds a page from a segment whose index record is lost. All its messages
// return in the state in which they were sent, even deleted ones, because a duplicate is
// better than a loss.
func (r *recovery) rebuildPage(ctx context.Context, segment format.Record) (*page, error) {
	e := r.e
	r.damaged = true
	data, err := e.get(ctx, segment.Key)
	if err != nil {
		return nil, err
	}
	p := &page{segment: segment.Number, size: len(data), entries: format.ScanSegment(data)}
	intact := 0
	for i := range p.entries {
		p.entries[i].Epoch = e.head.Epoch + 1
		intact += int(p.entries[i].Size)
	}
	if intact < len(data) {
		if err := e.saveCorruptCopy(ctx, segment.Key, data, "its damaged messages leave their queue"); err != nil {
			return nil, err
		}
	}
	if intact == 0 {
		e.garbage = append(e.garbage, segment)
		return nil, nil
	}
	p.first = p.entries[0].ID
	return p, nil
}
