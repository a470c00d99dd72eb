//go:build !unix

package testserver

import "os/exec"

// These systems have no root user, so there are no privileges to drop.

func dropRoot(*exec.Cmd) error { return nil }

func chownToServerUser(string) error { return nil }
