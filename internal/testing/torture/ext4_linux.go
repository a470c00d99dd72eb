package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	loopControl = "/dev/loop-control"
	// These are EXT4_IOC_SHUTDOWN and EXT4_GOING_FLAGS_NOLOGFLUSH.
	ext4Shutdown, noLogFlush = 0x8004587d, 2
)

// An ext4Disk is a real filesystem on a loop device, whose power can be cut.
type ext4Disk struct {
	// backing holds the image in memory, so that a sync costs little.
	backing    disk
	image, dir string
}

func whyNoPowerCut() error {
	if err := errors.Join(whyNoNamespaces(), whyMissing("mkfs.ext4")); err != nil {
		return err
	}
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("it needs loop devices: %w", err)
	}
	return control.Close()
}

// newExt4Disk makes a filesystem, and mounts it on a new directory in parent.
func newExt4Disk(parent string) (_ *ext4Disk, err error) {
	d := &ext4Disk{image: filepath.Join(parent, "image"), dir: filepath.Join(parent, "disk")}
	if d.backing, err = newSmallDisk(parent, 2*diskBytes); err != nil {
		return nil, err
	}
	out, err := exec.Command("mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-N", "4096", "-E", "lazy_itable_init=0", d.image, fmt.Sprint(diskBytes>>10, "k")).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("mkfs.ext4: %w: %s", err, out)
	} else if err = os.Mkdir(d.dir, 0o700); err == nil {
		err = d.mount()
	}
	if err != nil {
		return nil, errors.Join(err, d.backing.close())
	}
	return d, nil
}

func (d *ext4Disk) path() string { return d.dir }

func (d *ext4Disk) mount() error {
	device, err := attachLoop(d.image)
	if err != nil {
		return fmt.Errorf("attach a loop device: %w", err)
	}
	defer device.Close()
	// Without noauto_da_alloc, ext4 syncs a file that is renamed or truncated by a program that forgot to.
	return os.NewSyscallError("mount", unix.Mount(device.Name(), d.dir, "ext4", 0, "noauto_da_alloc"))
}

// attachLoop returns a free loop device with the image on it. The kernel detaches the image once
// the device is neither open nor mounted.
func attachLoop(image string) (*os.File, error) {
	file, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	var device *os.File
	// Another process may take the free device first.
	err = whileBusy(func() error {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return err
		}
		if device, err = os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0); err != nil {
			return err
		}
		config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
		if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
			return errors.Join(err, device.Close())
		}
		return nil
	})
	return device, err
}

// whileBusy repeats try while a device or a mount is in use, or is being detached.
func whileBusy(try func() error) error {
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if err := try(); !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) || time.Since(began) > progressTimeout {
			return err
		}
	}
}

// cutPower stops all writing to the device, and flushes neither data nor the journal.
func (d *ext4Disk) cutPower() error {
	root, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return os.NewSyscallError("shut down ext4", unix.IoctlSetPointerInt(int(root.Fd()), ext4Shutdown, noLogFlush))
}

// restorePower drops the kernel's cache of the filesystem, and mounts what reached the device.
func (d *ext4Disk) restorePower() error {
	if err := whileBusy(func() error { return unix.Unmount(d.dir, 0) }); err != nil {
		return os.NewSyscallError("unmount", err)
	}
	return d.mount()
}

func (d *ext4Disk) filler() string { return filepath.Join(d.dir, "filler") }

func (d *ext4Disk) fill(spare uint64) error {
	filler, err := os.Create(d.filler())
	if err != nil {
		return err
	}
	defer filler.Close()
	// Repeat, because the workers take and free space meanwhile.
	var size int64
	for range 100 {
		var fs unix.Statfs_t
		if err := unix.Statfs(d.dir, &fs); err != nil {
			return err
		}
		more := (int64(fs.Bavail) - int64(spare)/int64(fs.Bsize)) * int64(fs.Bsize) //nolint:unconvert // the types differ between architectures
		if more <= 0 {
			break
		}
		if err := unix.Fallocate(int(filler.Fd()), 0, size, more); err != nil && !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("fallocate", err)
		}
		if size, err = filler.Seek(0, io.SeekEnd); err != nil {
			return err
		}
	}
	// Keep the disk full across a power cut.
	return filler.Sync()
}

func (d *ext4Disk) free() error {
	// Truncate and sync, since ext4 reuses the blocks only after its journal's next commit.
	filler, err := os.Create(d.filler())
	if err != nil {
		return err
	}
	return errors.Join(filler.Sync(), filler.Close())
}

func (d *ext4Disk) close() error {
	return errors.Join(unix.Unmount(d.dir, unix.MNT_DETACH), d.backing.close())
}
