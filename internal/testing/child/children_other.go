//go:build !unix

package child

import "os"

// On these systems only the process itself is killed.
func killChildren(*os.Process) error { return nil }
