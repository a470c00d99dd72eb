//go:build unix && !linux

package cli

import "syscall"

// killWithParent does nothing, since most of these systems have no such setting.
func killWithParent(*syscall.SysProcAttr) {}
