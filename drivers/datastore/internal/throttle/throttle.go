// Package throttle keeps a lasting failure from flooding the log.
package throttle

import (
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

// Warn logs a failure. The message must be one of a fixed set.
func (l *Log) Warn(logger *slog.Logger, message string, err error) {
	omitted, due := l.count(message)
	switch {
	case !due:
	case omitted > 0:
		logger.Warn(message, slog.Any("error", err), slog.Int("omitted", omitted))
	default:
		logger.Warn(message, slog.Any("error", err))
	}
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
