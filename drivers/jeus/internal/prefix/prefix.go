// Package prefix validates the prefix of a JEUS store's table names.
package prefix

import (
	"fmt"
	"regexp"

	"github.com/oneq-go/queue/driver"
)

// Default is the prefix to use if none is given.
const Default = "oneq"

var pattern = regexp.MustCompile(`^([a-z][a-z0-9_]{0,39})?$`)

// Check returns an ErrInvalid unless the prefix is empty or safe to write into SQL.
func Check(prefix string) error {
	if !pattern.MatchString(prefix) {
		return fmt.Errorf("%w: the table prefix must be 1 to 40 of a-z, 0-9 and _, and start with a letter", driver.ErrInvalid)
	}
	return nil
}
