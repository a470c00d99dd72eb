package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/limits"
)

// MoveOptions choose what to move. The zero value is every queue.
type MoveOptions struct {
	// Queues, if there are any, are the only ones to move.
	Queues []string
	// Progress, if set, is called with the result so far of the queue at hand.
	Progress func(MoveResult)
}

// MoveResult says what became of one queue.
type MoveResult struct {
	Queue string
	// Moved counts the messages that are now in the destination only.
	Moved int64
	// InFlight counts those left in the source because a reader holds them or
	// they await a retry. One that a reader took during its move is in both.
	InFlight int64
	// Subscribed says that the queue's subscription is now in the destination too.
	Subscribed bool
}

// Move takes the messages of queues to queues of the same names in another
// store, with their bodies, headers, priorities, order of sending, remaining
// delays and failure records. IDs, read counts, enqueue times and archives do
// not carry over. Subscriptions are copied. The source keeps its queues and
// subscriptions, so nothing that is still sent there is lost.
//
// A message is removed only once its copy is durable, so it is safe to interrupt
// Move and run it again. A crash may leave up to 1,000 messages in both stores.
// Two clients on the same store are an [ErrInvalid]. After an error, the results
// still say what was moved.
func (c *Client) Move(ctx context.Context, to *Client, opts MoveOptions) ([]MoveResult, error) {
	if to == nil {
		return nil, fmt.Errorf("move: %w: the destination is nil", ErrInvalid)
	}
	queues, err := c.planMove(ctx, to, opts.Queues)
	if err != nil {
		return nil, fmt.Errorf("move: %w", err)
	}
	var results []MoveResult
	for _, plan := range queues {
		res, err := c.moveQueue(ctx, to, plan, opts.Progress)
		results = append(results, res)
		if err != nil {
			return results, fmt.Errorf("move: %w", err)
		}
	}
	return results, nil
}

type movePlan struct {
	Info
	// create says that the destination needs the queue made.
	create bool
	sub    *Subscription
}

// planMove finds what would stop the move before any message has gone.
func (c *Client) planMove(ctx context.Context, to *Client, names []string) ([]movePlan, error) {
	sources, err := c.named(ctx, names)
	if err != nil {
		return nil, err
	}
	existing, err := to.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("destination: %w", err)
	}
	subs, err := c.subscriptionsByQueue(ctx)
	if err != nil {
		return nil, err
	}
	theirs, err := to.subscriptionsByQueue(ctx)
	if err != nil {
		return nil, fmt.Errorf("destination: %w", err)
	}
	plans := make([]movePlan, len(sources))
	alike := c.engine == to.engine
	for i, info := range sources {
		plans[i].Info = info
		if sub, ok := subs[info.Name]; ok {
			plans[i].sub = &sub
			if err := cmp.Or(to.hasTopics(), sub.clashWith(cmp.Or(theirs[info.Name], sub))); err != nil {
				return nil, fmt.Errorf("destination: %w", err)
			}
		}
		// A queue that another program named need not have a lasting creation time.
		portable := limits.Portable(info.Name)
		if j := indexOfQueue(existing, info.Name); j >= 0 {
			alike = alike || !portable || existing[j].CreatedAt.Equal(info.CreatedAt)
		} else if portable {
			plans[i].create = true
		} else if _, err := to.Queue(info.Name).peek(ctx, PeekOptions{Max: 1}); err != nil {
			return nil, fmt.Errorf("destination: %w", err)
		}
	}
	if alike {
		return plans, c.refuseSameStore(ctx, to)
	}
	return plans, nil
}

func (c *Client) subscriptionsByQueue(ctx context.Context) (map[string]Subscription, error) {
	if !c.features.Topics {
		return nil, nil
	}
	subs, err := c.Subscriptions(ctx, "")
	byQueue := make(map[string]Subscription, len(subs))
	for _, sub := range subs {
		byQueue[sub.Queue] = sub
	}
	return byQueue, err
}

func indexOfQueue(infos []Info, name string) int {
	return slices.IndexFunc(infos, func(info Info) bool { return info.Name == name })
}

// named returns the queues with these names, or all if there are none.
func (c *Client) named(ctx context.Context, names []string) ([]Info, error) {
	all, err := c.List(ctx)
	if err != nil || len(names) == 0 {
		return all, err
	}
	var infos []Info
	for _, name := range names {
		i := indexOfQueue(all, name)
		if i < 0 {
			return nil, fmt.Errorf("queue %.64q: %w", name, ErrNoQueue)
		}
		if indexOfQueue(infos, name) < 0 {
			infos = append(infos, all[i])
		}
	}
	return infos, nil
}

// refuseSameStore makes a queue through one client and looks for it through the
// other. No comparison of URLs could see through aliases, poolers and links.
func (c *Client) refuseSameStore(ctx context.Context, to *Client) error {
	ctx, cancel := outlasting(ctx, batch.Grace)
	defer cancel()
	probe := "oneq_probe_" + strings.ToLower(rand.Text())
	if _, err := to.Create(ctx, probe); err != nil {
		return fmt.Errorf("the two stores look like one, and a probe to tell them apart failed: %w", err)
	}
	seen, err := c.List(ctx)
	if err = errors.Join(err, to.Drop(ctx, probe)); err != nil {
		return err
	}
	if indexOfQueue(seen, probe) >= 0 {
		return fmt.Errorf("%w: the source and the destination are the same store, and a queue cannot move onto itself", ErrInvalid)
	}
	return nil
}

func (c *Client) moveQueue(ctx context.Context, to *Client, plan movePlan, progress func(MoveResult)) (MoveResult, error) {
	res := MoveResult{Queue: plan.Name}
	if plan.create {
		if _, err := to.create(ctx, plan.Name, createOptions{unlogged: plan.Unlogged, partitioned: plan.Partitioned}); err != nil {
			return res, fmt.Errorf("destination: %w", err)
		}
	}
	if plan.sub != nil {
		if _, err := to.Subscribe(ctx, *plan.sub); err != nil {
			return res, fmt.Errorf("destination: %w", err)
		}
		res.Subscribed = true
	}
	// Peeking in place of reading reaches delayed messages, and an interruption
	// leaves none hidden, reordered or with a read counted.
	source, destination := c.Queue(plan.Name), to.Queue(plan.Name)
	for page, err := range source.pages(ctx) {
		if err != nil {
			return res, err
		}
		var p parcel
		for _, m := range page {
			if !m.inFlight() {
				out := resent(m.Message, m.Failure)
				out.Delay = m.hidden
				p.add(m.lease, out)
			}
		}
		moved, err := source.transfer(ctx, destination, &p)
		if err != nil {
			return res, err
		}
		res.Moved += moved
		res.InFlight += int64(len(page)) - moved
		if progress != nil {
			progress(res)
		}
	}
	return res, nil
}
