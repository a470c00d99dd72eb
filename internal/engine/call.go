package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
)

// Every operation goes through one of the functions here. They refuse it if the client
// is closed, make Close wait for it, and put the operation's name in its error.

func admit[T any](ctx context.Context, s Session, fn func() (T, error)) (T, error) {
	var none T
	defer s.endCall()
	if s.calls.Add(1) >= closingBit {
		return none, ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	if err := s.checkTx(); err != nil {
		return none, err
	}
	res, err := fn()
	if err != nil {
		return none, WithContextError(ctx, err)
	}
	return res, nil
}

// Call runs fn as the operation op on a queue.
func Call[T any](ctx context.Context, q *Queue, op string, fn func() (T, error)) (res T, err error) {
	if err = q.nameErr; err == nil {
		res, err = admit(ctx, q.Session, fn)
	}
	if err == nil {
		return res, nil
	}
	if errors.Is(err, driver.ErrNoQueue) && !errors.Is(err, driver.ErrInvalid) {
		if bad := CheckPortable("queue", q.Name); bad != nil {
			err = fmt.Errorf("%w: %w", err, bad)
		}
	}
	return res, q.WrapError(op, err)
}

// WrapError puts the names of the queue and the operation before an error.
func (q *Queue) WrapError(op string, err error) error {
	return fmt.Errorf("queue %.64q: %s: %w", q.Name, op, err)
}

// CallOutsideTx is Call for an operation that cannot run in a caller's transaction.
func CallOutsideTx[T any](ctx context.Context, q *Queue, op string, fn func() (T, error)) (T, error) {
	return Call(ctx, q, op, onlyOutsideTx(q.Session, fn))
}

// callStore is CallOutsideTx for an operation on the whole store.
func callStore[T any](ctx context.Context, s Session, op string, fn func() (T, error)) (T, error) {
	res, err := admit(ctx, s, onlyOutsideTx(s, fn))
	if err != nil {
		err = fmt.Errorf("%s: %w", op, err)
	}
	return res, err
}

func onlyOutsideTx[T any](s Session, fn func() (T, error)) func() (T, error) {
	return func() (none T, _ error) {
		if err := s.requireNoTx(); err != nil {
			return none, err
		}
		return fn()
	}
}
