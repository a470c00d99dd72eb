package postgres

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oneq-go/queue/internal/wait"
)

const (
	// A commit that notifies takes a lock that the whole server shares, so no
	// sender's commit does, and a client leaves a gap after each notification. The
	// gap grows with the messages announced: in a trickle readers are waiting
	// for each one, and in a flood they are busy.
	gapPerMessage = 2 * time.Millisecond
	maxGap        = 24 * time.Millisecond
	// notifyTimeout also bounds how long the last notification can hold up Close.
	notifyTimeout = time.Second
	// maxChannel is the most bytes that the server takes in a channel's name.
	maxChannel = 63
)

// channels returns the channels on which pgmq announces a queue's inserts. Some
// of its versions keep the case of the name, and the others do not.
func channels(queue string) []string {
	names := slices.Compact([]string{"pgmq.q_" + strings.ToLower(queue) + ".INSERT", "pgmq.q_" + queue + ".INSERT"})
	return slices.DeleteFunc(names, func(name string) bool { return len(name) > maxChannel })
}

// notifier holds the queues that have news to announce.
type notifier struct {
	mu       sync.Mutex
	pending  map[string]struct{}
	messages int
	running  bool
	log      failureLog
}

// notify announces committed messages: at once after a quiet spell, and
// otherwise when the gap ends, so the last of a burst is never left out.
func (s *store) notify(messages int, queues ...string) {
	if s.options.PollOnly {
		return
	}
	n := &s.notifier
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.pending == nil {
		n.pending = map[string]struct{}{}
	}
	for _, queue := range queues {
		n.pending[queue] = struct{}{}
	}
	n.messages += messages
	if !n.running {
		n.running = true
		s.background.Go(s.announce)
	}
}

// take returns the pending queues and the gap to leave after them.
// With none, the goroutine that asked must end.
func (n *notifier) take() (queues []string, gap time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	queues, gap = slices.Collect(maps.Keys(n.pending)), min(time.Duration(n.messages)*gapPerMessage, maxGap)
	clear(n.pending)
	n.messages, n.running = 0, len(queues) > 0
	return queues, gap
}

// announce outlasts the driver's life until nothing is pending, so that a
// program that sends and exits still wakes its readers.
func (s *store) announce() {
	for queues, gap := s.notifier.take(); len(queues) > 0; queues, gap = s.notifier.take() {
		var names []string
		for _, queue := range queues {
			names = append(names, channels(queue)...)
		}
		ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
		err := s.run(ctx, nil, statement{
			sql:  "SELECT count(pg_notify(channel, '')) FROM unnest($1::text[]) channel",
			args: []any{names},
			scan: into(new(int64)),
		})
		cancel()
		if err != nil {
			s.notifier.log.warn(s.options.Logger, "oneq: cannot send wake-ups; other clients find the messages by polling", "error", err)
		}
		_ = wait.For(s.life, gap)
	}
}
