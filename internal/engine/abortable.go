package engine

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/driver"
)

// errCutShort does not wrap ErrClosed, which promises that a Send stored nothing.
var errCutShort = fmt.Errorf("the client's shutdown ran out of time: %w", context.Canceled)

// abortable is a driver whose calls all end when one context does. Shutdown uses
// it to cancel calls whose own contexts never end.
type abortable struct {
	driver.Driver
	aborted context.Context
}

func untilAborted[Req, Res any](ctx context.Context, a abortable, method func(context.Context, Req) (Res, error), req Req) (res Res, err error) {
	if a.aborted.Err() != nil {
		return res, errCutShort
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.aborted, cancel)()
	if res, err = method(ctx, req); err != nil && a.aborted.Err() != nil {
		err = fmt.Errorf("%w: %w", errCutShort, err)
	}
	return res, err
}

func (a abortable) Create(ctx context.Context, req driver.CreateRequest) (driver.CreateResult, error) {
	return untilAborted(ctx, a, a.Driver.Create, req)
}

func (a abortable) List(ctx context.Context, req driver.ListRequest) (driver.ListResult, error) {
	return untilAborted(ctx, a, a.Driver.List, req)
}

func (a abortable) Drop(ctx context.Context, req driver.DropRequest) (driver.DropResult, error) {
	return untilAborted(ctx, a, a.Driver.Drop, req)
}

func (a abortable) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	return untilAborted(ctx, a, a.Driver.Send, req)
}

func (a abortable) Read(ctx context.Context, req driver.ReadRequest) (driver.ReadResult, error) {
	return untilAborted(ctx, a, a.Driver.Read, req)
}

func (a abortable) Unread(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return untilAborted(ctx, a, a.Driver.Unread, req)
}

func (a abortable) Delete(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return untilAborted(ctx, a, a.Driver.Delete, req)
}

func (a abortable) Archive(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
	return untilAborted(ctx, a, a.Driver.Archive, req)
}

func (a abortable) SetVisibility(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
	return untilAborted(ctx, a, a.Driver.SetVisibility, req)
}

func (a abortable) Move(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
	return untilAborted(ctx, a, a.Driver.Move, req)
}

func (a abortable) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	return untilAborted(ctx, a, a.Driver.Peek, req)
}

func (a abortable) Purge(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
	return untilAborted(ctx, a, a.Driver.Purge, req)
}

func (a abortable) PruneArchive(ctx context.Context, req driver.PruneArchiveRequest) (driver.PruneArchiveResult, error) {
	return untilAborted(ctx, a, a.Driver.PruneArchive, req)
}

func (a abortable) Metrics(ctx context.Context, req driver.MetricsRequest) (driver.MetricsResult, error) {
	return untilAborted(ctx, a, a.Driver.Metrics, req)
}

func (a abortable) Flush(ctx context.Context, req driver.FlushRequest) (driver.FlushResult, error) {
	return untilAborted(ctx, a, a.Driver.Flush, req)
}

func (a abortable) CheckHealth(ctx context.Context, req driver.CheckHealthRequest) (driver.CheckHealthResult, error) {
	return untilAborted(ctx, a, a.Driver.CheckHealth, req)
}

func (a abortable) Subscribe(ctx context.Context, req driver.SubscribeRequest) (driver.SubscribeResult, error) {
	return untilAborted(ctx, a, a.Driver.Subscribe, req)
}

func (a abortable) Unsubscribe(ctx context.Context, req driver.UnsubscribeRequest) (driver.UnsubscribeResult, error) {
	return untilAborted(ctx, a, a.Driver.Unsubscribe, req)
}

func (a abortable) Subscriptions(ctx context.Context, req driver.SubscriptionsRequest) (driver.SubscriptionsResult, error) {
	return untilAborted(ctx, a, a.Driver.Subscriptions, req)
}

func (a abortable) Publish(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
	return untilAborted(ctx, a, a.Driver.Publish, req)
}

func (a abortable) Migrate(ctx context.Context, req driver.MigrateRequest) (driver.MigrateResult, error) {
	return untilAborted(ctx, a, a.Driver.Migrate, req)
}
