// Package opening lets the command open a store without creating it. The mode
// travels in the context, so that it is no part of the public API and drivers
// that do not know it are unaffected.
package opening

import (
	"context"
	"errors"
	"fmt"
)

// ErrNoStore says that [ExistingOnly] kept a driver from creating its store.
var ErrNoStore = errors.New("no store")

type existingOnly struct{}

// ExistingOnly returns a context with which a driver's Open creates no file,
// directory or table, and fails with [ErrNoStore] if it would have to.
func ExistingOnly(ctx context.Context) context.Context {
	return context.WithValue(ctx, existingOnly{}, true)
}

// Found returns a context for a driver that has found a part of its store, and may
// therefore create the rest.
func Found(ctx context.Context) context.Context { return context.WithValue(ctx, existingOnly{}, nil) }

// MayCreate is what a driver calls before it creates its store. It returns nil, or
// an [ErrNoStore] that names the place, such as `the file "/srv/oneq.db"`.
func MayCreate(ctx context.Context, place string) error {
	if ctx.Value(existingOnly{}) != nil {
		return fmt.Errorf("%w in %s", ErrNoStore, place)
	}
	return nil
}
