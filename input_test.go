package queue_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// untouchable is a driver with nothing behind it, so that any I/O panics.
type untouchable struct{ driver.Driver }

func (untouchable) Features() driver.Features { return driver.Features{Topics: true} }

func errorOf[T any](_ T, err error) error { return err }

func TestBadInputIsNamedBeforeAnyIO(t *testing.T) {
	ctx, c := t.Context(), queue.New(untouchable{})
	q := c.Queue("jobs")
	sendErr := func(m queue.Outgoing) error { return errorOf(q.Send(ctx, m)) }
	header := func(k, v string) error { return sendErr(queue.Outgoing{Headers: map[string]string{k: v}}) }
	consume := func(o queue.ConsumeOptions) error {
		return q.Consume(ctx, func(context.Context, queue.Message) error { return nil }, o)
	}
	big := queue.Outgoing{Body: make([]byte, 8<<20)}
	for _, tc := range []struct {
		err, kind error
		names     string
	}{
		{errorOf(c.Create(ctx, "Jobs")), queue.ErrInvalid, `"Jobs"`},
		{errorOf(c.Create(ctx, strings.Repeat("a", 48))), queue.ErrInvalid, "47"},
		{errorOf(c.Queue("").Metrics(ctx)), queue.ErrInvalid, "name"},
		{c.Drop(ctx, "a;b"), queue.ErrNoQueue, "name"},
		{sendErr(queue.Outgoing{Body: make([]byte, 8<<20+1)}), queue.ErrTooLarge, "8 MiB"},
		{sendErr(queue.Outgoing{Delay: 11 * 365 * 24 * time.Hour}), queue.ErrInvalid, "10 years"},
		{sendErr(queue.Outgoing{Priority: 3}), queue.ErrInvalid, "priority 3"},
		{header("", "v"), queue.ErrInvalid, "empty key"},
		{header("oneq-failure", "v"), queue.ErrInvalid, "reserved"},
		{header("k", "\x00"), queue.ErrInvalid, "NUL"},
		{header("\xff", "v"), queue.ErrInvalid, "UTF-8"},
		{header("k", strings.Repeat("v", 64<<10)), queue.ErrTooLarge, "64 KiB"},
		{errorOf(q.SendBatch(ctx, make([]queue.Outgoing, 10_001))), queue.ErrTooLarge, "10000"},
		{errorOf(q.SendBatch(ctx, []queue.Outgoing{big, big, big, big, big, big, big, big, text("a")})), queue.ErrTooLarge, "64 MiB"},
		{errorOf(q.SendBatch(ctx, []queue.Outgoing{{}, {Priority: 9}})), queue.ErrInvalid, "index 1"},
		{errorOf(q.Read(ctx, queue.ReadOptions{Max: -1})), queue.ErrInvalid, "max"},
		{errorOf(q.Read(ctx, queue.ReadOptions{Wait: -1})), queue.ErrInvalid, "wait"},
		{errorOf(q.Read(ctx, queue.ReadOptions{Visibility: -1})), queue.ErrInvalid, "visibility"},
		{errorOf(q.Peek(ctx, queue.PeekOptions{After: -1})), queue.ErrInvalid, "after"},
		{errorOf(q.PruneArchive(ctx, -1)), queue.ErrInvalid, "negative"},
		{q.Delete(ctx, queue.Receipt{}), queue.ErrInvalid, "receipt"},
		{q.SetVisibility(ctx, -1), queue.ErrInvalid, "negative"},
		{c.Publish(ctx, "a.b", text("a")), queue.ErrInvalid, "topic"},
		{errorOf(c.Subscribe(ctx, queue.Subscription{Topic: "t", Queue: "q", Selector: "a >"})), queue.ErrInvalid, "selector"},
		{errorOf(c.Subscribe(ctx, queue.Subscription{Topic: "t", Queue: "q", ClientID: "\x00"})), queue.ErrInvalid, "client ID"},
		{consume(queue.ConsumeOptions{Concurrency: -1}), queue.ErrInvalid, "concurrency"},
		{consume(queue.ConsumeOptions{MinBackoff: time.Hour, MaxBackoff: time.Second}), queue.ErrInvalid, "backoff"},
		{consume(queue.ConsumeOptions{DeadLetter: "jobs"}), queue.ErrInvalid, "its own"},
		{q.Consume(ctx, nil, queue.ConsumeOptions{}), queue.ErrInvalid, "handler"},
		{errorOf(queue.SendJSON(ctx, q, func() {}, queue.Outgoing{})), queue.ErrInvalid, "unsupported type"},
		{errorOf(q.With(nil).Send(ctx, text("a"))), errors.ErrUnsupported, "transaction"},
		{errorOf(queue.Open(ctx, "jobs.db")), queue.ErrInvalid, "scheme"},
		{errorOf(queue.Open(ctx, "jeus+mysql://u:secret@h/db")), queue.ErrInvalid, "drivers/jeus/mysql"},
		{errorOf(queue.Open(ctx, "redis://u:secret@h")), queue.ErrInvalid, `"redis"`},
		{errorOf(queue.Open(ctx, "memory:?bufered=true")), queue.ErrInvalid, "bufered"},
		{errorOf(queue.Open(ctx, "memory:data")), queue.ErrInvalid, "no path"},
	} {
		if !errors.Is(tc.err, tc.kind) || !strings.Contains(tc.err.Error(), tc.names) || strings.Contains(tc.err.Error(), "secret") {
			t.Errorf("got %v, want %q naming %s", tc.err, tc.kind, tc.names)
		}
	}
}

func TestANilTransactionNeverRunsOutsideOne(t *testing.T) {
	s := newSpy()
	s.features.Tx = true
	c, q := open(t, s)
	for _, tx := range []queue.Tx{nil, queue.SQLTx(nil)} {
		is(t, errorOf(q.With(tx).Send(t.Context(), text("a"))), queue.ErrInvalid)
		is(t, c.With(tx).Publish(t.Context(), "orders", text("a")), queue.ErrInvalid)
	}
	same(t, "stored", bodies(peek(t, q)))
}
