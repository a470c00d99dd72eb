// Package buffer holds the defaults and validation of buffered mode's options, so that a
// bad URL can be refused before its store is created.
package buffer

import (
	"cmp"
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
)

// Config is the options of buffered mode with their defaults filled in.
type Config struct {
	Buffered       bool
	BufferSize     int
	IdleWriteTime  time.Duration
	CloseTimeout   time.Duration
	DedupCacheSize int
}

// Configure validates the options, and uses the default for each nil pointer. Its error is
// a [driver.ErrInvalid] that says which option is wrong.
func Configure(buffered bool, size *int, idleWriteTime, closeTimeout *time.Duration, dedupCacheSize int) (Config, error) {
	c := Config{
		Buffered:       buffered,
		BufferSize:     *cmp.Or(size, new(16_384)),
		IdleWriteTime:  *cmp.Or(idleWriteTime, new(time.Minute)),
		CloseTimeout:   *cmp.Or(closeTimeout, new(10*time.Second)),
		DedupCacheSize: dedupCacheSize,
	}
	var rule string
	switch {
	case c.BufferSize < 0:
		rule = "buffer_size must not be negative (0 is no limit)"
	case c.DedupCacheSize < 0:
		rule = "dedup_cache_size must not be negative (0 is off)"
	case c.CloseTimeout < 0:
		rule = "close_timeout must not be negative (0 waits until all is written)"
	case c.IdleWriteTime != 0 && c.IdleWriteTime <= time.Second:
		rule = "idle_write_time must be more than 1s (or 0 for never)"
	case !buffered && (size != nil || idleWriteTime != nil || closeTimeout != nil || dedupCacheSize != 0):
		rule = "buffer_size, idle_write_time, close_timeout and dedup_cache_size need buffered=true"
	default:
		return c, nil
	}
	return Config{}, fmt.Errorf("%w: %s", driver.ErrInvalid, rule)
}
