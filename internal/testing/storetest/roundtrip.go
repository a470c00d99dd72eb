package storetest

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/oneq-go/queue"
)

// awkward returns messages that a conversion of text, bytes or JSON would change.
func awkward() []queue.Outgoing {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	long := bytes.Repeat([]byte("a"), 5000)
	msgs := []queue.Outgoing{
		{},
		{Body: everyByte},
		{Body: slices.Concat(long, []byte{0xff, 0x80, 0xfe})},
		{Body: slices.Concat(long, []byte("😀")), Headers: map[string]string{"é😀": string(long) + "😀"}},
		{Body: []byte(`😀 ' " \ \' %s ? $1 -- `), Headers: map[string]string{"k": `😀 ' " \ ? `, "K": ""}},
		{Body: []byte(`{"b": 1.50, "a": "\u00e9😀\\"}`)},
		{Body: bytes.Repeat(everyByte, 1200)},
	}
	for i := range 120 {
		msgs = append(msgs, queue.Outgoing{Body: []byte(strconv.Itoa(i))})
	}
	return msgs
}

// RoundTrip takes awkward messages through every kind of call, on queues of its
// own, and ends the test if one call breaks the contract.
func RoundTrip(tb testing.TB, c *queue.Client) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), Patience)
	defer cancel()
	trip := roundTrip{tb, ctx}
	q := Must(c.Create(ctx, "round_trip"))(tb)
	trip.settle(q)
	trip.deadLetter(c, q)
	trip.publish(c, q)

	msgs := awkward()
	Must(q.SendBatch(ctx, msgs))(tb)
	Must(q.Send(ctx, queue.Outgoing{Delay: time.Hour}))(tb)
	if m := Must(q.Metrics(ctx))(tb); m.Visible != int64(len(msgs)) || m.Delayed != 1 || m.InFlight != 0 {
		tb.Fatalf("Metrics = %+v, want %d visible and 1 delayed", m, len(msgs))
	}
	trip.count("Purge", len(msgs)+1, Must(q.Purge(ctx))(tb))
	trip.receive(q, nil)
	for _, name := range []string{"round_trip", "round_trip_dead", "round_trip_copy"} {
		OK(tb, c.Drop(ctx, name))
		if _, err := c.Queue(name).Send(ctx, queue.Outgoing{}); !errors.Is(err, queue.ErrNoQueue) {
			tb.Fatalf("Send to the dropped queue %s gave %v", name, err)
		}
	}
}

type roundTrip struct {
	tb  testing.TB
	ctx context.Context
}

func (r roundTrip) settle(q *queue.Queue) {
	msgs := awkward()
	ids := Must(q.SendBatch(r.ctx, msgs))(r.tb)
	for _, m := range msgs[:7] {
		ids = append(ids, Must(q.Send(r.ctx, m))(r.tb))
	}
	msgs = append(msgs, msgs[:7]...)
	var receipts []queue.Receipt
	for i, m := range r.receive(q, msgs) {
		if m.ID != ids[i] || m.ReadCount != 1 || time.Since(m.EnqueuedAt).Abs() > 10*time.Minute || m.VisibleAt.Sub(m.EnqueuedAt) < time.Hour {
			r.tb.Fatalf("message %d came with ID %d, read count %d, enqueue time %v and lease end %v", ids[i], m.ID, m.ReadCount, m.EnqueuedAt, m.VisibleAt)
		}
		receipts = append(receipts, m.Receipt)
	}
	OK(r.tb, q.SetVisibility(r.ctx, time.Hour, receipts...))
	OK(r.tb, q.Archive(r.ctx, receipts[:10]...))
	OK(r.tb, q.Delete(r.ctx, receipts[10]))
	OK(r.tb, q.Delete(r.ctx, receipts[11:]...))
	if err := q.Delete(r.ctx, receipts[10]); !errors.Is(err, queue.ErrStaleReceipt) {
		r.tb.Fatalf("a second Delete gave %v", err)
	}
	r.same(Must(q.Peek(r.ctx, queue.PeekOptions{Archived: true}))(r.tb), msgs[:10])
	r.count("PruneArchive of old messages", 0, Must(q.PruneArchive(r.ctx, time.Hour))(r.tb))
	r.count("PruneArchive", 10, Must(q.PruneArchive(r.ctx, 0))(r.tb))
}

func (r roundTrip) deadLetter(c *queue.Client, q *queue.Queue) {
	msgs := awkward()[:7]
	Must(q.SendBatch(r.ctx, msgs))(r.tb)
	const reason = `😀 ' \ failed`
	fail := func(context.Context, queue.Message) error { return queue.Permanent(errors.New(reason)) }
	OK(r.tb, q.Consume(r.ctx, fail, queue.ConsumeOptions{UntilEmpty: true, Logger: slog.New(slog.DiscardHandler)}))
	dead := Must(c.Queue("round_trip_dead").Peek(r.ctx, queue.PeekOptions{}))(r.tb)
	r.same(dead, msgs)
	if f := dead[0].Failure; f == nil || f.Error != reason {
		r.tb.Fatalf("the dead letter's failure is %+v", f)
	}
	r.count("Redrive", len(msgs), Must(q.Redrive(r.ctx, queue.RedriveOptions{}))(r.tb))
	r.receive(q, msgs)
	r.count("Purge", len(msgs), Must(q.Purge(r.ctx))(r.tb))
}

func (r roundTrip) publish(c *queue.Client, q *queue.Queue) {
	msgs := awkward()
	Must(c.Subscribe(r.ctx, queue.Subscription{Topic: "round_trip", Queue: q.Name()}))(r.tb)
	other := Must(c.Subscribe(r.ctx, queue.Subscription{Topic: "round_trip", Queue: "round_trip_copy", Selector: "k LIKE '😀%'"}))(r.tb)
	OK(r.tb, c.Publish(r.ctx, "round_trip", msgs...))
	r.receive(q, msgs)
	r.receive(other, msgs[4:5])
	r.count("Purge", len(msgs), Must(q.Purge(r.ctx))(r.tb))
}

// receive reads all that is visible, which must be the wanted messages, in order.
func (r roundTrip) receive(q *queue.Queue, want []queue.Outgoing) (got []queue.Message) {
	r.tb.Helper()
	for {
		page := Must(q.Read(r.ctx, queue.ReadOptions{Max: 100, Visibility: time.Hour}))(r.tb)
		if got = append(got, page...); len(page) == 0 || len(got) > len(want) {
			r.same(got, want)
			return got
		}
	}
}

func (r roundTrip) same(got []queue.Message, want []queue.Outgoing) {
	r.tb.Helper()
	r.count("the number of messages", len(want), int64(len(got)))
	for i, m := range got {
		if !bytes.Equal(m.Body, want[i].Body) || !maps.Equal(m.Headers, want[i].Headers) {
			r.tb.Fatalf("the message at index %d changed: its body has %d bytes for %d, and ends in %q; its headers are %.80q",
				i, len(m.Body), len(want[i].Body), m.Body[max(0, len(m.Body)-20):], m.Headers)
		}
	}
}

func (r roundTrip) count(what string, want int, got int64) {
	r.tb.Helper()
	if got != int64(want) {
		r.tb.Fatalf("%s = %d, want %d", what, got, want)
	}
}
