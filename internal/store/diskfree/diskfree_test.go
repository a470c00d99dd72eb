package diskfree_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/oneq-go/queue/internal/store/diskfree"
	"github.com/oneq-go/queue/internal/testing/smalldisk"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestAFileTakesItsSizeFromTheFreeSpace(t *testing.T) {
	smalldisk.Run(t, 8<<20, func(disk *smalldisk.Disk) {
		storetest.OK(t, os.WriteFile(filepath.Join(disk.Dir, "file"), make([]byte, 3<<20), 0o600))
		want := diskfree.Space{Free: 5 << 20, Total: 8 << 20}
		if got := storetest.Must(diskfree.Of(disk.Dir))(t); got != want {
			t.Fatalf("Of = %+v, want %+v", got, want)
		}
	})
}

func TestAMissingDirectoryIsAnError(t *testing.T) {
	if _, err := diskfree.Of(filepath.Join(t.TempDir(), "missing")); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("Of gave %v", err)
	}
}
