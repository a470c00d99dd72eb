package datastore

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	ds "github.com/ipfs/go-datastore"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/batchwriter"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/limits"
)

const (
	importItems = 2048
	importBytes = 1 << 20
)

// ImportDSQueue moves the items that github.com/ipfs/go-dsqueue stored under a name to the
// end of a queue, in the order that go-dsqueue would deliver them. The queue is created if
// need be. dst comes from [New] or from package badger's Open, and may be on the same
// store as src. The go-dsqueue must be closed.
//
// An item is removed only once its copy is synced. After an error or a crash, call
// ImportDSQueue again, before any other import into that queue: it resumes where it
// stopped, and copies nothing twice. It returns how many items this call copied. Keys that
// hold no item stay in src, and the error names the first.
func ImportDSQueue(ctx context.Context, dst driver.Driver, queue string, src ds.Batching, name string) (int64, error) {
	if wrapper, ok := dst.(interface{ Unwrap() driver.Driver }); ok {
		dst = wrapper.Unwrap()
	}
	e, ok := dst.(*engine)
	switch {
	case !ok || src == nil:
		return 0, fmt.Errorf("%w: ImportDSQueue needs a datastore driver and a store to import from", driver.ErrInvalid)
	case !limits.Portable(queue):
		return 0, fmt.Errorf("%w: queue name %.60q must be 1 to %d of a-z, 0-9 and _", driver.ErrInvalid, queue, limits.Name)
	}
	im := &importer{e: e, queue: queue, src: src, root: ds.NewKey("/dsq-" + name), journal: ds.NewKey("/oneq-import-" + name)}
	if err := im.run(ctx); err != nil {
		return im.copied, fmt.Errorf("import %s: %w", im.root, err)
	}
	return im.copied, nil
}

// importer moves items in batches. Before each batch it writes a journal entry to the
// source, with the batch's keys and a random batch ID. The ID is then stored in the queue
// atomically with the copies. If a later run finds the journal's ID in the queue, the
// batch was copied, and its keys only need deleting.
type importer struct {
	e             *engine
	queue         string
	src           ds.Batching
	root, journal ds.Key
	copied        int64
}

func (im *importer) run(ctx context.Context) error {
	if _, err := im.e.Create(ctx, driver.CreateRequest{Queue: im.queue}); err != nil {
		return err
	}
	if err := im.resume(ctx); err != nil {
		return err
	}
	// Sort the keys in memory, because not every store can order a query.
	keys, err := listKeys(ctx, im.src, im.root)
	if err != nil {
		return err
	}
	slices.Sort(keys)

	var (
		batch, refused []string
		msgs           []driver.Outgoing
		bytes          int
	)
	for i, key := range keys {
		if item, ok := im.item(key); ok {
			batch, msgs, bytes = append(batch, key), append(msgs, driver.Outgoing{Body: item}), bytes+len(key)
		} else {
			refused = append(refused, key)
		}
		if len(batch) == importItems || bytes >= importBytes || len(batch) > 0 && i == len(keys)-1 {
			if err := im.move(ctx, batch, msgs); err != nil {
				return err
			}
			batch, msgs, bytes = nil, nil, 0
		}
	}
	if err := im.write(ctx, func(w *batchwriter.Writer) { w.Delete(im.journal) }); err != nil {
		return err
	}
	if len(refused) > 0 {
		return fmt.Errorf("%w: %d keys hold no item of up to 8 MiB and were left, the first %.100q", driver.ErrInvalid, len(refused), refused[0])
	}
	return nil
}

// item returns the message body that one of go-dsqueue's keys holds. The key ends in a
// hexadecimal counter, a slash, and the body in base64url.
func (im *importer) item(key string) ([]byte, bool) {
	counter, text, _ := strings.Cut(strings.TrimPrefix(key, im.root.String()+"/"), "/")
	item, err := base64.RawURLEncoding.DecodeString(text)
	return item, err == nil && len(item) > 0 && len(item) <= limits.Body && strings.Trim(counter, "0123456789abcdef") == ""
}

func (im *importer) write(ctx context.Context, changes func(*batchwriter.Writer)) error {
	w := batchwriter.New(ctx, im.src, ds.NewKey("/"))
	changes(w)
	return w.Sync()
}

func (im *importer) move(ctx context.Context, keys []string, msgs []driver.Outgoing) error {
	batchID := rand.Uint64() | 1
	journalEntry := format.AppendUints(format.BeginChunk(nil), batchID, uint64(len(keys)))
	for _, key := range keys {
		journalEntry = format.AppendBytes(journalEntry, key)
	}
	if err := im.write(ctx, func(w *batchwriter.Writer) { w.Put(im.journal, format.EndChunk(journalEntry, 0)) }); err != nil {
		return err
	}
	err := im.e.execute(ctx, func(c *change) error {
		q, err := c.queueForSend(im.queue, len(msgs))
		if err != nil {
			return err
		}
		if err := c.checkSpaceForSend(framesBound(msgs)); err != nil {
			return err
		}
		for i := range msgs {
			c.add(q, &msgs[i])
		}
		c.setImportedBatch(q, batchID)
		return nil
	}, nil)
	if err != nil {
		return err
	}
	im.copied += int64(len(msgs))
	return im.deleteFromSource(ctx, keys)
}

// deleteFromSource deletes items that have been copied.
func (im *importer) deleteFromSource(ctx context.Context, keys []string) error {
	if _, err := im.e.Flush(ctx, driver.FlushRequest{}); err != nil {
		return err
	}
	return im.write(ctx, func(w *batchwriter.Writer) {
		for _, key := range keys {
			w.Delete(ds.NewKey(key))
		}
	})
}

func (im *importer) resume(ctx context.Context) error {
	journalEntry, err := im.src.Get(ctx, im.journal)
	if errors.Is(err, ds.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	d := format.OpenChunk(journalEntry)
	batchID := d.Uint()
	keys := make([]string, d.Count())
	for i := range keys {
		keys[i] = d.Text()
	}
	var copied bool
	err = im.e.execute(ctx, func(*change) error {
		q, err := im.e.queue(im.queue)
		copied = err == nil && !d.Failed && q.imported == batchID
		return err
	}, nil)
	if err != nil || !copied {
		return err
	}
	return im.deleteFromSource(ctx, keys)
}
