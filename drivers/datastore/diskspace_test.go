package datastore_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
)

// sizedStore reports as much free disk space as the test sets.
type sizedStore struct {
	*strictStore
	free atomic.Int64
}

func (*sizedStore) Attach(*slog.Logger)               {}
func (*sizedStore) Reclaim(context.Context) error     { return nil }
func (*sizedStore) CheckHealth(context.Context) error { return nil }

func (s *sizedStore) DiskSpace() diskstore.DiskSpace {
	return diskstore.DiskSpace{Free: s.free.Load(), Reserve: 32 << 20}
}

func TestQueueOnAFullDiskCanBePausedAndItsGroupsDrained(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		store := &sizedStore{strictStore: newStrictStore()}
		store.free.Store(1 << 30)
		f := open(t, store, opts)
		f.request(driver.SendRequest{Messages: grouped("g", "head", "next")})
		store.free.Store(8 << 20)

		_, err := f.Send(f.ctx, driver.SendRequest{Queue: "q", HoldKeys: []driver.HeldKey{{Name: "k", Remaining: time.Hour}}})
		equal(t, "a key is refused", errors.Is(err, diskstore.ErrFull), true)
		equal(t, "a swap is made", f.request(driver.SendRequest{Swap: setRecord(driver.SettingsRecord, "{}", 0)}).Swapped, true)
		head := f.read(1)
		f.fail(head, "expired after: échec")
		equal(t, "the note", *f.peek(false)[0].Note, driver.Note{Text: "expired after: ", ReadCount: 1})
		mentions(t, f.log, "only the start")
		f.delete(head)
		sameBodies(t, f.read(1), "next")
	})
}
