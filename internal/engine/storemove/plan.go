package storemove

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/limits"
)

// plan is what has to be done for one queue besides moving its messages.
type plan struct {
	driver.QueueInfo
	// create says that the destination lacks the queue.
	create       bool
	subscription *driver.Subscription
}

// planAll looks for anything that would stop the move, before any message has moved.
func planAll(ctx context.Context, from, to engine.Session, names []string) ([]plan, error) {
	sources, err := queuesNamed(ctx, from, names)
	if err != nil {
		return nil, err
	}
	existing, err := to.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("destination: %w", err)
	}
	subs, err := subscriptionsByQueue(ctx, from)
	if err != nil {
		return nil, err
	}
	theirs, err := subscriptionsByQueue(ctx, to)
	if err != nil {
		return nil, fmt.Errorf("destination: %w", err)
	}
	plans := make([]plan, len(sources))
	mayBeSameStore := from.Engine == to.Engine
	for i, info := range sources {
		plans[i].QueueInfo = info
		if sub, ok := subs[info.Name]; ok {
			plans[i].subscription = &sub
			if err := cmp.Or(to.RequireTopics(), engine.CheckSameSubscription(sub, cmp.Or(theirs[info.Name], sub))); err != nil {
				return nil, fmt.Errorf("destination: %w", err)
			}
		}
		if err := checkFeatures(ctx, new(from.Queue(info.Name)), to); err != nil {
			return nil, err
		}
		portable := limits.Portable(info.Name)
		if j := indexOfQueue(existing, info.Name); j >= 0 {
			// Equal creation times suggest one store. Another program's queue may have no fixed one to compare.
			mayBeSameStore = mayBeSameStore || !portable || existing[j].CreatedAt.Equal(info.CreatedAt)
			if err := checkSchedules(ctx, new(from.Queue(info.Name)), new(to.Queue(info.Name))); err != nil {
				return nil, err
			}
		} else if portable {
			plans[i].create = true
		} else if _, err := new(to.Queue(info.Name)).Peek(ctx, driver.PeekRequest{Max: 1}); err != nil {
			return nil, fmt.Errorf("destination: %w", err)
		}
	}
	if mayBeSameStore {
		return plans, refuseSameStore(ctx, from, to)
	}
	return plans, nil
}

// checkFeatures refuses a queue whose settings, schedules, keys or groups the destination cannot keep.
func checkFeatures(ctx context.Context, source *engine.Queue, to engine.Session) error {
	lacks := func(what string) error {
		return fmt.Errorf("destination: %w, which queue %q uses", engine.Require(false, what), source.Name)
	}
	if !to.HasRecords() {
		records, err := source.Records(ctx)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(records, worthMoving) {
			return lacks("settings or schedules")
		}
	}
	for list, has := range map[driver.Listing]bool{driver.ListKeys: to.HasKeys(), driver.ListGroups: to.HasGroups()} {
		for after := ""; !has; {
			page, err := source.ListPage(ctx, list, after, 0)
			switch {
			case err != nil:
				return err
			case len(page.Keys) > 0:
				return lacks("deduplication keys")
			case len(page.Groups) > 0:
				return lacks("ordered groups")
			}
			if after = page.Next; after == "" {
				break
			}
		}
	}
	return nil
}

func subscriptionsByQueue(ctx context.Context, s engine.Session) (map[string]driver.Subscription, error) {
	if !s.HasTopics() {
		return nil, nil
	}
	subs, err := s.Subscriptions(ctx, "")
	byQueue := make(map[string]driver.Subscription, len(subs))
	for _, sub := range subs {
		byQueue[sub.Queue] = sub
	}
	return byQueue, err
}

func indexOfQueue(infos []driver.QueueInfo, name string) int {
	return slices.IndexFunc(infos, func(info driver.QueueInfo) bool { return info.Name == name })
}

// queuesNamed returns the queues with these names, or all if there are no names.
func queuesNamed(ctx context.Context, s engine.Session, names []string) ([]driver.QueueInfo, error) {
	all, err := s.List(ctx)
	if err != nil || len(names) == 0 {
		return all, err
	}
	var infos []driver.QueueInfo
	for _, name := range names {
		i := indexOfQueue(all, name)
		if i < 0 {
			return nil, fmt.Errorf("queue %.64q: %w", name, driver.ErrNoQueue)
		}
		if indexOfQueue(infos, name) < 0 {
			infos = append(infos, all[i])
		}
	}
	return infos, nil
}

// refuseSameStore creates a queue through one client and looks for it through the other.
// Comparing URLs would miss host aliases, poolers and symbolic links.
func refuseSameStore(ctx context.Context, from, to engine.Session) error {
	ctx, cancel := engine.WithGrace(ctx)
	defer cancel()
	probe := "oneq_probe_" + strings.ToLower(rand.Text())
	if err := to.Create(ctx, driver.CreateRequest{Queue: probe}); err != nil {
		return fmt.Errorf("the two stores look like one, and a probe to tell them apart failed: %w", err)
	}
	seen, err := from.List(ctx)
	if err = errors.Join(err, to.Drop(ctx, probe)); err != nil {
		return err
	}
	if indexOfQueue(seen, probe) >= 0 {
		return fmt.Errorf("%w: the source and the destination are the same store, and a queue cannot move onto itself", driver.ErrInvalid)
	}
	return nil
}
