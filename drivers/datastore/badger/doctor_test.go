package badger_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/badger"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/testing/smalldisk"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func openDriver(t *testing.T, url string) (driver.Driver, *queue.Queue) {
	t.Helper()
	d := storetest.Must(badger.Open(t.Context(), url))(t)
	c := queue.New(d)
	t.Cleanup(func() { ok(t, c.Close()) })
	return d, storetest.Must(c.Create(t.Context(), "jobs"))(t)
}

func health(t *testing.T, d driver.Driver) error {
	_, err := d.CheckHealth(t.Context(), driver.CheckHealthRequest{})
	return err
}

func wantFinding(t *testing.T, d driver.Driver, area doctor.Area, severity doctor.Severity, detail string) {
	t.Helper()
	findings := storetest.Must(d.(doctor.Examiner).Examine(t.Context()))(t)
	for _, f := range findings {
		if f.Area == area && f.Severity == severity && strings.Contains(f.Detail, detail) && (f.Remedy == "") == (severity == doctor.OK) {
			return
		}
	}
	t.Fatalf("no %s about %s says %q: %+v", severity, area, detail, findings)
}

func TestHealthAndFindingsFollowTheDisk(t *testing.T) {
	smalldisk.Run(t, diskSize, func(disk *smalldisk.Disk) {
		d, q := openDriver(t, dirURL(disk.Dir))
		wantFinding(t, d, doctor.Disk, doctor.OK, "has room")
		disk.Fill(20 << 20)
		wantFinding(t, d, doctor.Disk, doctor.Warning, "nearly full")
		disk.Fill(5 << 20)
		wantFinding(t, d, doctor.Disk, doctor.Problem, "Send and Publish are refused")
		ok(t, health(t, d))

		// The Purge makes the store delete its ballast file, and the second Fill takes the freed space.
		disk.Fill(0)
		storetest.Must(q.Purge(t.Context()))(t)
		disk.Fill(0)
		wantFinding(t, d, doctor.Disk, doctor.Problem, "too full to drain")
		if err := health(t, d); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("CheckHealth gives %v", err)
		}
		disk.Unfill()
		wantFinding(t, d, doctor.Disk, doctor.OK, "has room")
		ok(t, health(t, d))
		fill(t, q, 1, 1)
	})
}

func TestFindingsOfModeAndCorruptRecords(t *testing.T) {
	dir := t.TempDir()
	c, q := open(t, dirURL(dir))
	fill(t, q, 1, 300<<10)
	ok(t, c.Close())
	loseValues(t, dir)
	d, q := openDriver(t, dirURL(dir)+modes["buffered"])
	wantFinding(t, d, doctor.Settings, doctor.Warning, "buffered")
	wantFinding(t, d, doctor.Schema, doctor.OK, "no corrupt record")
	_, err := q.Read(t.Context(), queue.ReadOptions{})
	refused(t, err, "corrupt record")
	wantFinding(t, d, doctor.Schema, doctor.Warning, "copies of corrupt records (1)")

	d, _ = openDriver(t, dirURL(t.TempDir()))
	wantFinding(t, d, doctor.Settings, doctor.OK, "synced")
}

func TestDirectoryThatWasReplacedGetsNoFileAndWorksOnceItIsBack(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	d, q := openDriver(t, dirURL(dir))
	ok(t, errors.Join(os.Rename(dir, dir+".old"), os.Mkdir(dir, 0o700)))
	_, err := q.Send(t.Context(), queue.Outgoing{})
	refused(t, err, "moved, replaced or deleted")
	refused(t, health(t, d), "moved, replaced or deleted")
	wantFinding(t, d, doctor.Disk, doctor.Problem, "moved, replaced or deleted")

	ok(t, errors.Join(os.Remove(dir), os.Rename(dir+".old", dir), health(t, d)))
	fill(t, q, 1, 1)
	drain(t, q, 1, 1)
}

func TestCloseOnADiskWithNoSpaceAtAllReturnsAndLosesNothing(t *testing.T) {
	smalldisk.Run(t, diskSize, func(disk *smalldisk.Disk) {
		c, q := open(t, dirURL(disk.Dir))
		fill(t, q, 10, 100)
		ok(t, os.RemoveAll(filepath.Join(disk.Dir, "ONEQ-BALLAST")))
		disk.Fill(0)
		if err := c.Close(); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("Close gives %v", err)
		}
		disk.Unfill()
		storetest.Eventually(t, "the store opens again", func() bool {
			var err error
			c, err = queue.Open(t.Context(), dirURL(disk.Dir))
			return err == nil
		})
		drain(t, c.Queue("jobs"), 10, 10)
		ok(t, c.Close())
	})
}
