package dashboard

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/throttle"
)

// reads is all that pages read from the store. It holds every queue's data, so a page must
// authorise what it takes from here.
type reads struct {
	client   *queue.Client
	loader   *loader
	warnings throttle.Log

	names          *cache[struct{}, []string]
	subscriptions  *cache[struct{}, []queue.Subscription]
	schedules      *cache[struct{}, []queueSchedule]
	redriveTargets *cache[struct{}, map[string]redriveTarget]
	settings       *cache[string, queue.Settings]
	metadata       *cache[string, map[string]string]
	created        *cache[string, int64]
	counts         *cache[string, counts]
	archiveSizes   *cache[string, int64]
	messages       *cache[messageKey, queue.Message]
	pages          *cache[search, messageList]
	extents        *cache[search, extent]
	failures       *cache[search, failureList]
	groups         *cache[groupsKey, groupList]
}

type messageKey struct {
	queue string
	id    int64
}

type queueSchedule struct {
	Queue string
	queue.Schedule
	// Unknown says that the store failed to give the queue's schedules.
	Unknown bool
}

func newReads(c *queue.Client, logger *slog.Logger) *reads {
	// The slots leave most of the client's connections to the program that shares it.
	const everyQueue = 1 << 16
	var (
		lookup = policy{size: everyQueue, patience: 2 * time.Second, timeout: 15 * time.Second, slots: make(chan struct{}, 2)}
		count  = policy{size: everyQueue, patience: 100 * time.Millisecond, timeout: 2 * time.Minute, slots: make(chan struct{}, 2), throttled: true, impatient: true}
		scan   = policy{size: 128, patience: 5 * time.Second, timeout: 30 * time.Second, slots: make(chan struct{}, 2)}
	)
	list, perQueue, survey, whole := lookup, lookup, scan, scan
	list.slots = make(chan struct{}, 1)
	perQueue.patience, perQueue.throttled = 500*time.Millisecond, true
	survey.throttled = true
	everyPolicy := count
	everyPolicy.slots = make(chan struct{}, 1)
	whole.size = 4 // A body may take 8 MiB.

	l := newLoader(logger)
	s := &reads{client: c, loader: l}
	s.names = newCache(l, list, s.loadNames)
	s.subscriptions = newCache(l, lookup, func(ctx context.Context, _ struct{}, _ []queue.Subscription) ([]queue.Subscription, error) {
		return c.Subscriptions(ctx, "")
	})
	s.schedules = newCache(l, survey, s.loadSchedules)
	s.redriveTargets = newCache(l, everyPolicy, s.loadRedriveTargets)
	s.settings = newCache(l, perQueue, ofQueue(c, (*queue.Queue).Settings))
	s.metadata = newCache(l, lookup, ofQueue(c, (*queue.Queue).Metadata))
	s.created = newCache(l, lookup, func(ctx context.Context, name string, _ int64) (int64, error) { return createdAt(ctx, c, name) })
	s.counts = newCache(l, count, s.loadCounts)
	s.archiveSizes = newCache(l, count, ofQueue(c, (*queue.Queue).ArchiveSize))
	s.messages = newCache(l, whole, func(ctx context.Context, key messageKey, _ queue.Message) (queue.Message, error) {
		return c.Queue(key.queue).Get(ctx, key.id)
	})
	s.pages = newCache(l, scan, s.loadMessages)
	s.extents = newCache(l, scan, s.loadExtent)
	s.failures = newCache(l, survey, s.loadFailures)
	s.groups = newCache(l, survey, s.loadGroups)
	return s
}

// ofQueue makes a cache's load function from a method of a queue.
func ofQueue[T any](c *queue.Client, method func(*queue.Queue, context.Context) (T, error)) func(context.Context, string, T) (T, error) {
	return func(ctx context.Context, name string, _ T) (T, error) { return method(c.Queue(name), ctx) }
}

// changed makes the next pages show a change to a queue.
func (s *reads) changed(name string) {
	s.counts.expire(name)
	s.archiveSizes.expire(name)
	s.settings.cells.Remove(name)
	s.messages.cells.Purge()
	s.pages.cells.Purge()
	s.extents.cells.Purge()
	s.failures.cells.Purge()
	s.groups.cells.Purge()
}

// createdOrDropped makes the next pages show that a queue is new or gone.
func (s *reads) createdOrDropped(name string) {
	s.names.cells.Purge()
	s.subscriptions.cells.Purge()
	s.schedules.cells.Purge()
	s.redriveTargets.expire(struct{}{})
	s.metadata.cells.Remove(name)
	s.counts.cells.Remove(name)
}

func (s *reads) loadNames(ctx context.Context, _ struct{}, _ []string) ([]string, error) {
	infos, err := s.client.List(ctx)
	names := make([]string, len(infos))
	for i, info := range infos {
		names[i] = info.Name
	}
	slices.Sort(names)
	return names, err
}

func (s *reads) loadSchedules(ctx context.Context, _ struct{}, last []queueSchedule) (all []queueSchedule, _ error) {
	names, err := s.loadNames(ctx, struct{}{}, nil)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		schedules, err := s.client.Queue(name).Schedules(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		// One queue's error must not hide the others, or reach a viewer who may not see that queue.
		if err != nil && !errors.Is(err, queue.ErrNoQueue) && !errors.Is(err, errors.ErrUnsupported) {
			if !slices.ContainsFunc(last, func(was queueSchedule) bool { return was.Queue == name && was.Unknown }) {
				s.loader.logger.WarnContext(ctx, "oneq: the dashboard cannot read a queue's schedules", "error", err)
			}
			all = append(all, queueSchedule{Queue: name, Unknown: true})
		}
		for _, one := range schedules {
			one.Message = queue.Outgoing{Body: []byte(preview(one.Message.Body))}
			all = append(all, queueSchedule{Queue: name, Schedule: one})
		}
	}
	slices.SortStableFunc(all, func(a, b queueSchedule) int { return a.Next.Compare(b.Next) })
	return all, nil
}
