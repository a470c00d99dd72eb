//go:build !unix

package testserver

import "os"

// On these systems no directory is claimed, and so none is found abandoned.

func createLockFile(string) (*os.File, error) { return nil, nil }

func abandoned(string) bool { return false }
