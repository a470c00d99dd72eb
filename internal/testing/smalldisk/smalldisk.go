// Package smalldisk runs a test on a small, real file system: a tmpfs in a
// private mount namespace, which vanishes with the test however that ends.
//
// It needs Linux, and either root or unprivileged user namespaces. Without them
// the test fails, unless ONEQ_TEST_SMALL_DISK=skip is set.
package smalldisk

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oneq-go/queue/internal/store/diskfree"
)

const (
	skipEnv = "ONEQ_TEST_SMALL_DISK"
	// insideEnv holds the name of the test that this process was started for.
	insideEnv = "ONEQ_TEST_SMALL_DISK_INSIDE"
	advice    = "run it on Linux, as root or with user namespaces allowed (in a container, with --privileged), or set " + skipEnv + "=skip"
)

// Disk is a mounted file system. Its methods end the test if they fail.
type Disk struct {
	// Dir is an empty directory on the disk.
	Dir string

	t    *testing.T
	root string
}

// Run calls test with an empty disk of size bytes. Processes that test starts
// see the disk too.
//
// A running Go program cannot change its mount namespace, so Run starts the test
// binary again, for t alone, and calls test there. Call Run once in a test or
// subtest, and do all of that test's work inside it.
func Run(t *testing.T, size int64, test func(*Disk)) {
	t.Helper()
	switch {
	case os.Getenv(skipEnv) == "skip":
		t.Skipf("%s=skip is set", skipEnv)
	case os.Getenv(insideEnv) != t.Name():
		rerun(t)
		return
	}
	root := t.TempDir()
	if err := mount(root, size); err != nil {
		t.Fatalf("cannot mount a small disk: %v; %s", err, advice)
	}
	d := &Disk{Dir: filepath.Join(root, "data"), t: t, root: root}
	t.Cleanup(func() { d.check(unmount(root)) })
	d.check(os.Mkdir(d.Dir, 0o700))
	test(d)
}

// rerun runs t in a new process with private mounts, and fails t if that run fails.
func rerun(t *testing.T) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	args := []string{"-test.v", "-test.run=" + strings.Join(levels, "/")}
	if deadline, ok := t.Deadline(); ok {
		// Make the child time out before this process does, so that the child's stack
		// traces are shown.
		args = append(args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	var output bytes.Buffer
	process, err := startWithPrivateMounts(func() *exec.Cmd {
		cmd := exec.Command(self, args...)
		cmd.Env = append(os.Environ(), insideEnv+"="+t.Name())
		cmd.Stdout, cmd.Stderr = &output, &output
		cmd.WaitDelay = 10 * time.Second
		return cmd
	})
	if err != nil {
		t.Fatalf("cannot make a mount namespace for a small disk: %v; %s", err, advice)
	}
	err = process.Wait()
	t.Logf("on the small disk:\n%s", &output)
	if err != nil {
		t.Fatalf("the test failed on the small disk: %v", err)
	}
	if !strings.Contains(output.String(), "--- PASS: "+t.Name()+" (") {
		t.Fatal("the test did not run on the small disk")
	}
}

// Free returns the number of free bytes.
func (d *Disk) Free() int64 {
	d.t.Helper()
	space, err := diskfree.Of(d.root)
	d.check(err)
	return space.Free
}

// Fill acts as another program that fills the disk: it grows a file outside Dir
// until only spare bytes are free. It may be called again.
func (d *Disk) Fill(spare int64) {
	d.t.Helper()
	f, err := os.OpenFile(d.filler(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	d.check(err)
	defer f.Close()
	block := make([]byte, 1<<20)
	for excess := d.Free() - spare; excess > 0; excess = d.Free() - spare {
		// The program under test may take the space first.
		if _, err := f.Write(block[:min(excess, int64(len(block)))]); !errors.Is(err, syscall.ENOSPC) {
			d.check(err)
		}
	}
}

// Unfill frees all the space that Fill used.
func (d *Disk) Unfill() {
	d.t.Helper()
	d.check(os.Remove(d.filler()))
}

func (d *Disk) filler() string { return filepath.Join(d.root, "filler") }

// Shrink leaves only spare bytes free by resizing the disk. Unlike Fill, it takes effect at once.
func (d *Disk) Shrink(spare int64) {
	d.t.Helper()
	var err error
	// Retry, because the kernel refuses a size below the space in use, and that may have
	// grown meanwhile.
	for range 1000 {
		var space diskfree.Space
		space, err = diskfree.Of(d.root)
		d.check(err)
		// To tmpfs, a size of 0 means no limit.
		if err = resize(d.root, max(1, space.Total-space.Free+spare)); err == nil {
			return
		}
	}
	d.check(err)
}

// Resize sets the disk's total size, which must hold what is in use.
func (d *Disk) Resize(size int64) {
	d.t.Helper()
	d.check(resize(d.root, size))
}

func (d *Disk) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatalf("small disk: %v", err)
	}
}
