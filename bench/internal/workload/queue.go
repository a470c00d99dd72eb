// Package workload drives any queue in the same way, times it, and checks that
// every message arrived.
package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Queue is a contender's scratch queue. The interfaces below it are the further
// abilities that some workloads need. All are safe for concurrent use.
type Queue interface {
	// Send stores the bodies in one call. It may keep them, but not the outer slice.
	Send(ctx context.Context, bodies [][]byte) error
}

// Taker reads and deletes.
type Taker interface {
	// Take removes up to limit messages, calls got for each, and returns their number.
	Take(ctx context.Context, limit int, got func(body []byte)) (int, error)
}

// Consumer runs handlers.
type Consumer interface {
	// Consume calls got for each message until ctx ends. It returns nil once every
	// message passed to got is acknowledged.
	Consume(ctx context.Context, workers int, got func(body []byte)) error
}

// Lister shows what is stored, faster than taking it would.
type Lister interface {
	List(ctx context.Context, got func(body []byte)) error
}

// Delayer stores messages that stay hidden for the rest of the run.
type Delayer interface {
	SendDelayed(ctx context.Context, bodies [][]byte) error
}

// Grouper sends to ordered groups.
type Grouper interface {
	// SendToGroup stores a message in the group with that number.
	SendToGroup(ctx context.Context, group uint64, body []byte) error
}

// Leaser reads messages, and leaves them in flight for the rest of the run.
type Leaser interface {
	// Lease is like [Taker.Take], without the delete.
	Lease(ctx context.Context, limit int, got func(body []byte)) (int, error)
}

// Blocker has one group whose messages stay blocked for the rest of the run.
type Blocker interface {
	// SendToBlock stores messages in that group.
	SendToBlock(ctx context.Context, bodies [][]byte) error
	// Block leases the group's first message. The queue must hold no other group yet.
	Block(ctx context.Context) error
}

// Idler has consumers on other queues, which stay empty.
type Idler interface {
	// BesideIdle starts the consumers, calls work once they all wait, and stops them.
	BesideIdle(ctx context.Context, work func() error) error
}

// CPU is processor time in seconds, of user and system together.
type CPU struct{ Server, Client float64 }

// CPUMeter tells how much CPU time its server and this process have used so far.
type CPUMeter interface {
	CPU() (CPU, error)
}

// Analyzer updates the query planner's statistics, as the server would do by itself
// within about a minute.
type Analyzer interface {
	Analyze(ctx context.Context) error
}

// Pinner holds a snapshot open until the cleanup, so that vacuum cannot remove dead rows.
type Pinner interface {
	Pin(ctx context.Context, cleanup *Cleanup) error
}

// Reopener closes an embedded store and opens it again.
type Reopener interface {
	Shut() error
	Reopen(ctx context.Context) error
}

// Sharer is a queue that another process can open and consume.
type Sharer interface {
	// Address is what that process needs to find the queue.
	Address() string
}

// As returns one of a queue's abilities.
func As[T any](q Queue) (T, error) {
	ability, ok := q.(T)
	if !ok {
		return ability, fmt.Errorf("%T is no %T: %w", q, &ability, errors.ErrUnsupported)
	}
	return ability, nil
}

// Opener makes an empty queue, and adds to cleanup whatever removes it.
type Opener func(ctx context.Context, cleanup *Cleanup) (Queue, error)

// Cleanup is a stack of things to undo.
type Cleanup []func() error

// Add pushes undo.
func (c *Cleanup) Add(undo func() error) { *c = append(*c, undo) }

// Close undoes everything, the latest first.
func (c *Cleanup) Close() error {
	var errs []error
	for _, undo := range slices.Backward(*c) {
		errs = append(errs, undo())
	}
	*c = nil
	return errors.Join(errs...)
}
