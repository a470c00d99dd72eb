// Package dbdir creates, locks and checks the directory of a Badger database.
package dbdir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/opening"
)

// markerName is an empty file that marks a directory as oneq's. It lets Open recognize the
// directory without starting Badger, which would change the files.
const markerName = "ONEQ"

// The reasons why a directory cannot be used.
var (
	ErrInUse    = errors.New("another process or client has it open, and Badger allows one at a time")
	ErrReadOnly = errors.New("it is read-only")
	errMoved    = errors.New("it was moved, replaced or deleted while it was open; put it back")
	errForeign  = fmt.Errorf("%w: it holds other files; name a new or empty directory", driver.ErrFormat)
	errShared   = fmt.Errorf("%w: it is another program's Badger database; add ?prefix=/oneq to share it", driver.ErrFormat)
)

// Dir is a locked directory that holds a Badger database, or is about to.
type Dir struct {
	// Path is absolute and has no symbolic link. Badger opens files by name for as long as
	// it runs, so a later change of the working directory or of a link would otherwise
	// send new files to another directory.
	Path   string
	info   fs.FileInfo
	Unlock func()
}

// Unusable returns an error that names the directory and wraps cause.
func Unusable(path string, cause error) error {
	return fmt.Errorf("cannot use the directory %q: %w", path, cause)
}

// Open creates the directory if need be, locks it and checks its content. It refuses
// another program's Badger database unless share is set. It changes nothing in a directory
// that it refuses.
func Open(ctx context.Context, name string, share bool) (*Dir, error) {
	path, err := absolute(name)
	if err != nil {
		return nil, Unusable(name, err)
	}
	mayCreate := opening.MayCreate(ctx, fmt.Sprintf("the directory %q", path))
	switch info, err := os.Stat(path); {
	case err == nil && !info.IsDir():
		return nil, Unusable(path, fmt.Errorf("%w: it is a file, not a directory", driver.ErrInvalid))
	case errors.Is(err, fs.ErrNotExist) && mayCreate != nil:
		return nil, mayCreate
	}
	d := &Dir{}
	if err := d.lock(path); err != nil {
		return nil, Unusable(path, err)
	}
	empty, err := d.checkContent(share)
	if err == nil && mayCreate != nil && !isBadger(d.Path) {
		d.Unlock()
		return nil, mayCreate
	}
	if err == nil && empty {
		err = os.WriteFile(filepath.Join(d.Path, markerName), nil, 0o600)
	}
	if err != nil {
		d.Unlock()
		return nil, Unusable(path, err)
	}
	return d, nil
}

// absolute is like [filepath.Abs], but resolves a leading ".." as the operating system
// does. Abs trusts $PWD, which may go through a symbolic link.
func absolute(path string) (string, error) {
	if path = filepath.Clean(path); !strings.HasPrefix(path, "..") {
		return filepath.Abs(path)
	}
	wd, err := os.Getwd()
	if err == nil {
		wd, err = filepath.EvalSymlinks(wd)
	}
	return filepath.Join(wd, path), err
}

func (d *Dir) lock(path string) (err error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	if d.Path, err = filepath.EvalSymlinks(path); err != nil {
		// EvalSymlinks fails on some Windows volumes that are otherwise usable.
		d.Path = path
	}
	if d.info, err = os.Stat(d.Path); err != nil {
		return err
	}
	d.Unlock, err = lockDir(d.Path)
	return err
}

func (d *Dir) checkContent(share bool) (empty bool, err error) {
	files, err := os.ReadDir(d.Path)
	if err != nil {
		return false, err
	}
	// Ignore lost+found, so that the root of a new volume counts as empty.
	files = slices.DeleteFunc(files, func(f fs.DirEntry) bool { return f.Name() == "lost+found" })
	switch {
	case len(files) == 0 || slices.ContainsFunc(files, func(f fs.DirEntry) bool { return f.Name() == markerName && f.Type().IsRegular() }):
	case !isBadger(d.Path):
		return false, errForeign
	case !share:
		return false, errShared
	}
	if !Writable(d.Path) {
		return false, ErrReadOnly
	}
	return len(files) == 0, nil
}

// Check fails if the process is out of file descriptors, or if the directory has been
// moved or replaced, so that Badger's new files would go elsewhere.
func (d *Dir) Check() error {
	info, err := os.Stat(d.Path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(info, d.info) {
		return Unusable(d.Path, errMoved)
	} else if err != nil {
		return err
	}
	return checkDescriptors(d.Path)
}

// Probe creates a file and removes it. That finds problems that Check cannot, such as a
// lack of inodes.
func (d *Dir) Probe() error {
	f, err := os.CreateTemp(d.Path, markerName+"-PROBE-")
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), os.Remove(f.Name()))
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

// RemoveEmptyLogs deletes log files of length zero, because Badger fails to open if there
// is one. Such a file is left by a process that was killed while Badger created or deleted
// a log, and by the adapter, which preallocates the next log.
func RemoveEmptyLogs(path string) error {
	files, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, f := range files {
		if ext := filepath.Ext(f.Name()); ext != ".mem" && ext != ".vlog" {
			continue
		}
		info, err := f.Info()
		if err == nil && info.Mode().IsRegular() && info.Size() == 0 {
			err = os.Remove(filepath.Join(path, f.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Size adds up the lengths of the files in a directory. Badger sets the length of its open
// logs in advance, so the result for an open store is too high by a constant.
func Size(path string) int64 {
	files, _ := os.ReadDir(path) // An estimate will do.
	var size int64
	for _, f := range files {
		if info, err := f.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}
