package testserver

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAbandonedDirsAreRemoved(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	newDir := func() *Dir {
		d, err := NewDir("test")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = d.Close() })
		return d
	}
	live, dead, namesake := newDir(), newDir(), filepath.Join(os.TempDir(), dirPrefix+"notes")
	if err := os.Mkdir(namesake, 0o700); err != nil {
		t.Fatal(err)
	}
	// The end of a process does the same.
	if err := dead.lockFile.Close(); err != nil {
		t.Fatal(err)
	}
	newDir()
	for path, want := range map[string]bool{live.Path: true, namesake: true, dead.Path: false} {
		if exists(path) != want {
			t.Errorf("%s exists: %v, want %v", path, !want, want)
		}
	}
}

func TestKilledPostgresLeavesNoSharedMemory(t *testing.T) {
	t.Parallel()
	s := New(t, Postgres, Config{})
	lines := func(path string) []string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Split(string(text), "\n")
	}
	// The seventh line has the segment's key and ID, as the kernel's list does.
	id := strings.Fields(lines(s.file("data/postmaster.pid"))[6])[1]
	allocated := func() bool {
		for _, line := range lines("/proc/sysvipc/shm") {
			if fields := strings.Fields(line); len(fields) > 1 && fields[1] == id {
				return true
			}
		}
		return false
	}
	if err := s.Kill(); err != nil || !allocated() {
		t.Fatalf("Kill gave the error %v; the segment outlasted it: %v", err, allocated())
	}
	if err := s.Close(); err != nil || allocated() {
		t.Errorf("Close gave the error %v; the segment outlasted it: %v", err, allocated())
	}
}
