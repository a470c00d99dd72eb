package dashboard

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/oneq-go/queue"
)

func TestSavingSettingsUndoesNobodyElsesChange(t *testing.T) {
	f := newFixture(t, Options{})
	q := f.fill("q", 0, queue.Outgoing{})
	f.ok(q.Configure(t.Context(), func(s *queue.Settings) { s.Paused, s.TTL = true, time.Hour }))
	// The form was opened while the time to live was still a minute.
	f.post("settings?queue=q&ttl=1m&shown_ttl=1m&archive_for=7d").follow().is(http.StatusOK, "Saved", `value="7d"`, `value="1h"`)
	got, err := q.Settings(t.Context())
	if want := (queue.Settings{Paused: true, TTL: time.Hour, ArchiveFor: 7 * day}); err != nil || got != want {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
}

func TestRedriveSkipsWhatItCannotMoveAndCountsNoQueue(t *testing.T) {
	f := newFixture(t, Options{})
	for _, name := range []string{"a", "b", "dropped"} {
		f.ok(f.fill(name, 3, queue.Outgoing{}).Consume(t.Context(), func(context.Context, queue.Message) error {
			return queue.Permanent(errors.New("no"))
		}, queue.ConsumeOptions{UntilEmpty: true, DeadLetter: "shared", Logger: slog.New(slog.DiscardHandler)}))
	}
	f.ok(f.client.Drop(t.Context(), "dropped"))
	_, err := f.client.Queue("shared").Read(t.Context(), queue.ReadOptions{})
	f.ok(err)

	counts := f.store.counts.Load()
	res := f.post("apply?queue=shared&verb=redrive&all=1&through=9")
	if f.store.counts.Load() != counts {
		t.Error("a step counted a queue, which takes long if the queue is large")
	}
	res.follow().is(http.StatusOK, "Redrove 5 messages. Skipped 4")
	for name, want := range map[string]int64{"a": 2, "b": 3, "shared": 4} {
		if m, err := f.client.Queue(name).Metrics(t.Context()); err != nil || m.Length != want {
			t.Errorf("%s has %d messages (%v), want %d", name, m.Length, err, want)
		}
	}
}

func TestAStepThatFailsWaitsForTheViewer(t *testing.T) {
	f := newFixture(t, Options{})
	f.fill("q", stepLength+1, queue.Outgoing{})
	f.post("apply?queue=q&verb=cancel&all=1&first=1&through=501").is(http.StatusOK, "data-continue", "500 messages", `value="99"`)
	const next = "apply?queue=q&verb=cancel&all=1&first=1&through=501&after=500&changed=500"
	f.store.down.Store(true)
	f.post(next).is(http.StatusServiceUnavailable, `name="after" value="500"`, "Continue").lacks("data-continue")
	f.store.down.Store(false)
	f.post(next).follow().is(http.StatusOK, "Cancelled 501 messages", "The queue is empty")
}
