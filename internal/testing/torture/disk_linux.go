package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/oneq-go/queue/internal/testing/child"
)

const (
	// privateMountsEnv is set in a process whose mounts no other process sees.
	privateMountsEnv = "ONEQ_TORTURE_PRIVATE_MOUNTS"
	diskSize         = "size=1g"
)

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

// mountDisk puts a small filesystem on dir, if this process has private mounts.
func mountDisk(dir string) (mounted bool, err error) {
	if os.Getenv(privateMountsEnv) == "" {
		return false, nil
	}
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, diskSize); err != nil {
		return false, fmt.Errorf("mount a small disk: %w", err)
	}
	return true, nil
}

func unmountDisk(dir string) error { return syscall.Unmount(dir, syscall.MNT_DETACH) }

// shrinkDisk leaves the disk with only spare bytes free.
func shrinkDisk(dir string, spare uint64) (err error) {
	// Retry, because the kernel refuses a size below the space in use, and that keeps changing.
	for range 1000 {
		var fs syscall.Statfs_t
		if err := syscall.Statfs(dir, &fs); err != nil {
			return err
		}
		used := (fs.Blocks - fs.Bfree) * uint64(fs.Bsize)
		if err = resizeDisk(dir, fmt.Sprintf("size=%d", max(1, used+spare))); err == nil {
			break
		}
	}
	return err
}

func restoreDisk(dir string) error { return resizeDisk(dir, diskSize) }

func resizeDisk(dir, size string) error {
	return os.NewSyscallError("remount", syscall.Mount("", dir, "", syscall.MS_REMOUNT, size))
}
