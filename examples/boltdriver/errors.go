package boltdriver

import (
	"errors"
)

var errDamaged = errors.New("the file is damaged")

// errUnchanged makes update roll back and return nil. bbolt syncs the disk even for an
// empty commit, which would make every poll of an idle reader slow.
var errUnchanged = errors.New("unchanged")
