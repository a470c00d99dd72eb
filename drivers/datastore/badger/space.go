package badger

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
	"github.com/oneq-go/queue/internal/store/diskfree"
)

const (
	// ballastName is the ballast: a file that only occupies disk space while the store is
	// open. Deleting it frees space when another program has filled the disk.
	ballastName = "ONEQ-BALLAST"

	// marginBytes is a safety margin added to every estimate of what Badger will write.
	marginBytes = 4 << 20
	// newFileBytes is an upper bound on the size of a file that Badger writes in one step.
	// The largest such file is the table of a full memtable.
	newFileBytes = 12 << 20
	// maxCompactionBytes is an upper bound on the bytes that one compaction writes.
	maxCompactionBytes = 256 << 20
	// unknownBytes stands for the size of a disk that cannot be measured.
	unknownBytes = 1 << 60

	// ballastReleaseWait is the pause between deleting the ballast and measuring the disk
	// again. A program that is still filling the disk takes the freed space within that
	// time, so the space is not counted as free.
	ballastReleaseWait = 100 * time.Millisecond

	// minValueLogBytes is the smallest size of a value log file. It must hold the driver's
	// largest record, because Badger refuses a value that is larger than a file.
	minValueLogBytes = 9 << 20
)

// space keeps Badger from writing to a full disk. Badger writes through memory maps, so a
// full disk would cause a fatal SIGBUS and not an error.
//
// The disk blocks of the logs are preallocated: see [logFiles]. That is impossible for
// tables and for the first page of a value log file, because Badger creates and fills them
// in one step. Before such a step, space checks that there is room. If the room disappears
// before the step ends, space deletes the ballast file.
type space struct {
	dir string
	// valueLogFileBytes is the size of a value log file. Space is reclaimed a file at a
	// time, so a small disk gets small files, and needs only a small reserve.
	valueLogFileBytes    int64
	reserve, ballastSize int64

	// mu guards the ballast file, and nextBallastTry.
	mu             sync.Mutex
	nextBallastTry time.Time
	ballast        atomic.Int64

	// free is the free disk space at the last measurement. unflushed is the space that the
	// memtables will take as tables, and tables is the space that the existing tables
	// take.
	free, unflushed, tables atomic.Int64

	// These fields tell watch when Badger may be about to write a new file: while expected
	// is above zero, until the time tableDue, and while the write-ahead log at the path
	// flushing exists. wal is the path of the current write-ahead log.
	expected      atomic.Int32
	tableDue      atomic.Pointer[time.Time]
	wal, flushing atomic.Pointer[string]
	wake          chan struct{}
}

// newSpace sizes the value log files, the reserve and the ballast for the disk that holds
// dir. A shared store keeps the usual file size, because its other users may write large
// values.
func newSpace(dir string, usualLogBytes int64, shared bool) *space {
	total := int64(unknownBytes)
	if disk, err := diskfree.Of(dir); err == nil {
		total = disk.Total
	}
	logBytes := min(max(total/32, minValueLogBytes), usualLogBytes)
	s := &space{
		dir:               dir,
		valueLogFileBytes: logBytes,
		// Archiving may use half of the reserve. The other half must hold the live values
		// of a value log file while that file is rewritten.
		reserve:     min(8<<20+3*logBytes, total/2),
		ballastSize: min(total/6, 32<<20),
		wake:        make(chan struct{}, 1),
	}
	if shared {
		s.valueLogFileBytes = usualLogBytes
	}
	// A process that was killed leaves its ballast file behind. Reuse it.
	if info, err := os.Stat(s.ballastPath()); err == nil {
		s.ballast.Store(allocatedBytes(info))
	}
	return s
}

func (s *space) ballastPath() string { return filepath.Join(s.dir, ballastName) }

func (s *space) measure() int64 {
	free := int64(unknownBytes)
	if disk, err := diskfree.Of(s.dir); err == nil {
		free = disk.Free
	}
	s.free.Store(free)
	return free
}

func (s *space) diskSpace() diskstore.DiskSpace {
	return diskstore.DiskSpace{
		Free:    s.free.Load() + s.ballast.Load() - s.unflushed.Load() - marginBytes,
		Reserve: s.reserve + min(s.tables.Load(), maxCompactionBytes),
	}
}

// require fails unless size bytes are free. It deletes the ballast file, which holds spare
// disk space, if that would free enough.
func (s *space) require(size int64) error {
	free := s.measure()
	if free < size && free+s.ballast.Load() >= size {
		s.releaseBallast()
		time.Sleep(ballastReleaseWait)
		free = s.measure()
	}
	if free < size {
		return fullError(free+s.ballast.Load(), size)
	}
	return nil
}

func fullError(free, needed int64) error {
	return fmt.Errorf("%w: %d MiB are free, and Badger needs %d", diskstore.ErrFull, free>>20, needed>>20+1)
}

// ensureBallast creates the ballast file if it is missing, provided that the disk also has
// room for Badger's next files.
func (s *space) ensureBallast() error {
	if !canAllocate || s.ballast.Load() >= s.ballastSize || s.free.Load() < s.ballastSize+s.unflushed.Load()+marginBytes+newFileBytes {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.nextBallastTry) {
		return nil
	}
	allocated, err := allocate(s.ballastPath(), os.O_CREATE, 0, s.ballastSize)
	if allocated {
		s.ballast.Store(s.ballastSize)
	} else {
		s.removeBallast()
	}
	// If the allocation failed although there seemed to be room, the cause may be lasting,
	// so do not retry for a minute. A full disk needs no pause, because the check above
	// catches it.
	if !allocated && s.free.Load() >= s.ballastSize {
		s.nextBallastTry = time.Now().Add(time.Minute)
	}
	s.measure()
	return err
}

func (s *space) releaseBallast() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeBallast()
}

func (s *space) removeBallast() {
	// The error can be ignored: if the file remains, the measurement below shows that no
	// space was freed.
	_ = os.Remove(s.ballastPath())
	s.ballast.Store(0)
	s.measure()
}
