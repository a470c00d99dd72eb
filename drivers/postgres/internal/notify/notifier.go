package notify

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/oneq-go/queue/drivers/postgres/internal/faillog"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// A commit that notifies takes a lock that the whole server shares, so no
	// sender's commit does, and a client leaves a gap after each notification. The
	// gap grows with the messages announced: in a trickle readers are waiting
	// for each one, and in a flood they are busy.
	gapPerMessage = 2 * time.Millisecond
	maxGap        = 24 * time.Millisecond
)

// notifier holds the queues that have news to announce.
type Notifier struct {
	owner Owner
	send  func(ctx context.Context, channels []string) error

	mu       sync.Mutex
	pending  map[string]struct{}
	messages int
	running  bool
	log      faillog.Log
}

// NewNotifier returns a Notifier that calls send to run NOTIFY on a list of channels.
func NewNotifier(owner Owner, send func(ctx context.Context, channels []string) error) *Notifier {
	return &Notifier{owner: owner, send: send, pending: map[string]struct{}{}}
}

// notify announces committed messages: at once after a quiet spell, and
// otherwise when the gap ends, so the last of a burst is never left out.
func (n *Notifier) Notify(messages int, queues ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, queue := range queues {
		n.pending[queue] = struct{}{}
	}
	n.messages += messages
	if !n.running {
		n.running = true
		n.owner.Background.Go(n.sendPending)
	}
}

// take returns the pending queues and the gap to leave after them.
// With none, the goroutine that asked must end.
func (n *Notifier) take() (queues []string, gap time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	queues, gap = slices.Collect(maps.Keys(n.pending)), min(time.Duration(n.messages)*gapPerMessage, maxGap)
	clear(n.pending)
	n.messages, n.running = 0, len(queues) > 0
	return queues, gap
}

// announce outlasts the driver's life until nothing is pending, so that a
// program that sends and exits still wakes its readers.
func (n *Notifier) sendPending() {
	for queues, gap := n.take(); len(queues) > 0; queues, gap = n.take() {
		var names []string
		for _, queue := range queues {
			names = append(names, channels(queue)...)
		}
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		err := n.send(ctx, names)
		cancel()
		if err != nil {
			n.log.Warn(n.owner.Logger, "oneq: cannot send wake-ups; other clients find the messages by polling", "error", err)
		}
		_ = wait.For(n.owner.Life, gap)
	}
}
