package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/oneq-go/queue/internal/testing/child"
)

// privateMountsEnv is set in a process whose mounts no other process sees.
const privateMountsEnv = "ONEQ_TORTURE_PRIVATE_MOUNTS"

// rerunWithPrivateMounts runs this program again in a mount namespace of its
// own, so that its small disks vanish with it however it ends. It does nothing
// if that has happened already, or needs a privilege that this process lacks.
func rerunWithPrivateMounts() (code int, ran bool) {
	self, err := os.Executable()
	if err != nil || os.Getenv(privateMountsEnv) != "" || os.Geteuid() != 0 {
		return 0, false
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), privateMountsEnv+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	process, err := child.Start(cmd, syscall.SIGKILL)
	if err != nil {
		return 0, false
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	for {
		select {
		case s := <-signals:
			_ = cmd.Process.Signal(s) // it may have ended
		case <-process.Done():
			if code = cmd.ProcessState.ExitCode(); code < 0 {
				code = 1
			}
			return code, true
		}
	}
}

func whyNoNamespaces() error {
	if os.Getenv(privateMountsEnv) == "" {
		return errors.New("it needs root, with the right to make namespaces")
	}
	return nil
}

// A smallDisk is a tmpfs, which is filled by shrinking it.
type smallDisk struct {
	dir   string
	bytes uint64
}

// newSmallDisk mounts a tmpfs on dir. This process must have private mounts.
func newSmallDisk(dir string, bytes uint64) (disk, error) {
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", bytes)); err != nil {
		return nil, fmt.Errorf("mount a small disk: %w", err)
	}
	return smallDisk{dir, bytes}, nil
}

func (d smallDisk) path() string { return d.dir }

func (d smallDisk) close() error { return syscall.Unmount(d.dir, syscall.MNT_DETACH) }

func (d smallDisk) fill(spare uint64) (err error) {
	// Retry, because the kernel refuses a size below the space in use, and that keeps changing.
	for range 1000 {
		var fs syscall.Statfs_t
		if err := syscall.Statfs(d.dir, &fs); err != nil {
			return err
		}
		used := (fs.Blocks - fs.Bfree) * uint64(fs.Bsize)
		if err = d.resize(max(1, used+spare)); err == nil {
			break
		}
	}
	return err
}

func (d smallDisk) free() error { return d.resize(d.bytes) }

func (d smallDisk) resize(bytes uint64) error {
	return os.NewSyscallError("remount", syscall.Mount("", d.dir, "", syscall.MS_REMOUNT, fmt.Sprint("size=", bytes)))
}
