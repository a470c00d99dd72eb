package driver

import "time"

// CreateRequest names a queue to make.
type CreateRequest struct {
	Queue string
	// Unlogged and Partitioned are hints, which a driver may ignore.
	Unlogged    bool
	Partitioned bool
	// DryRun makes the call change nothing. It succeeds if the queue exists and
	// this client may send to it, or if this client could create it. Otherwise
	// the error names the missing privilege and the remedy.
	DryRun bool
}

// CreateResult has no fields yet.
type CreateResult struct{}

// ListRequest has no fields yet.
type ListRequest struct{}

// ListResult holds every queue.
type ListResult struct {
	Queues []QueueInfo
}

// QueueInfo describes a queue.
type QueueInfo struct {
	Name      string
	CreatedAt time.Time
	// Unlogged and Partitioned say whether the driver followed those hints.
	Unlogged    bool
	Partitioned bool
}

// DropRequest names a queue to remove.
type DropRequest struct {
	Queue string
}

// DropResult has no fields yet.
type DropResult struct{}

// SendRequest holds the messages of one or more callers.
type SendRequest struct {
	Queue    string
	Messages []Outgoing
	Tx       Tx
}

// SendResult holds one ID for each message, in request order.
type SendResult struct {
	IDs []int64
}

// ReadRequest asks for up to Max messages, for one or more callers.
type ReadRequest struct {
	Queue string
	Max   int
	// Visibility is at least a millisecond.
	Visibility time.Duration
	Tx         Tx
}

// ResultBytes limits the size of a [ReadResult] or [PeekResult], because 10,000
// bodies of 8 MiB would not fit in memory. Without its last body, a result must be
// smaller than this. A driver may stop sooner.
const ResultBytes = 64 << 20

// ReadResult holds the claimed messages, in reading order.
type ReadResult struct {
	Messages []Message
	// More says that the driver stopped short of Max, after at least one
	// message, while others may be visible: to bound the result's size, say.
	More bool
	// PollID is set in an empty result by a driver that sets
	// [WatchResult.PollID], to the same value for the same queue.
	PollID uint64
}

// SettleRequest names leased messages.
type SettleRequest struct {
	Queue  string
	Leases []Lease
	// Tx is never set for Unread.
	Tx Tx
	// NoWait makes the call fail with a [*LockedError] where it would wait for
	// long on another transaction's lock. It is never set together with Tx.
	NoWait bool
}

// SettleResult holds the outcome of each lease.
type SettleResult struct {
	// Held has one entry for each lease, in request order: true if the lease
	// held and the change was made, false if it was stale and nothing changed.
	Held []bool
	// IDs is for Move, and may be nil. It has one entry for each lease: the ID
	// that the message has in its new queue, or zero if the lease was stale.
	IDs []int64
}

// SetVisibilityRequest names leased messages and how long to hide them.
type SetVisibilityRequest struct {
	Queue      string
	Leases     []Lease
	Visibility time.Duration
	Tx         Tx
	// NoWait is as in [SettleRequest].
	NoWait bool
}

// PeekRequest asks for up to Max messages whose IDs are above After,
// which is not negative. Max is 1 to 10,000.
type PeekRequest struct {
	Queue string
	// Archived selects the archive in place of the queue.
	Archived bool
	After    int64
	Max      int
}

// PeekResult holds one page of messages.
type PeekResult struct {
	Messages []Message
	// Now is the store's clock. It may be zero if there are no messages.
	Now time.Time
}

// PurgeRequest names a queue to empty.
type PurgeRequest struct {
	Queue string
}

// PurgeResult counts the messages removed.
type PurgeResult struct {
	Removed int64
}

// PruneArchiveRequest names an archive to trim.
type PruneArchiveRequest struct {
	Queue string
	// OlderThan is zero to remove everything.
	OlderThan time.Duration
}

// PruneArchiveResult counts the messages removed.
type PruneArchiveResult struct {
	Removed int64
}

// MetricsRequest names a queue to measure.
type MetricsRequest struct {
	Queue string
}

// MetricsResult describes a queue, without its archive, at the instant Now.
type MetricsResult struct {
	// Every message is counted once: as Visible, as Delayed if it is hidden
	// and was never read, or as InFlight if it is hidden and was.
	Visible, Delayed, InFlight int64
	// Total counts the messages ever sent, published or moved to the queue. It
	// is never too low, and exact unless a send failed or was rolled back, or
	// the store crashed.
	Total int64
	// Oldest and Newest are the least and greatest enqueue times, and zero if
	// the queue is empty.
	Oldest, Newest time.Time
	// OldestVisible is the least VisibleAt among the visible messages, and
	// zero if there are none.
	OldestVisible time.Time
	// Now is the store's clock.
	Now time.Time
}

// FlushRequest has no fields yet.
type FlushRequest struct{}

// FlushResult has no fields yet.
type FlushResult struct{}

// CheckHealthRequest has no fields yet.
type CheckHealthRequest struct{}

// CheckHealthResult has no fields yet.
type CheckHealthResult struct{}

// WatchRequest names a queue to watch. Several watches of one queue may overlap.
type WatchRequest struct {
	Queue string
	// Wake is quick, never calls the driver, and is safe from any goroutine.
	Wake func()
	// Waiting reports whether a Read is waiting on the queue now, so that a
	// driver that polls can leave the others out. It is as quick and safe as
	// Wake. Nil means always.
	Waiting func() bool
}

// WatchResult holds the means to end a watch.
type WatchResult struct {
	// Stop ends the watch without waiting for the store. The core calls it
	// once, before Close.
	Stop func()
	// PollID, unless it is zero, says that the driver polls the queue, so that the
	// core need not. The driver then calls Wake at least once a second for as long
	// as the queue has a visible message, does not exist or cannot be polled.
	//
	// The value identifies the driver and the queue. The core relies on it only
	// after an empty Read with the same [ReadResult.PollID], since a wrapper may
	// send the two calls to different queues.
	PollID uint64
}

// MoveRequest names leased messages and what replaces them in another queue.
type MoveRequest struct {
	Queue  string
	Leases []Lease
	// To differs from Queue.
	To string
	// Messages has one entry for each lease.
	Messages []Outgoing
	// NoWait is as in [SettleRequest].
	NoWait bool
}
