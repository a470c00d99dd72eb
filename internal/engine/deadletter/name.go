package deadletter

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/limits"
)

// Name returns the name of a queue's default dead-letter queue.
func Name(queue string) string {
	if name := queue + "_dead"; limits.Portable(name) {
		return name
	}
	stem := strings.Map(func(r rune) rune {
		if limits.Portable(string(r)) {
			return r
		}
		return '_'
	}, strings.ToLower(queue))
	sum := sha256.Sum256([]byte(queue))
	suffix := fmt.Sprintf("_%x_dead", sum[:5])
	return stem[:min(len(stem), limits.Name-len(suffix))] + suffix
}

// QueueOf returns q's dead-letter queue, given the name that the caller chose, which may be empty.
func QueueOf(q *engine.Queue, name string) (*engine.Queue, error) {
	name = cmp.Or(name, Name(q.Name))
	if name == q.Name {
		return nil, fmt.Errorf("%w: queue %q cannot be its own dead-letter queue", driver.ErrInvalid, name)
	}
	dead := q.Queue(name)
	return &dead, engine.CheckPortable("dead-letter queue", name)
}
