package badger

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A log's disk blocks are preallocated some way ahead of the writes. That distance starts
// at minPrealloc, which suits a process that writes once. It grows to maxPrealloc, which
// is further than the kernel reads ahead.
const (
	minPrealloc = 64 << 10
	maxPrealloc = 2 << 20
)

const valueLogFormat = "%06d.vlog"

// logFiles preallocates the disk blocks of Badger's logs, which are sparse files, before
// each write. On a full disk the preallocation fails with an error, whereas the write
// itself would kill the process. It is not safe for concurrent use.
type logFiles struct {
	space *space
	// wal is the write-ahead log of the memtable, and values the value log.
	wal, values logFile
	// nextWAL counts the bytes preallocated for the next write-ahead log. Any write may
	// make Badger start that log, and Badger then reuses the empty file with its blocks.
	nextWAL int64
	// flushing are the earlier write-ahead logs. Each exists until its memtable has been
	// written as a table.
	flushing []logFile
	// discardBytes counts the bytes preallocated for Badger's DISCARD file.
	discardBytes int64
}

// logFile is the newest of a series of numbered files.
type logFile struct {
	dir, format string
	number      int
	// used is an upper bound on the bytes written, and allocated counts the bytes
	// preallocated.
	used, allocated int64
	// last is the size of the last write. If Badger has started the next file, that write
	// may be in it.
	last int64
}

// logSizes are upper bounds of what a write adds to each log.
type logSizes struct{ wal, values int64 }

// findLogs finds the current write-ahead log and value log file. Call it just after Badger
// has opened, when both files are new.
func findLogs(space *space) (*logFiles, error) {
	files, err := os.ReadDir(space.dir)
	l := &logFiles{space: space, wal: logFile{dir: space.dir, format: "%05d.mem"}, values: logFile{dir: space.dir, format: valueLogFormat}}
	for _, f := range files {
		name, ext, _ := strings.Cut(f.Name(), ".")
		n, _ := strconv.Atoi(name)
		switch ext {
		case "mem":
			l.wal.number = max(l.wal.number, n)
		case "vlog":
			l.values.number = max(l.values.number, n)
		}
	}
	space.wal.Store(new(l.wal.path(0)))
	return l, err
}

func (f *logFile) path(ahead int) string {
	return filepath.Join(f.dir, fmt.Sprintf(f.format, f.number+ahead))
}

// advance reports whether Badger has started the next file. If so, f now describes that
// file.
func (f *logFile) advance() bool {
	if info, err := os.Stat(f.path(1)); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	f.number, f.used, f.allocated = f.number+1, f.last, 0
	return true
}

// growth returns how many bytes to allocate before a write of this size.
func (f *logFile) growth(size, maxAhead int64) int64 {
	used := f.used + size
	prealloc := min(max(8*used, minPrealloc), maxAhead)
	if size == 0 || f.allocated-used >= prealloc/2 {
		return 0
	}
	return roundUp(used+prealloc) - f.allocated
}

func roundUp(size int64) int64 { return (size + minPrealloc - 1) / minPrealloc * minPrealloc }

func (f *logFile) grow(by int64) error {
	if by == 0 {
		return nil
	}
	_, err := allocate(f.path(0), 0, f.allocated, f.allocated+by)
	if err == nil {
		f.allocated += by
	}
	return err
}

// update finds out which write-ahead logs Badger has started and flushed since the last
// call.
func (l *logFiles) update() {
	for old := l.wal; l.wal.advance(); old = l.wal {
		l.flushing, l.nextWAL = append(l.flushing, old), 0
		l.space.wal.Store(new(l.wal.path(0)))
	}
	l.flushing = slices.DeleteFunc(l.flushing, func(f logFile) bool {
		_, err := os.Stat(f.path(0))
		return err != nil
	})
	unflushed := l.wal.used
	for _, f := range l.flushing {
		unflushed += f.used
	}
	l.space.unflushed.Store(unflushed)
}

// updateValues finds the value log file that Badger is writing now.
func (l *logFiles) updateValues() {
	for more := true; more; {
		more = l.values.advance()
	}
}

// prepare preallocates the logs for a write, and must be called before it. It fails unless
// the disk has room for the write, for flushing all memtables, and for spare bytes more.
func (l *logFiles) prepare(size logSizes, spare int64) error {
	l.update()
	if size.values > 0 {
		l.updateValues()
	}
	prealloc := int64(maxPrealloc)
	if l.space.diskSpace().Low() {
		prealloc = minPrealloc
	}
	wal, values := l.wal.growth(size.wal, prealloc), l.values.growth(size.values, prealloc)
	next := max(0, roundUp(size.wal+minPrealloc)-l.nextWAL)
	if err := l.space.require(wal + values + next + l.space.unflushed.Load() + size.wal + marginBytes + spare); err != nil {
		return err
	}
	if err := l.allocate(wal, values, next); err != nil {
		return err
	}
	l.wal.used, l.wal.last = l.wal.used+size.wal, size.wal
	l.space.unflushed.Add(size.wal)
	l.space.free.Add(-wal - values - next)
	// Badger starts a new value log file after the write that fills the current one, so
	// cap the estimate near the file's size.
	l.values.used = min(l.values.used+size.values, l.space.valueLogFileBytes+minPrealloc)
	return nil
}

// mayFillValueLog reports whether the prepared write may fill the value log file.
func (l *logFiles) mayFillValueLog() bool {
	return l.values.used+minPrealloc > l.space.valueLogFileBytes
}

func (l *logFiles) allocate(wal, values, next int64) error {
	from := l.wal.allocated
	if err := l.wal.grow(wal); err != nil {
		return err
	}
	// Badger starts a new log after the write that fills a memtable, so there is no need
	// to prefault much beyond the memtable's size.
	if to := min(l.wal.allocated, memTableBytes+minPrealloc); to > from {
		prefault(l.wal.path(0), from, to)
	}
	if err := l.values.grow(values); err != nil {
		return err
	}
	if next > 0 {
		if _, err := allocate(l.wal.path(1), os.O_CREATE, l.nextWAL, l.nextWAL+next); err != nil {
			return err
		}
		l.nextWAL += next
	}
	if size := roundUp(int64(l.values.number)*discardEntryBytes + minPrealloc/2); size > l.discardBytes {
		if _, err := allocate(filepath.Join(l.space.dir, discardName), 0, 0, size); err != nil {
			return err
		}
		l.discardBytes = size
	}
	return nil
}

// recoveryBytes returns an upper bound on the bytes that Badger writes as it opens, to
// flush the memtables that a killed process left.
func recoveryBytes(dir string) (size int64) {
	files, _ := os.ReadDir(dir) // Badger reports a directory that cannot be read.
	for _, f := range files {
		if info, err := f.Info(); err == nil && filepath.Ext(f.Name()) == ".mem" && info.Size() > 0 {
			size += min(allocatedBytes(info), newFileBytes)
		}
	}
	return size
}
