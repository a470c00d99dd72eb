//go:build !unix

package fileperm

import "io/fs"

// On Windows a file's mode shows only its read-only attribute, which means
// nothing for a directory.

func writable(_ string, info fs.FileInfo) bool { return info.IsDir() || info.Mode()&0o222 != 0 }

func writableByAll(fs.FileInfo) bool { return false }
