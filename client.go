package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
)

// Client is a connection to one store of queues. It is safe for concurrent use:
// open one and share it.
type Client struct {
	engine engine.Session
}

// Open opens the store that a URL names, such as memory:, sqlite:PATH,
// badger:PATH, postgres://HOST/DB or mysql://HOST/DB. The program must import
// that driver's package, or drivers/all. The context covers the opening only.
func Open(ctx context.Context, url string) (*Client, error) {
	d, err := driver.Open(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("open: %w", engine.WithContextError(ctx, err))
	}
	return New(d), nil
}

// New returns a client on a driver, such as one built around your own
// connection pool. The client owns the driver, and Close closes it.
func New(d driver.Driver) *Client { return &Client{engine.New(d)} }

// Close ends waiting Reads with [ErrClosed], lets the other calls under way
// finish, and closes what the driver opened. Calling it again returns the same result.
//
// Let [Queue.Consume] return first. Close cancels its handlers, and their
// messages then come again. [Client.Shutdown] is Close with a time limit.
func (c *Client) Close() error { return c.engine.Close() }

// Shutdown is [Client.Close] with a limit. If the context ends first, it cancels
// the calls under way and returns the context's error at once. A Send that it
// cancels fails, and may have been stored. The closing then goes on in the
// background, and a later Close waits for it.
func (c *Client) Shutdown(ctx context.Context) error { return c.engine.Shutdown(ctx) }

// Ping returns nil if the store answers and accepts writes. It changes nothing,
// and is cheap enough for a health check.
func (c *Client) Ping(ctx context.Context) error { return c.engine.Ping(ctx) }

// Queue returns a handle on a queue, with no I/O. If the queue does not exist,
// calls on the handle give [ErrNoQueue]. A queue that another program made,
// such as pgmq's "My-Queue", opens under its own name.
func (c *Client) Queue(name string) *Queue {
	return &Queue{engine: c.engine.Queue(name), salt: saltOf(name)}
}

// CreateOption is a hint about how to store a queue. Each is followed by one store and
// ignored by the others, and none changes a queue that exists.
type CreateOption func(*createOptions)

type createOptions struct {
	unlogged, partitioned bool
	shards                int
}

// Unlogged trades durability for speed on PostgreSQL: a crash of the server empties the queue.
func Unlogged() CreateOption { return func(o *createOptions) { o.unlogged = true } }

// Partitioned splits the queue's table on PostgreSQL, so that a large backlog leaves no bloat.
func Partitioned() CreateOption { return func(o *createOptions) { o.partitioned = true } }

// Shards spreads a busy queue over n parts on MongoDB, so that many processes can read it
// at once and each part may be on another shard. n is from 1 to 64, and zero means 1. Order
// and priority then hold within a part and within a group, but not between parts.
func Shards(n int) CreateOption { return func(o *createOptions) { o.shards = n } }

// Create makes a queue unless it exists, and returns a handle on it. The name is
// 1 to 47 of a-z, 0-9 and _.
func (c *Client) Create(ctx context.Context, name string, opts ...CreateOption) (*Queue, error) {
	o := applied(opts)
	if err := c.engine.Create(ctx, driver.CreateRequest{Queue: name, Unlogged: o.unlogged, Partitioned: o.partitioned, Shards: o.shards}); err != nil {
		return nil, err
	}
	return c.Queue(name), nil
}

func applied[T any, Option ~func(*T)](opts []Option) T {
	var o T
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	return o
}

// Info describes a queue.
type Info struct {
	Name      string
	CreatedAt time.Time
	// Unlogged and Partitioned say whether the store followed those hints.
	Unlogged    bool
	Partitioned bool
	// Shards is the number of parts that the store spread the queue over, or zero if it has only one.
	Shards int
}

// List returns every queue, by name.
func (c *Client) List(ctx context.Context) ([]Info, error) {
	queues, err := c.engine.List(ctx)
	if err != nil {
		return nil, err
	}
	infos := make([]Info, len(queues))
	for i, q := range queues {
		infos[i] = Info{Name: q.Name, CreatedAt: q.CreatedAt.UTC(), Unlogged: q.Unlogged, Partitioned: q.Partitioned, Shards: q.Shards}
	}
	return infos, nil
}

// Drop removes a queue with its messages, archive, subscription, settings and schedules.
func (c *Client) Drop(ctx context.Context, name string) error { return c.engine.Drop(ctx, name) }

// Flush returns once all that a buffered store has accepted is durable. On other
// stores it has nothing to do.
func (c *Client) Flush(ctx context.Context) error { return c.engine.Flush(ctx) }

// MigrateOptions shape [Client.Migrate].
type MigrateOptions struct {
	// Grant, unless it is empty, names a database role that is to use every feature on every
	// queue, with no right to change the schema.
	Grant string
}

// Migrate adds the tables that settings, schedules, keys and groups need, and returns the names
// of the steps that it applied. Each feature otherwise adds its own on first use, so Migrate is
// for a store whose programs run under a role that may not. It is safe to repeat, and older
// releases go on working beside it.
func (c *Client) Migrate(ctx context.Context, opts MigrateOptions) ([]string, error) {
	return c.engine.Migrate(ctx, driver.MigrateRequest{Grant: opts.Grant})
}

// Upkeep sends schedules' messages, archives expired messages, prunes archives and repairs
// groups, in every queue, until the context ends. It then returns nil. Every client that reads a queue
// does this for that queue already, so Upkeep is for queues that nobody reads. Any number of
// processes may run it. It logs failures, and outlasts an outage of the store.
func (c *Client) Upkeep(ctx context.Context) error { return c.engine.KeepUpAll(ctx) }
