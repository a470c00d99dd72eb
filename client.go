package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// Client is a connection to one store of queues. It is safe for concurrent use:
// open one and share it.
type Client struct {
	session
}

// Open opens the store that a URL names, such as memory:, sqlite:PATH,
// badger:PATH, postgres://HOST/DB or mysql://HOST/DB. The program must import
// that driver's package, or drivers/all. The context covers the opening only.
func Open(ctx context.Context, url string) (*Client, error) {
	d, err := driver.Open(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("open: %w", withContextError(ctx, err))
	}
	return New(d), nil
}

// New returns a client on a driver, such as one built around your own
// connection pool. The client owns the driver, and Close closes it.
func New(d driver.Driver) *Client {
	return &Client{session{engine: newEngine(d)}}
}

// Close ends waiting Reads with [ErrClosed], lets the other calls under way
// finish, and closes what the driver opened. Calling it again returns the same result.
//
// Let [Queue.Consume] return first. Close cancels its handlers, and their
// messages then come again. [Client.Shutdown] is Close with a time limit.
func (c *Client) Close() error {
	if err := c.outsideTx(); err != nil {
		return fmt.Errorf("close: %w", err)
	}
	return c.close()
}

// Shutdown is [Client.Close] with a limit. If the context ends first, it cancels
// the calls under way and returns the context's error at once. A Send that it
// cancels fails, and may have been stored. The closing then goes on in the
// background, and a later Close waits for it.
func (c *Client) Shutdown(ctx context.Context) error {
	if err := c.outsideTx(); err != nil {
		return fmt.Errorf("shutdown: %w", err)
	}
	go func() { _ = c.close() }() // Every call of close returns the same result.
	<-c.closing
	select {
	case <-c.closed:
	case <-ctx.Done():
	}
	select {
	case <-c.closed:
		return c.close()
	default:
		c.abort()
		return fmt.Errorf("shutdown: %w", ctx.Err())
	}
}

// Ping returns nil if the store answers and accepts writes. It changes nothing,
// and is cheap enough for a health check.
func (c *Client) Ping(ctx context.Context) error {
	_, err := callClient(ctx, c.session, "ping", func() (driver.CheckHealthResult, error) {
		if c.features.CheckHealth {
			return c.driver.CheckHealth(ctx, driver.CheckHealthRequest{})
		}
		_, err := c.driver.List(ctx, driver.ListRequest{})
		return driver.CheckHealthResult{}, err
	})
	return err
}

// Queue returns a handle on a queue, with no I/O. If the queue does not exist,
// calls on the handle give [ErrNoQueue]. A queue that another program made,
// such as pgmq's "My-Queue", opens under its own name.
func (c *Client) Queue(name string) *Queue { return c.queue(name) }

func (s session) queue(name string) *Queue {
	return &Queue{session: s, name: name, salt: saltOf(name), nameErr: checkName(name, s.features)}
}

// CreateOption is a hint about how to store a queue. Only PostgreSQL takes them
// up, and a queue that exists stays as it is.
type CreateOption func(*createOptions)

type createOptions struct {
	unlogged, partitioned bool
}

// Unlogged trades durability for speed: a crash of the server empties the queue.
func Unlogged() CreateOption { return func(o *createOptions) { o.unlogged = true } }

// Partitioned splits the queue's table, so that a large backlog leaves no bloat.
func Partitioned() CreateOption { return func(o *createOptions) { o.partitioned = true } }

// Create makes a queue unless it exists, and returns a handle on it. The name is
// 1 to 47 of a-z, 0-9 and _.
func (c *Client) Create(ctx context.Context, name string, opts ...CreateOption) (*Queue, error) {
	return c.create(ctx, name, applied(opts))
}

func (s session) create(ctx context.Context, name string, o createOptions) (*Queue, error) {
	return callClient(ctx, s, "create", func() (*Queue, error) {
		if err := checkPortable("queue", name); err != nil {
			return nil, err
		}
		req := driver.CreateRequest{Queue: name, Unlogged: o.unlogged, Partitioned: o.partitioned}
		if _, err := s.driver.Create(ctx, req); err != nil {
			return nil, fmt.Errorf("queue %q: %w", name, err)
		}
		return s.queue(name), nil
	})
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
	// Unlogged and Partitioned say whether the store took up those hints.
	Unlogged    bool
	Partitioned bool
}

// List returns every queue, by name.
func (c *Client) List(ctx context.Context) ([]Info, error) {
	return callClient(ctx, c.session, "list", func() ([]Info, error) {
		res, err := c.driver.List(ctx, driver.ListRequest{})
		if err != nil {
			return nil, err
		}
		infos := make([]Info, len(res.Queues))
		for i, q := range res.Queues {
			infos[i] = Info{Name: q.Name, CreatedAt: q.CreatedAt.UTC(), Unlogged: q.Unlogged, Partitioned: q.Partitioned}
		}
		slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.Name, b.Name) })
		return infos, nil
	})
}

// Drop removes a queue with its messages, its archive and its subscription.
func (c *Client) Drop(ctx context.Context, name string) error {
	_, err := callOutsideTx(ctx, c.queue(name), "drop", func() (driver.DropResult, error) {
		return c.driver.Drop(ctx, driver.DropRequest{Queue: name})
	})
	if err == nil {
		c.rooms.wake(name, everyone)
	}
	return err
}

// Flush returns once all that a buffered store has accepted is durable. On other
// stores it has nothing to do.
func (c *Client) Flush(ctx context.Context) error {
	_, err := callClient(ctx, c.session, "flush", func() (driver.FlushResult, error) {
		return c.driver.Flush(ctx, driver.FlushRequest{})
	})
	return err
}
