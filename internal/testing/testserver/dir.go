package testserver

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

const (
	dirPrefix = "oneq-"
	// lockFileName is the file that a Dir's process keeps locked.
	lockFileName = "oneq-claim"
)

// Dir is a temporary directory, which may hold hundreds of megabytes. A process that
// is interrupted, panics or times out cannot remove its directories, so on Unix the
// same user's next [NewDir] removes them.
type Dir struct {
	Path     string
	lockFile *os.File
}

// NewDir makes a directory with the label in its name. The caller closes it.
func NewDir(label string) (*Dir, error) {
	removeAbandoned()
	path, err := os.MkdirTemp("", dirPrefix+label+"-")
	if err != nil {
		return nil, err
	}
	d := &Dir{Path: path}
	if d.lockFile, err = createLockFile(filepath.Join(path, lockFileName)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(path))
	}
	return d, nil
}

// Close removes the directory with all that it holds.
func (d *Dir) Close() error {
	if d.lockFile != nil {
		defer d.lockFile.Close()
	}
	return os.RemoveAll(d.Path)
}

// removeAbandoned removes the directories of processes that have died. It ignores
// errors, since no test should fail over another process's leftover files.
func removeAbandoned() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, e := range entries {
		path := filepath.Join(os.TempDir(), e.Name())
		if e.IsDir() && strings.HasPrefix(e.Name(), dirPrefix) && abandoned(filepath.Join(path, lockFileName)) {
			_ = os.RemoveAll(path)
		}
	}
}
