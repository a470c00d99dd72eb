package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/batch"
)

// engine is what every handle from one client shares.
type engine struct {
	driver   driver.Driver
	features driver.Features
	// abort cancels the driver's calls, those under way and all later ones.
	abort context.CancelFunc

	crew      batch.Crew
	sends     batch.Group[target, []driver.Outgoing, []int64]
	reads     batch.Group[readKey, int, driver.ReadResult]
	settles   batch.Group[settleKey, []driver.Lease, []bool]
	rooms     rooms
	selectors selectorCache

	// calls counts the calls under way, plus closingBit once Close has begun.
	calls   atomic.Int64
	closing chan struct{}
	drained chan struct{}
	closed  chan struct{}
	close   func() error
}

const closingBit = 1 << 62

func newEngine(d driver.Driver) *engine {
	e := &engine{
		driver: d, features: d.Features(),
		closing: make(chan struct{}), drained: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	var aborted context.Context
	if aborted, e.abort = context.WithCancel(context.Background()); !e.features.Ungrouped {
		e.driver = abortable{d, aborted}
	}
	e.sends.Crew, e.sends.Run, e.sends.Clone = &e.crew, e.runSends, cloneOutgoing
	e.reads.Crew, e.reads.Run, e.reads.Undo = &e.crew, e.runReads, e.undoReads
	e.settles.Crew, e.settles.Run = &e.crew, e.runSettles
	e.close = sync.OnceValue(e.shutDown)
	return e
}

func (e *engine) shutDown() error {
	defer close(e.closed)
	e.calls.Add(closingBit)
	close(e.closing)
	for e.calls.Load() != closingBit {
		<-e.drained
	}
	e.crew.Wait()
	e.rooms.close()
	if err := e.driver.Close(); err != nil {
		return fmt.Errorf("close: %w", err)
	}
	return nil
}

// logger gets the failures of background work.
func (e *engine) logger() *slog.Logger { return cmp.Or(e.features.Logger, slog.Default()) }

func (e *engine) exit() {
	if e.calls.Add(-1) == closingBit {
		signal(e.drained)
	}
}

// admit runs fn as a call that Close waits for.
func admit[T any](ctx context.Context, s session, fn func() (T, error)) (T, error) {
	var none T
	defer s.exit()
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
		return none, withContextError(ctx, err)
	}
	return res, nil
}

// withContextError makes an ended context visible to errors.Is, whatever the
// store's client turned it into.
func withContextError(ctx context.Context, err error) error {
	if ended := ctx.Err(); ended != nil && !errors.Is(err, ended) && !lasting(err) {
		return fmt.Errorf("%w: %w", ended, err)
	}
	return err
}

// call runs fn as the operation op on a queue.
func call[T any](ctx context.Context, q *Queue, op string, fn func() (T, error)) (res T, err error) {
	if err = q.nameErr; err == nil {
		res, err = admit(ctx, q.session, fn)
	}
	if err == nil {
		return res, nil
	}
	if errors.Is(err, ErrNoQueue) && !errors.Is(err, ErrInvalid) {
		if bad := checkPortable("queue", q.name); bad != nil {
			err = fmt.Errorf("%w: %w", err, bad)
		}
	}
	return res, fmt.Errorf("queue %.64q: %s: %w", q.name, op, err)
}

// callOutsideTx is call for an operation that no transaction can hold.
func callOutsideTx[T any](ctx context.Context, q *Queue, op string, fn func() (T, error)) (T, error) {
	return call(ctx, q, op, onlyOutsideTx(q.session, fn))
}

// callClient runs fn as the operation op on the store, which no transaction can hold.
func callClient[T any](ctx context.Context, s session, op string, fn func() (T, error)) (T, error) {
	res, err := admit(ctx, s, onlyOutsideTx(s, fn))
	if err != nil {
		err = fmt.Errorf("%s: %w", op, err)
	}
	return res, err
}

func onlyOutsideTx[T any](s session, fn func() (T, error)) func() (T, error) {
	return func() (none T, _ error) {
		if err := s.outsideTx(); err != nil {
			return none, err
		}
		return fn()
	}
}
