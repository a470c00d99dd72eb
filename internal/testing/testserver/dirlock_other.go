//go:build !unix

package testserver

import "os"

// These systems get no lock file, so no directory is ever considered abandoned.

func createLockFile(string) (*os.File, error) { return nil, nil }

func abandoned(string) bool { return false }
