// Package throttle keeps a lasting failure from flooding the log.
package throttle

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const interval = time.Minute

// Log writes each message at most once a minute. Its zero value is ready, and
// it is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	seen map[string]occurrences
}

type occurrences struct {
	logged  time.Time
	omitted int
}

// Warn logs a warning, with the number of its repeats that were omitted since it was last
// logged. The message must be one of a fixed set.
func (l *Log) Warn(ctx context.Context, logger *slog.Logger, message string, args ...any) {
	omitted, due := l.count(message)
	if !due {
		return
	}
	if omitted > 0 {
		args = append(args[:len(args):len(args)], "omitted", omitted)
	}
	logger.WarnContext(ctx, message, args...)
}

func (l *Log) count(message string) (omitted int, due bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen == nil {
		l.seen = map[string]occurrences{}
	}
	last, ok := l.seen[message]
	if ok && time.Since(last.logged) < interval {
		last.omitted++
		l.seen[message] = last
		return 0, false
	}
	l.seen[message] = occurrences{logged: time.Now()}
	return last.omitted, true
}
