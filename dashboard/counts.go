package dashboard

import (
	"context"
	"slices"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

const (
	// historySpan is how far back the charts go.
	historySpan = 10 * time.Minute
	// rateSpan is the time over which a rate is averaged, if the samples reach back that far.
	rateSpan = 8 * time.Second
	// A ready message that has waited for longWait, or a blocked one for longBlock, is a sign of trouble.
	longWait, longBlock = time.Minute, 5 * time.Minute
)

// counts are a queue's metrics, with the samples that viewers have caused before them.
type counts struct {
	queue.Metrics
	// history is shared between requests, so it is never changed in place.
	history []sample
}

type sample struct {
	at                   time.Time
	total, length, ready int64
	// in and out are in messages a second. The first sample has none.
	in, out float64
	rated   bool
}

func (s *reads) loadCounts(ctx context.Context, name string, last counts) (counts, error) {
	m, err := s.client.Queue(name).Metrics(ctx)
	if err != nil {
		return counts{}, err
	}
	return counts{m, addSample(last.history, sample{at: m.ScrapedAt, total: m.Total, length: m.Length, ready: m.Visible})}, nil
}

func addSample(history []sample, now sample) []sample {
	// A total that falls is that of a new queue with the same name.
	history = slices.DeleteFunc(slices.Clone(history), func(s sample) bool {
		return now.at.Sub(s.at) > historySpan || !s.at.Before(now.at) || s.total > now.total
	})
	for _, old := range slices.Backward(history) {
		span := now.at.Sub(old.at)
		if now.rated && span > rateSpan {
			break
		}
		if span >= time.Second {
			in := now.total - old.total
			now.in, now.out, now.rated = float64(in)/span.Seconds(), float64(max(0, in-(now.length-old.length)))/span.Seconds(), true
		}
	}
	return append(history, now)
}

// of returns the number of messages in a state, or in the queue if the state is empty.
func (c counts) of(state queue.State) int64 {
	switch state {
	case queue.Ready:
		return c.Visible
	case queue.Running:
		return c.InFlight - c.Retrying
	case queue.Retrying:
		return c.Retrying
	case queue.Delayed:
		return c.Delayed - c.Blocked
	case queue.Blocked:
		return c.Blocked
	}
	return c.Length
}

func (c counts) latest() (s sample) {
	if len(c.history) > 0 {
		s = c.history[len(c.history)-1]
	}
	return s
}

// health sums a queue up in a word or two.
type health struct {
	Text, Detail string
	// Tone is a class of the style sheet: bad, warn, good or quiet.
	Tone string
}

// summary is what the list and a queue's own pages show about it.
type summary struct {
	Name, Link string
	// SQSName is the name that SQS clients use, if that is another.
	SQSName  string
	settings result[queue.Settings]
	counted  result[counts]
	// Dead is its dead-letter queue, if that exists and the viewer may see it.
	Dead *summary
	// Source is a queue whose dead letters it holds, on the same conditions.
	Source string
	// DeadHidden says that the viewer may not see its dead-letter queue, whether or not that exists.
	DeadHidden bool
	// unreadPolicy is set if it has no default dead-letter queue, and its redrive policy has not been read.
	unreadPolicy *redriveTarget
}

// deadUncounted reports whether the queue may have dead letters that have not been counted yet.
func (s *summary) deadUncounted() bool {
	return s.unreadPolicy != nil || s.Dead != nil && !s.Dead.Counted()
}

// deadFailed reports whether the store failed to say how many dead letters the queue has.
func (s *summary) deadFailed() bool {
	return s.unreadPolicy != nil && s.unreadPolicy.failed || s.Dead != nil && s.Dead.counted.Err != nil
}

// Paused reports whether the queue is known to be paused.
func (s *summary) Paused() bool { return s.settings.Value.Paused }

// Counted reports whether the queue has been counted yet.
func (s *summary) Counted() bool { return !s.counted.At.IsZero() }

// CountedAt is when the last count began.
func (s *summary) CountedAt() time.Time { return s.counted.At }

// Outdated reports whether the count is old enough for its age to be worth a mention.
func (s *summary) Outdated() bool { return s.Counted() && time.Since(s.counted.At) > 5*maxAge }

// Count returns the number of messages in a state, or in the queue if the state is empty.
func (s *summary) Count(state queue.State) int64 { return s.counted.Value.of(state) }

// Wait is how long the oldest ready message has been ready.
func (s *summary) Wait() time.Duration { return s.counted.Value.OldestVisibleAge }

// In is the rate at which messages arrive, as text.
func (s *summary) In() string { return s.counted.Value.latest().rate(inRate) }

// Out is the rate at which messages leave, as text.
func (s *summary) Out() string { return s.counted.Value.latest().rate(outRate) }

func (s sample) rate(measure func(sample) float64) string {
	if !s.rated {
		return "–"
	}
	return compact(measure(s))
}

// Health names the queue's worst trouble.
func (s *summary) Health() health {
	c := s.counted.Value
	switch {
	case s.counted.Err != nil || isOutage(s.settings.Err):
		return health{"Unknown", "The store failed to count this queue, or to give its settings. The dashboard keeps trying.", "bad"}
	case s.Paused():
		return health{"Paused", "Readers get nothing until the queue is resumed.", "warn"}
	case !s.Counted():
		return health{"Counting…", "The first count has not ended yet.", "quiet"}
	case s.Source != "" && c.Length > 0:
		return health{"Dead letters", "These messages used up their attempts.", "warn"}
	case c.OldestVisibleAge >= longWait && c.of(queue.Running) == 0 && c.latest().out == 0:
		return health{"Stalled", "Messages have waited for over a minute, and none is being handled.", "bad"}
	case c.OldestVisibleAge >= longWait:
		return health{"Behind", "Messages wait for over a minute before they are read.", "bad"}
	case c.OldestBlockedAge >= longBlock:
		return health{"Slow group", "A message has waited for over five minutes behind others of its group.", "warn"}
	case c.Retrying > 0:
		return health{"Retrying", "Messages have failed, and wait for another attempt.", "warn"}
	case s.Dead != nil && s.Dead.Count("") > 0:
		return health{"Dead letters", "Messages have used up their attempts.", "warn"}
	case s.deadFailed():
		return health{"Unknown", "The store failed to find or count this queue's dead letters. The dashboard keeps trying.", "bad"}
	case s.deadUncounted():
		return health{"Counting…", "Its dead letters have not been counted yet.", "quiet"}
	case c.Length == 0 && c.latest().in == 0:
		return health{"Idle", "The queue is empty.", "quiet"}
	case s.DeadHidden:
		return health{"Keeping up", "No message has waited for long or is retrying.", "quiet"}
	}
	return health{"Healthy", "No message has waited for long or is failing.", "good"}
}

// summarize reads the summaries of queues that the viewer may see. All the reads start before
// the first wait, so that the page waits only once.
func (r *request) summarize(names ...string) []*summary {
	targets := r.reads.redriveTargets.get(r.r.Context(), struct{}{}).Value
	sources := map[string][]string{}
	for _, name := range r.names {
		for _, dead := range []string{queue.DeadLetterName(name), targets[name].name} {
			if dead != "" {
				sources[dead] = append(sources[dead], name)
			}
		}
	}
	var waits []func()
	start := func(name string) *summary {
		s := &summary{Name: name, Link: r.queueLink(name)}
		if i := slices.IndexFunc(sources[name], func(source string) bool { return r.may(View, source) }); i >= 0 {
			s.Source = sources[name][i]
		}
		cell := r.reads.counts.refresh(name)
		waits = append(waits, func() { s.counted = r.reads.counts.await(r.r.Context(), cell) })
		return s
	}
	all := make([]*summary, len(names))
	for i, name := range names {
		s, cell := start(name), r.reads.settings.refresh(name)
		waits = append(waits, func() { s.settings = r.reads.settings.await(r.r.Context(), cell) })
		if sqsname.MayBeMapped(name) {
			cell := r.reads.metadata.refresh(name)
			waits = append(waits, func() { s.SQSName = sqsname.In(r.reads.metadata.await(r.r.Context(), cell).Value, name) })
		}
		dead := sqsname.DeadLetterQueue(name, targets[name].name, r.exists)
		if !r.may(View, dead) {
			// A dead-letter queue rarely has one of its own, so nobody is expected to allow that.
			s.DeadHidden = s.Source == ""
		} else if r.exists(dead) {
			s.Dead = start(dead)
		} else if target := targets[name]; target.readAt.IsZero() {
			s.unreadPolicy = &target
		}
		all[i] = s
	}
	for _, wait := range waits {
		wait()
	}
	return all
}

// queueLink returns the URL of the first page of a queue that the viewer may open.
func (r *request) queueLink(name string, pairs ...string) string {
	route := "counts"
	if r.may(ViewMessages, name) {
		route = "messages"
	}
	return link(route, append(pairs, "queue", name)...)
}
