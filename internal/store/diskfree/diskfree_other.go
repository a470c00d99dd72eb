//go:build !linux && !darwin && !windows

package diskfree

import "errors"

func measure(string) (Space, error) { return Space{}, errors.ErrUnsupported }
