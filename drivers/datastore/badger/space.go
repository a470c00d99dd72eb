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
	// ballastName is a file that holds disk space while the store is open.
	ballastName = "ONEQ-BALLAST"

	// marginBytes are left beyond every estimate of what Badger will write.
	marginBytes = 4 << 20
	// newFileBytes is more than any file that Badger writes in one go: the table
	// of a full memtable is the largest.
	newFileBytes = 12 << 20
	// maxCompactionBytes is more than one compaction writes.
	maxCompactionBytes = 256 << 20
	// unknownBytes stands for the size of a disk that cannot be measured.
	unknownBytes = 1 << 60

	// ballastReleaseWait is how long the ballast's space must stay free before it is relied
	// on. A program that is still filling the disk takes it sooner.
	ballastReleaseWait = 100 * time.Millisecond

	// minValueLogBytes holds the driver's largest record. Badger refuses a value that is
	// larger than a value log file.
	minValueLogBytes = 9 << 20
)

// space keeps Badger from writing to a full disk, which through its memory maps
// is a fatal SIGBUS and not an error.
//
// The logs get their blocks in advance: see [logFiles]. Tables, and the first page
// of a value log file, cannot, because Badger creates and fills them in one step.
// For those, space checks beforehand that there is room, and deletes the ballast
// if the room vanishes before they are written.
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

	// free is the last measurement. unflushed is what the memtables will take as
	// tables, and tables is what the existing ones take.
	free, unflushed, tables atomic.Int64

	// Badger is preparing a new file while expected is above zero, until tableDue, and
	// as long as the write-ahead log that flushing names exists. wal names the current one.
	expected      atomic.Int32
	tableDue      atomic.Pointer[time.Time]
	wal, flushing atomic.Pointer[string]
	wake          chan struct{}
}

// newSpace keeps to the usual size of a value log file if other users may write large values.
func newSpace(dir string, usualLogBytes int64, shared bool) *space {
	total := int64(unknownBytes)
	if disk, err := diskfree.Of(dir); err == nil {
		total = disk.Total
	}
	logBytes := min(max(total/32, minValueLogBytes), usualLogBytes)
	s := &space{
		dir:               dir,
		valueLogFileBytes: logBytes,
		// Archiving may take half, and the rest must hold the live values of a value log file.
		reserve:     min(8<<20+3*logBytes, total/2),
		ballastSize: min(total/6, 32<<20),
		wake:        make(chan struct{}, 1),
	}
	if shared {
		s.valueLogFileBytes = usualLogBytes
	}
	// A process that was killed has left its ballast.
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

// require fails unless so many bytes are free. It gives up the ballast if that
// makes the difference.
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

// ensureBallast makes the ballast if it is missing, and the disk has room for it
// beside Badger's next files.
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
	// A disk that has just filled shows in the next measurement. Any other cause may last.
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
	// If the file stays, the next measurement shows that no space came of it.
	_ = os.Remove(s.ballastPath())
	s.ballast.Store(0)
	s.measure()
}
