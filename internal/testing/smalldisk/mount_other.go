//go:build !linux

package smalldisk

import (
	"errors"
	"os/exec"

	"github.com/oneq-go/queue/internal/testing/child"
)

func startWithPrivateMounts(func() *exec.Cmd) (*child.Process, error) {
	return nil, errors.ErrUnsupported
}

func mount(string, int64) error { return errors.ErrUnsupported }

func resize(string, int64) error { return errors.ErrUnsupported }

func unmount(string) error { return errors.ErrUnsupported }
