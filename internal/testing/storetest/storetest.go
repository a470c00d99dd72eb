// Package storetest holds the checks that the tests of several drivers share.
package storetest

import (
	"testing"
	"time"

	"github.com/oneq-go/queue"
)

// Patience bounds what must happen in the end. It is sized for an overloaded machine.
const Patience = 2 * time.Minute

// Must returns value, and ends the test if err is not nil:
//
//	q := storetest.Must(c.Create(ctx, "jobs"))(t)
func Must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		OK(tb, err)
		return value
	}
}

// OK ends the test if err is not nil.
func OK(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Open returns a client that is closed when the test ends.
func Open(tb testing.TB, url string) *queue.Client {
	tb.Helper()
	c := Must(queue.Open(tb.Context(), url))(tb)
	tb.Cleanup(func() { OK(tb, c.Close()) })
	return c
}

// Eventually ends the test unless holds becomes true within [Patience].
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}
