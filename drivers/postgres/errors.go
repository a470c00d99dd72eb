package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// explain adds the cause to err. If the context has ended, the cause is the context's
// error, even if the server reported the cancellation first.
func explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return pgdb.Explain(err)
}

// unsentError wraps a failure that happened before the statement was sent to the server.
type unsentError struct{ error }

func (u unsentError) Unwrap() error { return u.error }

// storeError wraps the error of a Send or Publish in the driver error that tells the core
// whether the messages may have been stored.
func storeError(err error) error {
	_, neverLeft := errors.AsType[unsentError](err)
	_, locked := errors.AsType[*driver.LockedError](err)
	switch {
	case locked, errors.Is(err, driver.ErrNoQueue), errors.Is(err, driver.ErrInvalid), errors.Is(err, driver.ErrNeedsMigration):
		return err
	case pgcheck.Code(err) == pgcheck.ProgramLimitExceeded:
		return fmt.Errorf("%w: %w", driver.ErrTooLarge, err)
	case pgdb.RefusedData(err):
		// A user's constraint or trigger may reject just one message. ErrInvalid makes the
		// core split the batch.
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	case neverLeft, pgdb.NothingStored(err):
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	return err
}

// settleError reports a rejection by a constraint or trigger as ErrInvalid. The core then
// splits the batch, because only one message may be at fault.
func settleError(err error) error {
	if pgdb.RefusedData(err) {
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return err
}
