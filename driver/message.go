package driver

import "time"

// Outgoing is a message to store.
type Outgoing struct {
	// Body is any bytes, up to 8 MiB. It must come back exactly.
	Body []byte
	// Headers are UTF-8 without NUL, keys are not empty, and all must come back
	// exactly. Users' keys and values take up to 64 KiB. The core may add
	// 16 KiB under keys that start with "oneq-", such as a dead letter's
	// failure record, which a driver stores like any other.
	Headers map[string]string
	// Delay is how long the message stays hidden after it is stored.
	Delay time.Duration
	// Priority is one of the five.
	Priority Priority
	// Key, unless it is nil, is the key that the message asks for. It needs [Features.Keys].
	Key *Key
	// Group, unless it is empty, names the [Group] that the message joins. It needs
	// [Features.Groups].
	Group string
}

// Message is a stored message.
type Message struct {
	// Lease holds the ID and the read count. After a Read, the count includes
	// that Read.
	Lease
	EnqueuedAt time.Time
	// VisibleAt is when the message became or becomes visible. After a Read it
	// is the end of the lease. For a blocked message it is the end of its own delay.
	VisibleAt time.Time
	// ArchivedAt is zero for a message that is not in the archive.
	ArchivedAt time.Time
	Priority   Priority
	Headers    map[string]string
	Body       []byte
	// ReadyAt is set by Read, to the visibility time that the message had before. It
	// may be zero without [Features.Notes].
	ReadyAt time.Time
	// Note is nil if the message has none.
	Note *Note
	// Blocked says that the message is a follower in its [Group]. It is false in the archive.
	Blocked bool
}

// Lease identifies a message as one Read left it. It holds, even past the
// visibility time and across restarts, until the message is read again or is
// gone. After that it never holds again, unless that Read is undone.
//
// Peek returns each queued message's current Lease, and Delete and Move must
// accept it even when ReadCount is zero: that is how messages are redriven, or
// moved to another store. With [Features.Notes], so must Archive and
// SetVisibility. A stale lease may hold any values at all.
type Lease struct {
	ID        int64
	ReadCount int
	// Token keeps a lease from matching another message with the same ID and
	// read count, such as one in a queue that was dropped and created again, or
	// in another store. A random number drawn when the queue is
	// created will do. An archived message needs none.
	Token uint64
}
