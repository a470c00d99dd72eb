//go:build !linux || !amd64

package wrongclock

import (
	"errors"
	"time"
)

// Supported says whether Set works on this system.
const Supported = false

// Set is not possible on this system.
func Set(time.Duration) error { return errors.ErrUnsupported }

// True returns the true time.
func True() time.Time { return time.Now() }
