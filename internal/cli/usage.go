package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// usageError is a mistake on the command line that cobra cannot see.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error {
	return usageError(fmt.Sprintf(format, args...))
}

// anyNumber is the upper bound of a command that takes a list.
const anyNumber = -1

// argCount checks the number of arguments. Unlike cobra's checks it shows which
// are wanted, and repeats none that were given.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usagef("too few arguments: oneq %s", cmd.Use)
		case most != anyNumber && len(args) > most:
			return usagef("too many arguments: oneq %s", cmd.Use)
		}
		return nil
	}
}

// positive refuses a zero, for which the library would put its own default, and
// anything below.
func positive[T int | time.Duration](flag string, value T) error {
	if value <= 0 {
		return usagef("--%s must be more than zero, not %v", flag, value)
	}
	return nil
}
