// Package wait sleeps within a context.
package wait

import (
	"context"
	"time"
)

// For returns once d has passed, or with the context's error once that has ended.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
