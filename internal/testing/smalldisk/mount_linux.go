package smalldisk

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/oneq-go/queue/internal/testing/child"
)

// startWithPrivateMounts starts a command in a new mount namespace. If the user lacks
// the privilege for that, it runs the command as root of a new user namespace.
func startWithPrivateMounts(command func() *exec.Cmd) (*child.Process, error) {
	cmd := command()
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if process, err := child.Start(cmd, syscall.SIGKILL); err == nil {
		return process, nil
	}
	cmd = command()
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	return child.Start(cmd, syscall.SIGKILL)
}

func mount(dir string, size int64) error {
	return os.NewSyscallError("mount", syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d", size)))
}

func resize(dir string, size int64) error {
	return os.NewSyscallError("remount", syscall.Mount("", dir, "", syscall.MS_REMOUNT, fmt.Sprintf("size=%d", size)))
}

func unmount(dir string) error {
	return os.NewSyscallError("unmount", syscall.Unmount(dir, syscall.MNT_DETACH))
}
