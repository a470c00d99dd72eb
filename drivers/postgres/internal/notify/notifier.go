package notify

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/oneq-go/queue/internal/throttle"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// A commit that includes a NOTIFY takes a server-wide lock. So notifications are sent
	// apart from the senders' transactions, with a gap after each. The gap grows with the
	// number of messages announced: at a low rate readers are waiting for each message, and
	// at a high rate they are busy anyway.
	gapPerMessage = 2 * time.Millisecond
	maxGap        = 24 * time.Millisecond
)

// Notifier sends notifications in the background, and merges the notifications that come
// close together. It is safe for concurrent use.
type Notifier struct {
	owner Owner
	send  func(ctx context.Context, channels []string) error

	mu       sync.Mutex
	pending  map[string]struct{}
	messages int
	running  bool
	log      throttle.Log
}

// NewNotifier returns a Notifier that calls send to run NOTIFY on a list of channels.
func NewNotifier(owner Owner, send func(ctx context.Context, channels []string) error) *Notifier {
	return &Notifier{owner: owner, send: send, pending: map[string]struct{}{}}
}

// Notify announces that a number of messages were committed to queues. The notification
// goes at once if none was sent recently, and otherwise when the gap ends, so the last
// message of a burst is always announced.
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

// take returns the pending queues and the gap to leave after notifying them. If it returns
// no queue, the calling goroutine must exit.
func (n *Notifier) take() (queues []string, gap time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	queues, gap = slices.Collect(maps.Keys(n.pending)), min(time.Duration(n.messages)*gapPerMessage, maxGap)
	clear(n.pending)
	n.messages, n.running = 0, len(queues) > 0
	return queues, gap
}

// sendPending runs until nothing is pending, even after the driver starts to close, so
// that a program that sends and exits still wakes its readers.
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
			n.log.Warn(n.owner.Life, n.owner.Logger, "oneq: cannot send wake-ups; other clients find the messages by polling", "error", err)
		}
		_ = wait.For(n.owner.Life, gap)
	}
}
