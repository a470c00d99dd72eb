//go:build unix

package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"sync"
	"syscall"
)

var nobody = sync.OnceValues(func() (*syscall.Credential, error) {
	u, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("testserver: servers refuse to run as root, and there is no other user to run them as: %w", err)
	}
	// Some systems spell these ids as negative numbers.
	uid, err := strconv.ParseInt(u.Uid, 10, 64)
	if err != nil {
		return nil, err
	}
	gid, err := strconv.ParseInt(u.Gid, 10, 64)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, err
})

// dropRoot makes cmd run as an unprivileged user.
func dropRoot(cmd *exec.Cmd) error {
	if !isRoot() {
		return nil
	}
	credential, err := nobody()
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: credential}
	return err
}

// chownToServerUser gives a file to the user whom dropRoot chooses.
func chownToServerUser(path string) error {
	if !isRoot() {
		return nil
	}
	credential, err := nobody()
	if err != nil {
		return err
	}
	return os.Chown(path, int(credential.Uid), int(credential.Gid))
}
