package conformance

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
)

// hook is one method of a driver.
type hook[Request, Result any] func(context.Context, Request) (Result, error)

// before has each request changed on its way in.
func (h *hook[Request, Result]) before(change func(*Request)) {
	next := *h
	*h = func(ctx context.Context, req Request) (Result, error) {
		change(&req)
		return next(ctx, req)
	}
}

// after has each good result changed on its way out.
func (h *hook[Request, Result]) after(change func(Request, *Result)) {
	next := *h
	*h = func(ctx context.Context, req Request) (Result, error) {
		res, err := next(ctx, req)
		if err == nil {
			change(req, &res)
		}
		return res, err
	}
}

// patched is a correct driver whose methods a test replaces to introduce a bug.
type patched struct {
	driver.Driver
	*sharedState
	features        driver.Features
	close           func() error
	onCreate        hook[driver.CreateRequest, driver.CreateResult]
	onList          hook[driver.ListRequest, driver.ListResult]
	onSubscriptions hook[driver.SubscriptionsRequest, driver.SubscriptionsResult]
	onDrop          hook[driver.DropRequest, driver.DropResult]
	onSend          hook[driver.SendRequest, driver.SendResult]
	onRead          hook[driver.ReadRequest, driver.ReadResult]
	onUnread        hook[driver.SettleRequest, driver.SettleResult]
	onDelete        hook[driver.SettleRequest, driver.SettleResult]
	onArchive       hook[driver.SettleRequest, driver.SettleResult]
	onSetVisibility hook[driver.SetVisibilityRequest, driver.SettleResult]
	onPeek          hook[driver.PeekRequest, driver.PeekResult]
	onPurge         hook[driver.PurgeRequest, driver.PurgeResult]
	onPruneArchive  hook[driver.PruneArchiveRequest, driver.PruneArchiveResult]
	onMetrics       hook[driver.MetricsRequest, driver.MetricsResult]
	onWatch         hook[driver.WatchRequest, driver.WatchResult]
	onMove          hook[driver.MoveRequest, driver.SettleResult]
	onSubscribe     hook[driver.SubscribeRequest, driver.SubscribeResult]
	onUnsubscribe   hook[driver.UnsubscribeRequest, driver.UnsubscribeResult]
	onMigrate       hook[driver.MigrateRequest, driver.MigrateResult]
	onPublish       hook[driver.PublishRequest, driver.PublishResult]
}

func patch(d driver.Driver, s *sharedState) *patched {
	return &patched{
		Driver: d, sharedState: s, features: d.Features(), close: d.Close,
		onCreate:        d.Create,
		onList:          d.List,
		onSubscriptions: d.Subscriptions,
		onDrop:          d.Drop,
		onSend:          d.Send,
		onRead:          d.Read,
		onUnread:        d.Unread,
		onDelete:        d.Delete,
		onArchive:       d.Archive,
		onSetVisibility: d.SetVisibility,
		onPeek:          d.Peek,
		onPurge:         d.Purge,
		onPruneArchive:  d.PruneArchive,
		onMetrics:       d.Metrics,
		onWatch:         d.Watch,
		onMove:          d.Move,
		onSubscribe:     d.Subscribe,
		onUnsubscribe:   d.Unsubscribe,
		onMigrate:       d.Migrate,
		onPublish:       d.Publish,
	}
}

func (p *patched) Features() driver.Features { return p.features }

func (p *patched) Close() error { return p.close() }

func (p *patched) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	return p.onCreate(ctx, req)
}

func (p *patched) List(ctx context.Context, req driver.ListRequest) (driver.ListResult, error) {
	return p.onList(ctx, req)
}

func (p *patched) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (driver.SubscriptionsResult, error) {
	return p.onSubscriptions(ctx, req)
}

func (p *patched) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	return p.onDrop(ctx, req)
}

func (p *patched) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	return p.onSend(ctx, req)
}

func (p *patched) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	return p.onRead(ctx, req)
}

func (p *patched) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return p.onUnread(ctx, req)
}

func (p *patched) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return p.onDelete(ctx, req)
}

func (p *patched) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return p.onArchive(ctx, req)
}

func (p *patched) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	return p.onSetVisibility(ctx, req)
}

func (p *patched) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	return p.onPeek(ctx, req)
}

func (p *patched) Purge(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
	return p.onPurge(ctx, req)
}

func (p *patched) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (driver.PruneArchiveResult, error) {
	return p.onPruneArchive(ctx, req)
}

func (p *patched) Metrics(ctx context.Context, req driver.MetricsRequest) (driver.MetricsResult, error) {
	return p.onMetrics(ctx, req)
}

func (p *patched) Watch(ctx context.Context, req driver.WatchRequest) (driver.WatchResult, error) {
	return p.onWatch(ctx, req)
}

func (p *patched) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	return p.onMove(ctx, req)
}

func (p *patched) Subscribe(ctx context.Context, req driver.SubscribeRequest) (driver.SubscribeResult, error) {
	return p.onSubscribe(ctx, req)
}

func (p *patched) Unsubscribe(ctx context.Context, req driver.UnsubscribeRequest) (driver.UnsubscribeResult, error) {
	return p.onUnsubscribe(ctx, req)
}

func (p *patched) Publish(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
	return p.onPublish(ctx, req)
}

func (p *patched) Migrate(ctx context.Context, req driver.MigrateRequest) (driver.MigrateResult, error) {
	return p.onMigrate(ctx, req)
}

// sharedState is what the drivers on one store share, beside the store.
type sharedState struct {
	// ended ends with the test.
	ended context.Context
	notes sync.Map
	// observations receives a signal for each call that inspects the store.
	observations chan struct{}
}

// harnessWith returns a harness whose every driver has the mistake planted.
func harnessWith(plant func(*patched)) Harness {
	newStore := func(tb testing.TB) Store {
		s := &sharedState{ended: tb.Context(), observations: make(chan struct{})}
		store := reopenable(tb, func(d driver.Driver) driver.Driver {
			p := patch(d, s)
			plant(p)
			return p
		})
		end := func(context.Context) error { return nil }
		store.Begin = func(context.Context) (Tx, error) { return Tx{Tx: unknownTx{}, Commit: end, Rollback: end}, nil }
		return store
	}
	return Harness{NewStore: newStore, NewerStore: newStore}
}

// noteObservation tells a call blocked in awaitObservations that the store was inspected.
func (s *sharedState) noteObservation() {
	select {
	case s.observations <- struct{}{}:
	default:
	}
}

// awaitObservations keeps a race window open until the rule has inspected the store,
// so that catching the bug does not depend on the scheduler.
func (s *sharedState) awaitObservations(ctx context.Context, n int) {
	for range n {
		select {
		case <-s.observations:
		case <-ctx.Done():
		}
	}
}

// storing has each message changed before it is stored.
func (p *patched) storing(change func(*driver.Outgoing)) {
	p.onSend.before(func(req *driver.SendRequest) { req.Messages = changed(req.Messages, change) })
}

// reading has each message changed after it is read.
func (p *patched) reading(change func(*driver.Message)) {
	p.onRead.after(func(_ driver.ReadRequest, res *driver.ReadResult) { res.Messages = changed(res.Messages, change) })
}

// peeking has each message changed after Peek found it.
func (p *patched) peeking(change func(*driver.Message)) {
	p.onPeek.after(func(_ driver.PeekRequest, res *driver.PeekResult) { res.Messages = changed(res.Messages, change) })
}

// settling has each lease changed, given the message that has its ID, if any.
func (p *patched) settling(change func(l *driver.Lease, stored driver.Message)) {
	fix := func(name string, list []driver.Lease) []driver.Lease {
		return changed(list, func(l *driver.Lease) { change(l, p.find(name, l.ID)) })
	}
	for _, h := range []*hook[driver.SettleRequest, driver.SettleResult]{&p.onDelete, &p.onArchive, &p.onUnread} {
		h.before(func(req *driver.SettleRequest) { req.Leases = fix(req.Queue, req.Leases) })
	}
	p.onSetVisibility.before(func(req *driver.SetVisibilityRequest) { req.Leases = fix(req.Queue, req.Leases) })
}

func changed[T any](list []T, change func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		change(&list[i])
	}
	return list
}

// The helpers below call the correct driver and drop its errors. Its only error is a
// missing queue, which the rule's own call reports.

func (p *patched) stored(name string) []driver.Message {
	res, _ := p.Driver.Peek(context.Background(), driver.PeekRequest{Queue: name, Max: maxBatchLen})
	return res.Messages
}

func (p *patched) find(name string, id int64) driver.Message {
	for _, m := range p.stored(name) {
		if m.ID == id {
			return m
		}
	}
	return driver.Message{}
}

func (p *patched) names() []string {
	res, _ := p.Driver.List(context.Background(), driver.ListRequest{})
	return each(res.Queues, func(q driver.QueueInfo) string { return q.Name })
}

func (p *patched) remake(name string) {
	_, _ = p.Driver.Drop(context.Background(), driver.DropRequest{Queue: name})
	_, _ = p.Driver.Create(context.Background(), driver.CreateRequest{Queue: name})
}

func (p *patched) empty(name string) {
	_, _ = p.Driver.Purge(context.Background(), driver.PurgeRequest{Queue: name})
}

func (p *patched) hideFor(name string, d time.Duration, list []driver.Lease) {
	_, _ = p.Driver.SetVisibility(context.Background(), driver.SetVisibilityRequest{Queue: name, Leases: list, Visibility: d})
}

func (p *patched) subscriptions(topic string) []driver.Subscription {
	res, _ := p.Driver.Subscriptions(context.Background(), driver.SubscriptionsRequest{Topic: topic})
	return res.Subscriptions
}

// sendInTwo stores a batch in two steps, and calls between in between.
func (p *patched) sendInTwo(between func(context.Context) error) {
	p.onSend = func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
		half := len(req.Messages) / 2
		head, err := p.Driver.Send(context.WithoutCancel(ctx), driver.SendRequest{Queue: req.Queue, Messages: req.Messages[:half]})
		if err == nil {
			err = between(ctx)
		}
		if err != nil {
			return driver.SendResult{}, err
		}
		tail, err := p.Driver.Send(ctx, driver.SendRequest{Queue: req.Queue, Messages: req.Messages[half:]})
		return driver.SendResult{IDs: append(head.IDs, tail.IDs...)}, err
	}
}

// outlast stands for work that takes longer than its context allows.
func outlast(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}
