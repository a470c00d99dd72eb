package release

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/testing/storetest"
)

func TestEveryStoreWithSettingsKeysAndGroupsOpensWhole(t *testing.T) {
	sampleKind{"testdata/features", fillFeatures, useFeatures}.check(t)
}

var (
	sampleSettings = queue.Settings{
		Paused: true, TTL: limits.Duration, ArchiveFor: time.Hour, Rate: queue.Rate{Count: 7, Per: time.Minute}, GroupConcurrency: 3,
	}
	sampleMetadata = map[string]string{"owner": "équipe"}
	sampleSchedule = queue.Schedule{
		Name: "leap", Cron: "0 3 29 2 *", Zone: "Europe/Berlin",
		Message: queue.Outgoing{Body: []byte("tick"), Headers: map[string]string{"kind": "report"}, Key: "tick", Group: "ticks"},
	}
	sampleKeys = []queue.Outgoing{{Key: "window", KeyWindow: limits.Duration}, {Key: "queued"}, {Key: "replace", Replace: true}}
)

// fillFeatures stores settings, metadata, a schedule, a key of each lifetime, and groups
// whose heads are retrying, running and ready.
func fillFeatures(t *testing.T, c *queue.Client, _ format) map[string]queue.Receipt {
	ctx := t.Context()
	configured := storetest.Must(c.Create(ctx, "configured"))(t)
	ok(t, configured.Configure(ctx, func(s *queue.Settings) { *s = sampleSettings }))
	ok(t, configured.EditMetadata(ctx, func(m map[string]string) error {
		maps.Copy(m, sampleMetadata)
		return nil
	}))
	ok(t, configured.Schedule(ctx, sampleSchedule))

	keys := storetest.Must(c.Create(ctx, "keys"))(t)
	ids := storetest.Must(keys.SendBatch(ctx, sampleKeys))(t)
	storetest.Must(keys.Cancel(ctx, ids[0]))(t)

	groups := storetest.Must(c.Create(ctx, "groups"))(t)
	sendPair := func(group string) {
		storetest.Must(groups.SendBatch(ctx, []queue.Outgoing{
			{Body: []byte(group + " head"), Group: group, TTL: limits.Duration}, {Body: []byte(group + " follower"), Group: group},
		}))(t)
	}
	sendPair("retrying")
	consuming, stop := context.WithCancel(ctx)
	defer stop()
	ok(t, groups.Consume(consuming, func(context.Context, queue.Message) error {
		stop()
		return queue.RetryAfter(limits.Duration, errors.New("sample failure"))
	}, queue.ConsumeOptions{Logger: slog.New(slog.DiscardHandler)}))
	sendPair("running")
	running := storetest.Must(groups.Read(ctx, queue.ReadOptions{Visibility: limits.Duration, Wait: time.Minute}))(t)
	sendPair("ready")
	return map[string]queue.Receipt{"groups": running[0].Receipt}
}

func useFeatures(t *testing.T, c *queue.Client, dir string, want contents) {
	ctx, configured := t.Context(), c.Queue("configured")
	settings, metadata := storetest.Must(configured.Settings(ctx))(t), storetest.Must(configured.Metadata(ctx))(t)
	schedules := storetest.Must(configured.Schedules(ctx))(t)
	for i := range schedules {
		schedules[i].Next = time.Time{}
	}
	if settings != sampleSettings || !maps.Equal(metadata, sampleMetadata) || !reflect.DeepEqual(schedules, []queue.Schedule{sampleSchedule}) {
		t.Errorf("%s: got %+v, %v and %+v", dir, settings, metadata, schedules)
	}

	keys := c.Queue("keys")
	sent := storetest.Must(keys.SendKeyed(ctx, sampleKeys...))(t)
	if m := storetest.Must(keys.Metrics(ctx))(t); !sent[0].Duplicate || !sent[1].Duplicate || sent[2].Duplicate || m.Length != 2 {
		t.Errorf("%s: sending the keys again gave %+v, and left %d messages", dir, sent, m.Length)
	}

	groups := c.Queue("groups")
	drain := func(want ...string) {
		t.Helper()
		var got []string
		for _, m := range storetest.Must(groups.Read(ctx, queue.ReadOptions{Max: 10}))(t) {
			got = append(got, string(m.Body))
			ok(t, groups.Delete(ctx, m.Receipt))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: read %q, want %q", dir, got, want)
		}
	}
	drain("ready head")
	drain("ready follower")
	ok(t, groups.Delete(ctx, want.Receipts["groups"]))
	drain("running follower")
	for _, m := range storetest.Must(groups.Peek(ctx, queue.PeekOptions{State: queue.Retrying}))(t) {
		storetest.Must(groups.Reschedule(ctx, 0, m.ID))(t)
	}
	drain("retrying head")
	drain("retrying follower")
}
