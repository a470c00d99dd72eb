package postgres

import (
	"log/slog"
	"sync"
	"time"
)

// failureLog logs the failures of one background task, at most once a minute.
type failureLog struct {
	mu     sync.Mutex
	logged time.Time
}

func (f *failureLog) warn(logger *slog.Logger, message string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.logged) >= time.Minute {
		f.logged = time.Now()
		logger.Warn(message, args...)
	}
}
