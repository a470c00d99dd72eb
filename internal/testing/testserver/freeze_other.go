//go:build !unix

package testserver

import "errors"

// Freeze is not possible on this system.
func (*Server) Freeze() error { return errors.ErrUnsupported }

// Thaw is not possible on this system.
func (*Server) Thaw() error { return errors.ErrUnsupported }
