//go:build !unix

package testserver

import "os/exec"

// There is no root to give up on these systems.

func dropRoot(*exec.Cmd) error { return nil }

func chownToServerUser(string) error { return nil }
