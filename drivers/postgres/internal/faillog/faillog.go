// Package faillog keeps a background task that fails repeatedly from flooding the log.
package faillog

import (
	"log/slog"
	"sync"
	"time"
)

// Log logs the failures of one background task, at most once a minute.
type Log struct {
	mu     sync.Mutex
	logged time.Time
}

// Warn logs a failure, unless it logged one in the last minute.
func (f *Log) Warn(logger *slog.Logger, message string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.logged) >= time.Minute {
		f.logged = time.Now()
		logger.Warn(message, args...)
	}
}
