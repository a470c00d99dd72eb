package smalldisk

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestADiskRunsOutOfSpaceAndGetsItBack(t *testing.T) {
	const size = 4 << 20
	for name, way := range map[string]struct{ take, restore func(*Disk) }{
		"fill (by a file)": {func(d *Disk) { d.Fill(64 << 10) }, (*Disk).Unfill},
		"shrink":           {func(d *Disk) { d.Shrink(64 << 10) }, func(d *Disk) { d.Resize(size) }},
	} {
		t.Run(name, func(t *testing.T) {
			Run(t, size, func(d *Disk) {
				write := func() error { return os.WriteFile(filepath.Join(d.Dir, "file"), make([]byte, 1<<20), 0o600) }
				way.take(d)
				if free, err := d.Free(), write(); free != 64<<10 || !errors.Is(err, syscall.ENOSPC) {
					t.Fatalf("with %d bytes free, a write gave %v", free, err)
				}
				way.restore(d)
				if err := write(); err != nil {
					t.Fatal(err)
				}
			})
		})
	}
}
