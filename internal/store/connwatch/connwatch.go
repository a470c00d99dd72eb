// Package connwatch runs the SQL drivers' work on pooled connections, and replaces
// the connections that have gone silent or lead to a demoted primary.
//
// No timeout can tell a dead connection from a slow statement or a wait for a lock.
// So when a call has heard nothing for a while, the Watcher asks the server, on
// another connection, whether that call's session is at work. It ends the call only
// if the session is not, and then ends the session too, which may be holding locks.
package connwatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/urlopt"
	"github.com/oneq-go/queue/internal/throttle"
)

// DefaultTimeout is how long a connection may be silent while its session is idle.
const DefaultTimeout = 10 * time.Second

// ErrSilent is the error of a call whose connection went silent. Its statement may have run.
var ErrSilent = errors.New("the connection to the server went silent")

// TakeTimeout takes the option stall_timeout from a URL. Pass the result to [CheckTimeout].
func TakeTimeout(u *urlopt.URL) time.Duration {
	timeout := DefaultTimeout
	u.Duration("stall_timeout", &timeout)
	return timeout
}

// CheckTimeout refuses a timeout that is too short for the servers' own clocks.
func CheckTimeout(timeout time.Duration) error {
	if timeout < time.Second || timeout > 24*time.Hour {
		return fmt.Errorf("%w: URL option stall_timeout must be from 1s to 24h", driver.ErrInvalid)
	}
	return nil
}

// Row is a row of pgx or of database/sql.
type Row interface {
	Scan(dest ...any) error
}

// Conn is a connection that is out of its pool.
type Conn interface {
	// Key is comparable, and the same each time that the connection is acquired.
	Key() any
	// Query runs a statement that has no parameters, and calls scan for each row.
	Query(ctx context.Context, sql string, scan func(Row) error) error
	// Release gives the connection back to its pool, or closes it if told to or if it
	// is broken. It reports whether the connection is closed, or will be by the pool.
	Release(discard bool) (closed bool)
}

// Pool is a pool of pgx or of database/sql.
type Pool[C Conn] interface {
	// Acquire leaves a connection that it has begun to make to the pool, if its context ends.
	Acquire(context.Context) (C, error)
	// AcquireUrgent is Acquire from a small reserve, for short work that must not
	// wait for a full pool.
	AcquireUrgent(context.Context) (C, error)
	// AcquireProbe is Acquire for the Watcher's own queries, which hold at most two
	// connections. It waits for no other call, urgent or not.
	AcquireProbe(context.Context) (C, error)
	// Full reports whether Acquire would have to wait for a connection to come back.
	Full() bool
	// HasIdle reports whether a call with this context would get an idle connection.
	HasIdle(context.Context) bool
	// HasIdleForProbe is HasIdle for AcquireProbe.
	HasIdleForProbe() bool
	// DiscardIdle closes the connections that nobody is using, unless keep is true of their keys.
	DiscardIdle(keep func(key any) bool)
	// Reset closes the idle connections, and if it can, the others as they come back.
	Reset()
}

// Config describes what a Watcher watches.
type Config struct {
	Server Server
	// Timeout is how long a connection may be silent while its session is idle.
	Timeout time.Duration
	Logger  *slog.Logger
	// Multiplexed says that a pooler may run a connection's transactions in any
	// session. Otherwise the Watcher tests for that before it relies on a session.
	Multiplexed bool
	// Hosts is how many addresses a new connection may have to try in turn.
	Hosts int
}

// Watcher is safe for concurrent use. It has a goroutine only while it has calls to watch.
type Watcher[C Conn] struct {
	Config
	pool Pool[C]

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	// probing has an entry while the Watcher runs a query of its own, and guards the next two.
	probing   chan struct{}
	lastProbe probe
	// queryTook is how long the server took to answer the last such query.
	queryTook time.Duration

	warnings throttle.Log

	mu       sync.Mutex
	watching bool
	calls    map[*Call]struct{}
	// known holds the connections that were identified within the last Timeout or so.
	known map[any]identity
	// orphans are the sessions whose connections were closed in the middle of a call.
	orphans []*orphan
	// usedAt is when a call last left its connection in working order.
	usedAt time.Time
	// replacedAt is when the connections were last replaced for being read-only.
	replacedAt time.Time
	readOnly   bool
	// reserveRefusedAt is when the server last refused a connection beyond the pool's.
	reserveRefusedAt time.Time
	// direct says that a test has shown each connection to have a session of its own.
	direct bool
}

// New returns a Watcher, which the driver closes before it closes the pool.
func New[C Conn](pool Pool[C], config Config) *Watcher[C] {
	w := &Watcher[C]{
		Config: config, pool: pool, probing: make(chan struct{}, 1),
		calls: map[*Call]struct{}{}, known: map[any]identity{},
	}
	w.life, w.end = context.WithCancel(context.Background())
	return w
}

// Close ends the Watcher's goroutines, and the sessions that silent connections have left
// behind. No call may be under way.
func (w *Watcher[C]) Close() {
	w.end()
	w.running.Wait()
	w.endLastOrphans()
}

// warn logs a message, at most once a minute.
func (w *Watcher[C]) warn(message string, args ...any) {
	w.warnings.Warn(w.life, w.Logger, message, args...)
}

// errDemoted says that a connection was given up before any work ran on it.
var errDemoted = errors.New("the server has become read-only")

// Do runs work on a connection. Work must use the context that it is given.
func (w *Watcher[C]) Do(ctx context.Context, work func(context.Context, C, *Call) error) error {
	for try := 1; ; try++ {
		conn, err := w.acquire(ctx)
		if err != nil {
			return err
		}
		// If a connection fails before the work begins, trying another is safe. Three tries
		// get past a dead connection followed by a demoted primary.
		started, err := w.run(ctx, conn, work)
		if started || try == 3 || ctx.Err() != nil {
			return err
		}
	}
}

func (w *Watcher[C]) run(parent context.Context, conn C, work func(context.Context, C, *Call) error) (started bool, err error) {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	call, current := w.begin(parent, conn.Key(), cancel)
	discard := true
	defer func() {
		w.finish(call)
		if silent := errors.Is(context.Cause(ctx), ErrSilent); conn.Release(discard || silent) {
			w.noteClosed(call, silent)
		} else {
			w.noteUsed(call)
		}
	}()
	if !current {
		err = w.identify(ctx, conn, call)
	}
	if started = err == nil; started {
		err = work(ctx, conn, call)
	}
	readOnly := err != nil && w.Server.IsReadOnly(err)
	if readOnly {
		w.noteReadOnly()
	}
	if readOnly || errors.Is(err, errDemoted) {
		// A new connection may find the new primary.
		w.pool.Reset()
	}
	discard = readOnly || !started
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, ErrSilent) && parent.Err() == nil {
		// The work's own error says only that it was cancelled.
		return started, cause
	}
	return started, err
}
