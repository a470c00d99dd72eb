package datastore

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/oneq-go/queue/driver"
)

// Options configure a driver. The zero value is synced mode under /oneq.
//
// The options of the buffer have go-dsqueue's defaults, and zero means what it
// does there. Three are therefore pointers, nil for the default: write
// BufferSize: new(0).
type Options struct {
	// Prefix is the key under which everything is kept. The default is /oneq.
	Prefix string

	// Buffered makes calls return before their changes are written. A crash
	// then loses recent sends, and recently deleted messages come again.
	Buffered bool
	// BufferSize is how many messages, of all queues together, gather before
	// they are written. The default is 16,384. Zero is no limit on their
	// number; 32 MiB of them are written in any case.
	BufferSize *int
	// IdleWriteTime is how long a queue goes without input or output before
	// the buffer is written. The default is a minute. It must be more than a
	// second, or zero for never.
	IdleWriteTime *time.Duration
	// CloseTimeout is how long Close tries to write the buffer. The default is
	// ten seconds. Zero waits until it is written.
	CloseTimeout *time.Duration
	// DedupCacheSize is how many recent bodies each queue remembers. A Send of
	// one of them stores nothing and returns the first message's ID, even if
	// that message is gone. Zero, the default, turns this off.
	DedupCacheSize int

	// Logger hears of corrupt records and of failed background writes. The
	// default is [slog.Default].
	Logger *slog.Logger
}

// Validate returns the [driver.ErrInvalid] that [New] would, for a caller that
// wants to know before it opens a store.
func (o Options) Validate() error {
	c := o.config()
	var rule string
	switch {
	case c.bufferSize < 0:
		rule = "buffer_size must not be negative (0 is no limit)"
	case c.dedupCacheSize < 0:
		rule = "dedup_cache_size must not be negative (0 is off)"
	case c.closeTimeout < 0:
		rule = "close_timeout must not be negative (0 waits until all is written)"
	case c.idleWriteTime != 0 && c.idleWriteTime <= time.Second:
		rule = "idle_write_time must be more than 1s (or 0 for never)"
	case !o.Buffered && (o.BufferSize != nil || o.IdleWriteTime != nil || o.CloseTimeout != nil || o.DedupCacheSize != 0):
		rule = "buffer_size, idle_write_time, close_timeout and dedup_cache_size need buffered=true"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", driver.ErrInvalid, rule)
}

// config is Options with the defaults filled in.
type config struct {
	buffered       bool
	bufferSize     int
	idleWriteTime  time.Duration
	closeTimeout   time.Duration
	dedupCacheSize int
	logger         *slog.Logger
}

func (o Options) config() config {
	return config{
		buffered:       o.Buffered,
		bufferSize:     *cmp.Or(o.BufferSize, new(16_384)),
		idleWriteTime:  *cmp.Or(o.IdleWriteTime, new(time.Minute)),
		closeTimeout:   *cmp.Or(o.CloseTimeout, new(10*time.Second)),
		dedupCacheSize: o.DedupCacheSize,
		logger:         cmp.Or(o.Logger, slog.Default()),
	}
}
