package driver_test

import (
	"context"
	"errors"
	"testing"

	"github.com/oneq-go/queue/driver"
)

func init() {
	driver.Register("Echo", func(_ context.Context, url string) (driver.Driver, error) { return nil, errors.New(url) })
}

func TestAnOpenerGetsItsURLWithTheSchemeInLowerCase(t *testing.T) {
	if _, err := driver.Open(t.Context(), "ECHO:Some/Path?A=b"); err == nil || err.Error() != "echo:Some/Path?A=b" {
		t.Errorf("the opener got %v", err)
	}
}

func TestASchemeCannotBeRegisteredTwice(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("Register did not panic")
		}
	}()
	driver.Register("echo", driver.Open)
}

func TestPrioritiesRoundTripThroughTheirNames(t *testing.T) {
	for name, want := range map[string]driver.Priority{"critical": 2, "high": 1, "normal": 0, "low": -1, "lowest": -2} {
		var got driver.Priority
		if err := got.UnmarshalText([]byte(name)); err != nil || got != want || want.String() != name {
			t.Errorf("%s: got %d, %v and %q", name, got, err, want)
		}
	}
	if err := new(driver.Priority).UnmarshalText([]byte("urgent")); !errors.Is(err, driver.ErrInvalid) {
		t.Errorf("got %v, want ErrInvalid", err)
	}
}
