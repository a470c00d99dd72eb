package badger

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"

	badgerdb "github.com/dgraph-io/badger/v4"
)

const (
	// A value log file is rewritten once discardRatio of its bytes are garbage. On a disk
	// that is nearly full, lowDiskRatio applies instead.
	discardRatio = 0.5
	lowDiskRatio = 0.05

	// Badger records the number of each value log file, and its bytes of garbage, in the
	// file named discardName.
	discardName       = "DISCARD"
	discardEntryBytes = 16
)

// flushKeys sort before and after all of go-datastore's keys, which start with a slash. A
// compaction includes only the tables that new keys overlap. Writing these two keys makes
// it include every table, so that it also drops the tombstones that an earlier compaction
// had to keep.
var flushKeys = [][]byte{[]byte("-oneq-flush"), []byte("oneq-flush")}

// CollectGarbage frees the value log files that are mostly garbage.
func (s *store) CollectGarbage(ctx context.Context) error {
	return s.runGC(ctx, s.DiskSpace().Low())
}

// runGC collects the garbage in the value log. An aggressive run also rewrites files that
// hold little garbage, and the file that is being written.
func (s *store) runGC(ctx context.Context, aggressive bool) (err error) {
	s.gcMu.Lock()
	defer s.gcMu.Unlock()
	if err := cmp.Or(ctx.Err(), s.repair(), s.useWithoutRepair(func() error { return nil })); err != nil {
		return err
	}
	// Closing needs gcMu, so the database stays open from here on.
	c := &s.collector
	dead, deleted := c.deadValueBytes.Load(), c.deleted.Load()
	err = s.compactAndRewrite(ctx, aggressive)
	if err == nil && aggressive && s.rotateValueLog() {
		err = s.compactAndRewrite(ctx, aggressive)
	}
	if err = cmp.Or(err, s.brokenErr()); err != nil {
		return err
	}
	c.deadValueBytes.Add(-dead)
	if c.deletedAtGC.Store(deleted); aggressive {
		c.deletedAtAggressiveGC.Store(deleted)
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.refreshSpace()
	return nil
}

// compactAndRewrite forces a compaction, then rewrites value log files. Badger learns that
// a value is garbage only when a compaction meets its tombstone, and a queue writes so few
// keys that Badger would seldom compact by itself.
func (s *store) compactAndRewrite(ctx context.Context, aggressive bool) error {
	// Hold a snapshot so that deleted keys do not come back. A rewrite copies a deleted
	// value, under its old version, if no compaction has applied the tombstone yet. If a
	// compaction then dropped the tombstone while the copy was still in a higher level,
	// the key would exist again. The snapshot keeps such tombstones until the second
	// flatten has brought the copies to their level.
	snapshot, err := s.flatten()
	if err != nil {
		return err
	}
	defer snapshot.Discard()
	copied, err := s.rewriteFiles(ctx, aggressive)
	if !copied {
		return err
	}
	last, flattenErr := s.flatten()
	if flattenErr == nil {
		last.Discard()
	}
	return errors.Join(err, flattenErr)
}

// flatten flushes the memtable and compacts all tables into one level. It returns a
// snapshot taken at the flush, which the caller must discard.
func (s *store) flatten() (*badgerdb.Txn, error) {
	if err := s.useWithoutRepair(s.checkCompaction); err != nil {
		return nil, err
	}
	s.compactionWaiters.Add(1)
	defer s.compactionWaiters.Add(-1)
	snapshot, err := s.flushMemTable()
	if err != nil {
		return nil, err
	}
	if err := s.db.Flatten(1); err != nil {
		snapshot.Discard()
		return nil, err
	}
	return snapshot, nil
}

// checkCompaction fails unless the disk has room for the tables that flatten writes.
func (s *store) checkCompaction() error {
	s.writeMu.Lock()
	s.refreshSpace()
	s.writeMu.Unlock()
	s.ensureBallast()
	unflushed := s.space.unflushed.Load()
	size := min(s.space.tables.Load()+unflushed, maxCompactionBytes)
	if s.space.free.Load() < size+marginBytes {
		// Space is short, so estimate from the live keys only: the tables may be mostly
		// garbage, and compacting them may be the only way to free space. A flush frees as
		// much as it takes, so the larger of the two needs is enough.
		size = max(unflushed, s.liveTableBytes(size))
	}
	return s.checkNewFile(size + marginBytes)
}

// liveTableBytes estimates the size of the tables after a compaction, up to a limit.
func (s *store) liveTableBytes(limit int64) (size int64) {
	txn := s.db.NewTransaction(false)
	defer txn.Discard()
	iter := txn.NewIterator(badgerdb.IteratorOptions{})
	defer iter.Close()
	for iter.Rewind(); iter.Valid() && size < limit; iter.Next() {
		item := iter.Item()
		if size += entryOverhead + item.KeySize(); item.ValueSize() < valueThreshold {
			size += item.ValueSize()
		}
	}
	return min(size, limit)
}

// rewriteFiles rewrites value log files until none has enough garbage. It reports whether
// it may have copied a value.
func (s *store) rewriteFiles(ctx context.Context, aggressive bool) (copied bool, err error) {
	for ; ctx.Err() == nil; copied = true {
		ratio := discardRatio
		if space := s.DiskSpace(); aggressive && space.Free < 3*space.Reserve {
			ratio = lowDiskRatio
		}
		if tried, err := s.rewriteOneFile(ratio); !tried || err != nil {
			return copied || tried, err
		}
	}
	return copied, ctx.Err()
}

// rewriteOneFile rewrites the value log file with the most garbage. It blocks writes
// meanwhile, because Badger 4.9.6 reads the memtable's version here without a lock, which
// is a data race with any write.
func (s *store) rewriteOneFile(ratio float64) (tried bool, err error) {
	file, err := s.fileWithMostGarbage()
	if err != nil || !file.worthRewriting(ratio) {
		return false, err
	}
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.checkWrite(); err != nil {
		return false, err
	}
	if s.logs.updateValues(); file.number == s.logs.values.number {
		return false, nil
	}
	live := max(0, file.size-file.dead)
	// Each copied value also adds a key and a pointer to the write-ahead log.
	if err := s.logs.prepare(logSizes{wal: minPrealloc + live/64, values: live}, 0); err != nil {
		return false, err
	}
	if s.space.valueLogFileBytes < valueLogBytes {
		s.mmapMu.Lock()
		defer s.mmapMu.Unlock()
	}
	defer s.space.expectFile()()
	number := s.logs.values.number
	err = s.db.RunValueLogGC(ratio)
	// The copied values may have filled the current value log file and started another.
	if s.logs.updateValues(); s.logs.values.number != number {
		s.logs.values.used = min(live, s.space.valueLogFileBytes)
	}
	s.space.measure()
	if errors.Is(err, badgerdb.ErrNoRewrite) {
		return false, nil
	}
	return true, err
}

// valueLogFile describes a file of the value log.
type valueLogFile struct {
	number     int
	size, dead int64
}

func (f valueLogFile) worthRewriting(ratio float64) bool {
	return f.dead > 0 && float64(f.dead) >= ratio*float64(f.size)
}

// fileWithMostGarbage returns the value log file with the most garbage, which is the only
// file that Badger will rewrite.
func (s *store) fileWithMostGarbage() (worst valueLogFile, err error) {
	file, err := os.Open(filepath.Join(s.dir.Path, discardName))
	if err != nil {
		return worst, err
	}
	defer file.Close()
	for stats := bufio.NewReader(file); ; {
		var entry [discardEntryBytes]byte
		if _, err := io.ReadFull(stats, entry[:]); err != nil {
			return worst, fmt.Errorf("read %q: %w", file.Name(), err)
		}
		f := valueLogFile{number: int(binary.BigEndian.Uint64(entry[:])), dead: int64(binary.BigEndian.Uint64(entry[8:]))}
		if f.number == 0 {
			return worst, nil
		} else if f.dead <= worst.dead {
			continue
		}
		if info, err := os.Stat(filepath.Join(s.dir.Path, fmt.Sprintf(valueLogFormat, f.number))); err == nil {
			f.size = info.Size()
			worst = f
		}
	}
}

// rotateValueLog reopens the database to start a new value log file, if the current file
// has the most garbage. Badger never rewrites the current file, and rewrites no other file
// while that one has the most garbage. It reports whether a new file was started.
func (s *store) rotateValueLog() bool {
	file, err := s.fileWithMostGarbage()
	if err != nil || file.dead < lowDiskGarbage || s.DiskSpace().Free >= 3*s.DiskSpace().Reserve {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for range s.queries.Range {
		return false
	}
	if s.logs.updateValues(); file.number != s.logs.values.number {
		return false
	}
	if err := s.reopen(); err != nil {
		s.warn(gcFailedMessage, err)
		return false
	}
	return true
}

// flushMemTable writes flushKeys and then drops them, because DropPrefix is the only way
// that Badger offers to flush the memtable and compact level 0. It returns a snapshot
// taken just after the flush.
func (s *store) flushMemTable() (snapshot *badgerdb.Txn, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.checkWrite(); err != nil {
		return nil, err
	}
	if err := s.logs.prepare(logSizes{wal: 4 * entryOverhead}, 0); err != nil {
		return nil, err
	}
	defer s.space.expectFile()()
	// This flush runs on the calling goroutine. So if the disk fills meanwhile, the memory
	// fault can be recovered as a panic, and need not kill the process.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch p := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			s.markBroken(errors.New("the disk failed or filled while a table was written"))
			err = s.brokenErr()
		default:
			panic(p)
		}
	}()
	err = s.db.Update(func(txn *badgerdb.Txn) error {
		return errors.Join(txn.Set(flushKeys[0], nil), txn.Set(flushKeys[1], nil))
	})
	if err != nil {
		return nil, cmp.Or(s.brokenErr(), err)
	}
	if err := s.db.DropPrefix(flushKeys...); err != nil {
		return nil, cmp.Or(s.brokenErr(), err)
	}
	return s.db.NewTransaction(false), nil
}
