package boltdriver

import (
	"errors"
)

var errDamaged = errors.New("the file is damaged")

// errUnchanged ends an update successfully with no commit. bbolt syncs even an
// empty one, which an idle reader would pay for at every poll.
var errUnchanged = errors.New("unchanged")
