//go:build !unix

package contender

import "io/fs"

func allocated(info fs.FileInfo) int64 { return info.Size() }
