//go:build !unix

package child

import "errors"

// CanFreeze says whether Freeze works on this system.
const CanFreeze = false

// Freeze is not possible on this system.
func (*Process) Freeze() error { return errors.ErrUnsupported }

// Thaw is not possible on this system.
func (*Process) Thaw() error { return errors.ErrUnsupported }
