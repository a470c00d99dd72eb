package mysqlerr

import (
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestOnlyTheServersOwnNumberMatches(t *testing.T) {
	deadlock := errors.New("Error 1213 (40001): Deadlock found")
	for _, c := range []struct {
		err  error
		want bool
	}{
		{deadlock, true},
		{errors.New("Error 1213: Deadlock found"), true},
		{fmt.Errorf("send: %w", errors.Join(io.EOF, deadlock)), true},
		{errors.New("exec: " + deadlock.Error()), true},
		{errors.New("exec: Error 1062 (23000): Duplicate entry 'x: Error 1213'"), false},
		{nil, false},
		{errors.New("Error 12130: another number"), false},
		{errors.New("Error 1062 (23000): Duplicate entry 'Error 1213'"), false},
		{fmt.Errorf("Error 1213: %w", io.EOF), false},
	} {
		if got := Is(c.err, Deadlock); got != c.want {
			t.Errorf("Is(%v, Deadlock) is %v", c.err, got)
		}
	}
}
