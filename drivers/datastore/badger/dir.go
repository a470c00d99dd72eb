package badger

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// markerName is an empty file that tells a directory of ours from any other,
// without the changes that opening it with Badger would make.
const markerName = "ONEQ"

var (
	errInUse    = errors.New("another process or client has it open, and Badger allows one at a time")
	errReadOnly = errors.New("it is read-only")
	errForeign  = fmt.Errorf("%w: it holds other files; name a new or empty directory", driver.ErrFormat)
	errShared   = fmt.Errorf("%w: it is another program's Badger database; add ?prefix=/oneq to share it", driver.ErrFormat)
)

// prepareDir makes the directory, or checks it. It changes nothing in one
// that it refuses.
func prepareDir(path string, share bool) error {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return fmt.Errorf("%w: it is a file, not a directory", driver.ErrInvalid)
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	unlock, err := lockDir(path)
	if err != nil {
		return err
	}
	defer unlock()

	files, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	// The root of a new volume counts as empty.
	files = slices.DeleteFunc(files, func(f fs.DirEntry) bool { return f.Name() == "lost+found" })
	switch {
	case len(files) == 0 || slices.ContainsFunc(files, func(f fs.DirEntry) bool { return f.Name() == markerName && f.Type().IsRegular() }):
	case !isBadger(path):
		return errForeign
	case !share:
		return errShared
	}
	if !writable(path) {
		return errReadOnly
	}
	if len(files) == 0 {
		return os.WriteFile(filepath.Join(path, markerName), nil, 0o600)
	}
	return removeEmptyLogs(path, files)
}

func isBadger(path string) bool {
	f, err := os.Open(filepath.Join(path, "MANIFEST"))
	if err != nil {
		return false
	}
	defer f.Close()
	var magic [4]byte
	_, err = io.ReadFull(f, magic[:])
	return err == nil && string(magic[:]) == "Bdgr"
}

// removeEmptyLogs clears up after a process that was killed while Badger made
// or deleted a log file. Badger fails to open on one of no length.
func removeEmptyLogs(path string, files []fs.DirEntry) error {
	for _, f := range files {
		if ext := filepath.Ext(f.Name()); ext != ".mem" && ext != ".vlog" {
			continue
		}
		info, err := f.Info()
		if err == nil && info.Size() == 0 {
			err = os.Remove(filepath.Join(path, f.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dirSize adds up the lengths of the files. Those of the open logs are set in
// advance, so it overstates an open store by a constant.
func dirSize(path string) int64 {
	files, _ := os.ReadDir(path) // An estimate will do.
	var size int64
	for _, f := range files {
		if info, err := f.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}
