package datastore

import (
	"log/slog"
	"time"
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

	// Logger hears of corrupt records and of failures in the background. The
	// default is [slog.Default].
	Logger *slog.Logger
}
