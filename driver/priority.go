package driver

import (
	"fmt"
	"slices"
	"strings"
)

// Priority is a message's urgency. A greater one is read first.
type Priority int8

// The five priorities.
const (
	Lowest Priority = iota - 2
	Low
	Normal
	High
	Critical
)

var priorityNames = []string{"lowest", "low", "normal", "high", "critical"}

// String returns the priority's name in lower case.
func (p Priority) String() string {
	if p < Lowest || p > Critical {
		return fmt.Sprintf("Priority(%d)", int8(p))
	}
	return priorityNames[p-Lowest]
}

// MarshalText returns the priority's name in lower case.
func (p Priority) MarshalText() ([]byte, error) {
	return []byte(p.String()), nil
}

// UnmarshalText accepts a priority's name in any case.
func (p *Priority) UnmarshalText(text []byte) error {
	i := slices.Index(priorityNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%w: priority %.40q is none of critical, high, normal, low and lowest", ErrInvalid, text)
	}
	*p = Lowest + Priority(i)
	return nil
}
