package datastore

import (
	"fmt"
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/batchwriter"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// checkpointOptions asks a checkpoint for more than writing the changes.
type checkpointOptions struct {
	// last marks the final checkpoint, which Close runs.
	last  bool
	prune *pruneRequest
}

// checkpoint writes a snapshot of the in-memory index, while calls continue to change the
// index. It writes only new records, which take effect once the head is written.
type checkpoint struct {
	e      *engine
	opts   checkpointOptions
	w      *batchwriter.Writer
	now    int64
	queues []*queueCheckpoint
	// logs and logBytes are the number and size of the log records that this checkpoint
	// makes obsolete.
	logs, logBytes int
	// written are the records that this checkpoint has written, and replaced are the
	// records that become garbage once it commits.
	written, replaced []format.Record
	// headMayBeWritten says that the head that commits this checkpoint may have reached
	// the store, even if the write failed.
	headMayBeWritten bool
	// compactionBudget is the disk space that is still available for compacting segments.
	compactionBudget int64
}

type queueCheckpoint struct {
	q              *queue
	merges         []*merge
	archived       []format.StoredMessage
	archiveRecords []format.ArchiveRecord
	imported       uint64
	timed          []format.Timed
	timedRecords   []timedRecord
	named          namedRecords
}

// checkpoint writes all unwritten changes to the store. Only the maintainer goroutine may
// call it, or Close once that goroutine has stopped.
func (e *engine) checkpoint(opts checkpointOptions) error {
	if err := e.cleanUpFailedCheckpoint(); err != nil {
		if !opts.last {
			return err
		}
		// This is the final checkpoint, so write the messages even though the failed
		// checkpoint's records could not be deleted.
		e.mu.Lock()
		e.garbage = append(e.garbage, e.failed.written...)
		e.mu.Unlock()
	}
	e.commitMu.Lock()
	e.mu.Lock()
	c := e.planCheckpoint(opts)
	needed := len(c.queues)+c.logs+len(e.garbage) > 0 || e.head.NeedsRewrite || opts.last && e.Buffered
	e.mu.Unlock()
	e.commitMu.Unlock()
	if !needed {
		return nil
	}

	err := c.write()
	if err == nil {
		c.headMayBeWritten = true
		e.commitMu.Lock()
		err = e.writeHeadAndDeleteGarbage(headEdit{edit: c.editHead, apply: c.apply, written: c.written, garbage: c.replaced, last: opts.last})
	}
	if err != nil {
		c.abort()
	}
	return err
}

func (e *engine) planCheckpoint(opts checkpointOptions) *checkpoint {
	c := &checkpoint{e: e, opts: opts, w: e.writer(e.writeCtx), now: e.now(), logs: len(e.logs), logBytes: e.logBytes, replaced: slices.Clone(e.logs)}
	c.compactionBudget = e.freeAfterCheckpoint() - e.diskSpace().Reserve/2
	for _, q := range e.queues {
		if q.changed() || opts.prune.covers(q) || q.hasEndedTimedRecords(c.now) {
			c.queues = append(c.queues, &queueCheckpoint{
				q: q, merges: q.planMerges(), archived: slices.Clip(q.archived), archiveRecords: q.archiveRecords, imported: q.imported,
				timed: slices.Clip(q.timed), timedRecords: q.timedRecords, named: q.named.snapshot(),
			})
		}
	}
	return c
}

func (c *checkpoint) write() error {
	for _, qc := range c.queues {
		c.writeMerges(qc)
		c.writeTimed(qc)
		c.writeNamed(qc)
		if err := c.writeArchive(qc); err != nil {
			return err
		}
	}
	if err := c.w.Sync(); err != nil {
		return fmt.Errorf("write a checkpoint: %w", err)
	}
	return nil
}

// put writes a new record, and returns its number.
func (c *checkpoint) put(value []byte, of format.Kind, fields ...uint64) uint64 {
	if c.w.Err() != nil {
		return 0
	}
	c.e.mu.Lock()
	r := c.e.newRecord(of, fields...)
	c.e.mu.Unlock()
	c.written = append(c.written, r)
	c.w.Put(r.Key, value)
	return r.Number
}

func (c *checkpoint) editHead(h *format.Head) {
	for _, qc := range c.queues {
		if qc.imported != qc.q.ImportedAtCheckpoint {
			h.Queue(qc.q.Name).ImportedAtCheckpoint = qc.imported
		}
	}
}

func (c *checkpoint) apply() {
	e := c.e
	e.logs, e.logBytes = slices.Clone(e.logs[c.logs:]), e.logBytes-c.logBytes
	now := e.now()
	for _, qc := range c.queues {
		q := qc.q
		for _, m := range qc.merges {
			q.applyMerge(m)
		}
		q.refresh(now)
		q.dropArchived(0, len(qc.archived))
		q.archiveRecords, q.ImportedAtCheckpoint = qc.archiveRecords, qc.imported
		q.dropTimed(len(qc.timed))
		q.timedRecords, q.named.stored, q.named.editsStored = qc.timedRecords, qc.named.stored, qc.named.edits
	}
}

// abort marks the pages dirty again after a failure, so that the next checkpoint writes
// them.
func (c *checkpoint) abort() {
	c.e.failed = failedCheckpoint{written: c.written, headMayBeWritten: c.headMayBeWritten}
	c.e.writeFailed.Store(true)
	c.e.mu.Lock()
	defer c.e.mu.Unlock()
	for _, qc := range c.queues {
		for _, m := range qc.merges {
			for _, p := range m.old {
				p.writing = false
				qc.q.setDirty(p, true)
			}
		}
	}
}

// failedCheckpoint lists the records that a failed checkpoint may have left in the store.
type failedCheckpoint struct {
	written          []format.Record
	headMayBeWritten bool
}

// cleanUpFailedCheckpoint deletes the records of a failed checkpoint, and must succeed
// before the next checkpoint starts. Ordinary garbage is deleted only after a successful
// checkpoint. If these records waited for that, every retry would add another copy of the
// buffer to a store that may be full.
func (e *engine) cleanUpFailedCheckpoint() error {
	if len(e.failed.written) == 0 {
		return nil
	}
	var err error
	e.commitMu.Lock()
	if e.failed.headMayBeWritten || !e.head.Reserves(e.failed.written[len(e.failed.written)-1]) {
		err = e.writeHead(e.writeCtx, headEdit{})
	}
	e.commitMu.Unlock()
	if err != nil {
		return err
	}
	e.failed.headMayBeWritten = false
	if err := e.deleteRecords(e.writeCtx, e.failed.written); err != nil {
		return fmt.Errorf("delete the records of a failed checkpoint: %w", err)
	}
	e.failed.written = nil
	return nil
}
