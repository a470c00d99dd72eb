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

// anyNumber means no limit on a command's number of arguments, or any position among them.
const anyNumber = -1

// argCount checks the number of arguments. Unlike cobra's checks, its error shows the
// expected arguments and does not quote the given ones.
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

// positive returns a usage error unless value is above zero. The library would
// silently replace a zero with its default.
func positive[T int | time.Duration](flag string, value T) error {
	if value <= 0 {
		return usagef("--%s must be more than zero, not %v", flag, value)
	}
	return nil
}

// notEmpty refuses flags that were given an empty value, as from a variable that is not set.
// The library would take that to mean no key, say.
func notEmpty(cmd *cobra.Command, flags ...string) error {
	for _, name := range flags {
		if f := cmd.Flag(name); f.Changed && f.Value.String() == "" {
			return usagef("--%s is empty", name)
		}
	}
	return nil
}
