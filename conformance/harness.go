package conformance

import (
	"context"
	"testing"

	"github.com/oneq-go/queue/driver"
)

// Harness tells the suite how to reach the driver under test.
type Harness struct {
	// NewStore returns a new store that no driver has opened, and removes it in
	// tb.Cleanup. It is called concurrently. If the store is Shared and not
	// SingleWriter, most rules run in parallel on one store. Otherwise each rule gets
	// its own store.
	NewStore func(tb testing.TB) Store
	// Stretch multiplies every delay and deadline, for a slow store. Zero means 1.
	Stretch float64
	// NewerStore returns a store whose format version belongs to a later release, which
	// the driver must refuse. Only one rule uses that store, so its tb.Cleanup can check
	// that the driver left it unchanged. Leave NewerStore nil if the driver stores no
	// format version.
	NewerStore func(tb testing.TB) Store
}

// Store is one place that holds queues.
type Store struct {
	// Open returns a driver on the store. The suite closes it.
	Open func(ctx context.Context) (driver.Driver, error)
	// Reopens says that Open may be called again after Close, and then finds
	// what was stored.
	Reopens bool
	// Shared says that several drivers may be open at once, as they would be in
	// several processes.
	Shared bool
	// Begin starts a transaction of the kind that the driver takes. It is
	// required if the driver declares Features.Tx.
	Begin func(ctx context.Context) (Tx, error)
	// SingleWriter says that an open transaction keeps every other writer
	// waiting, as on SQLite.
	SingleWriter bool
	// NormalizesJSON says that the user chose to let the store reformat JSON bodies,
	// keeping their value. Other bodies must still come back byte for byte.
	NormalizesJSON bool
}

// Tx is an open transaction on a [Store].
type Tx struct {
	// Tx is what the suite passes to With.
	Tx       driver.Tx
	Commit   func(ctx context.Context) error
	Rollback func(ctx context.Context) error
}
