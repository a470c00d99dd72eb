package queue

import (
	"context"
	"time"

	"github.com/oneq-go/queue/internal/engine/rate"
	"github.com/oneq-go/queue/internal/engine/settings"
)

// Settings are stored with a queue. A change takes effect at once in the client that made it,
// and within two seconds in every other. The zero value is the default.
type Settings struct {
	// Paused makes Reads return nothing. Sending and settling go on.
	Paused bool
	// TTL applies to every message that has no [Outgoing.TTL], also those already in the queue.
	// Zero means that they never expire.
	TTL time.Duration
	// ArchiveFor is how long archived messages are kept. Zero means for ever.
	ArchiveFor time.Duration
	// Rate limits deliveries, over all processes.
	Rate Rate
	// GroupConcurrency is how many messages of one group may be out at once, up to 10,000.
	// Zero means one. Above one, groups keep their turns but not their order.
	GroupConcurrency int
}

// Rate allows Count deliveries in any period of length Per. The zero value is no limit.
type Rate struct {
	Count int
	Per   time.Duration
}

func settingsOf(s settings.Settings) Settings {
	return Settings{Paused: s.Paused, TTL: s.TTL, ArchiveFor: s.ArchiveFor, Rate: Rate(s.Rate), GroupConcurrency: s.GroupConcurrency}
}

// Settings returns the queue's settings as they are stored now.
func (q *Queue) Settings(ctx context.Context) (Settings, error) {
	s, err := q.engine.Settings(ctx)
	return settingsOf(s), err
}

// Configure changes the queue's settings. It calls change with the stored ones, and again if
// another process changes them meanwhile, so the fields that change leaves alone stay as they are.
func (q *Queue) Configure(ctx context.Context, change func(*Settings)) error {
	if change == nil {
		return q.engine.Configure(ctx, "configure", nil)
	}
	return q.engine.Configure(ctx, "configure", func(stored *settings.Settings) {
		s := settingsOf(*stored)
		change(&s)
		*stored = settings.Settings{Paused: s.Paused, TTL: s.TTL, ArchiveFor: s.ArchiveFor, Rate: rate.Limit(s.Rate), GroupConcurrency: s.GroupConcurrency}
	})
}

// Pause sets [Settings.Paused]. Handlers that are running finish.
func (q *Queue) Pause(ctx context.Context) error {
	return q.engine.Configure(ctx, "pause", func(s *settings.Settings) { s.Paused = true })
}

// Resume undoes [Queue.Pause].
func (q *Queue) Resume(ctx context.Context) error {
	return q.engine.Configure(ctx, "resume", func(s *settings.Settings) { s.Paused = false })
}

// Metadata returns the texts that programs have stored with the queue, such as its owner. They
// have no effect on sending or reading. Package sqsapi owns the keys that start with "sqs.".
func (q *Queue) Metadata(ctx context.Context) (map[string]string, error) {
	return q.engine.Metadata(ctx)
}

// EditMetadata changes the queue's metadata, as [Queue.Configure] changes its settings. If change
// returns an error, nothing is stored. All of it together may take 256 KiB as JSON.
func (q *Queue) EditMetadata(ctx context.Context, change func(map[string]string) error) error {
	return q.engine.EditMetadata(ctx, change)
}
