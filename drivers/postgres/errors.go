package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// explain names the cause of err. That is the context if it has ended, though
// the server may have been quicker to report the cancellation.
func explain(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return pgdb.Explain(err)
}

// unsent marks a failure that came before the statement went to the server.
type unsentError struct{ error }

func (u unsentError) Unwrap() error { return u.error }

// storeError tells the core what became of a failed Send or Publish.
func storeError(err error) error {
	_, neverLeft := errors.AsType[unsentError](err)
	switch {
	case errors.Is(err, driver.ErrNoQueue), errors.Is(err, driver.ErrInvalid):
		return err
	case pgcheck.Code(err) == pgcheck.ProgramLimitExceeded:
		return fmt.Errorf("%w: %w", driver.ErrTooLarge, err)
	case pgdb.RefusedData(err):
		// A constraint or trigger that someone added may object to one message only.
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	case neverLeft, pgdb.NothingStored(err):
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	return err
}

// settleError has the core split a batch in which a constraint or trigger may
// object to one message only.
func settleError(err error) error {
	if pgdb.RefusedData(err) {
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return err
}
