package driver

import "time"

// CreateRequest names a queue to make.
type CreateRequest struct {
	Queue string
	// Unlogged and Partitioned are hints, which a driver may ignore.
	Unlogged    bool
	Partitioned bool
	// Shards is a hint too: the number of parts to spread the queue over, up to 64.
	// Zero means one. Order and priority then hold only within a part and within a group.
	Shards int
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
	// Shards is the number of the queue's parts, or zero if it has only one.
	Shards int
}

// DropRequest names a queue to remove.
type DropRequest struct {
	Queue string
}

// DropResult has no fields yet.
type DropResult struct{}

// SendRequest holds the messages of one or more callers.
type SendRequest struct {
	Queue string
	// Messages is empty only if Swap or HoldKeys is set.
	Messages []Outgoing
	Tx       Tx
	// Swap changes a record in the same commit. If the record's version differs, nothing
	// changes and no message is stored. It needs [Features.Records].
	//
	// A request with both Swap and Tx has no messages. The swap then commits by itself,
	// so that the transaction blocks nobody, and must not wait for a connection that the
	// caller may hold. A store with one writer makes it inside the transaction.
	Swap *Swap
	// HoldKeys takes those of these keys that are free, each for its Remaining time and with no
	// holder. Their names differ, and the request has nothing else. It needs [Features.Keys].
	HoldKeys []HeldKey
	// Copies says that the messages were accepted before, and come from Resend or from another
	// store. A driver that drops repeated bodies must keep these. Any other can ignore it.
	Copies bool
	// NoWait makes the call fail with a [*LockedError] where it would wait for long for a
	// key. It is set only if the request has keys, and never together with Tx.
	NoWait bool
}

// SendResult holds one ID for each message, in request order.
type SendResult struct {
	// IDs has the holder's ID for a duplicate. It is empty if a Swap failed.
	IDs []int64
	// Duplicate says for each message whether it was a duplicate. It may be nil if none was.
	Duplicate []bool
	// Swapped says that the request's Swap was made.
	Swapped bool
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
	// Tx is set for Unread only with [Features.Notes].
	Tx Tx
	// NoWait makes the call fail with a [*LockedError] where it would wait for
	// long on another transaction's lock. It is never set together with Tx.
	NoWait bool
	// Delay is for Unread. If it is not zero, the messages stay hidden for that long from
	// now. It needs [Features.Notes], but no migration.
	Delay time.Duration
	// Note is for Unread. If it is not nil, it replaces each message's note. It needs
	// [Features.Notes].
	Note *Note
	// HoldGroup is for Delete. A head that it deletes counts toward its group's heads
	// until the visibility time that it had, since a handler may still be running. It
	// needs [Features.Groups].
	HoldGroup bool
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
	// Note, if it is not nil, replaces each message's note. It needs [Features.Notes].
	Note *Note
	// Peeked says that the leases are from Peek, so that a message may be blocked. Such a
	// message stays blocked, and gets the new time as the end of its own delay. It needs
	// [Features.Groups].
	Peeked bool
}

// PeekRequest asks for up to Max messages whose IDs are above After,
// which is not negative. Max is 1 to 10,000.
type PeekRequest struct {
	Queue string
	// Archived selects the archive in place of the queue.
	Archived bool
	After    int64
	Max      int
	// Exact asks only for the message whose ID is After + 1, and Max is 1. The cost must
	// not grow with the queue, also if there is no such message. It needs [Features.PeekExact].
	Exact bool
	// Tx is set only with Exact or ListRecords. With Exact, Peek sees what a settling call
	// in the transaction would see, the transaction's own changes included. With ListRecords
	// it sees the committed records, does not wait for a connection that the caller may
	// hold, and leaves the transaction usable after an error.
	Tx Tx

	// List, unless it is zero, asks for something other than messages. Archived, After
	// and Exact are then not set.
	List Listing
	// AfterName is for ListKeys and ListGroups. The page starts after this name, which need not exist.
	AfterName string
	// Name is for ListRecords. Unless it is empty, only that record is wanted.
	Name string
	// MaxAge is for ListRecords. It allows an answer that was true so long ago, as long as
	// it includes this client's own changes. The core asks about once a second for each queue
	// that it reads, so a driver for a server should refresh all queues with one statement.
	// With MaxAge, a missing queue may have no records in place of an error.
	MaxAge time.Duration
}

// Listing is what a Peek can return in place of messages.
type Listing int

const (
	// ListRecords asks for all the records, in any order, whatever Max is. It needs
	// [Features.Records], and no migration: a store that has none has no records.
	ListRecords Listing = iota + 1
	// ListKeys asks for up to Max held keys, in byte order. It needs [Features.Keys].
	ListKeys
	// ListGroups asks for up to Max groups, in byte order. It needs [Features.Groups].
	ListGroups
)

// PeekResult holds one page of messages, or what the request's List asked for.
type PeekResult struct {
	Messages []Message
	// Now is the store's clock. It may be zero if the result has no messages and no
	// records, except after ListRecords without MaxAge.
	Now time.Time

	Records []Record
	// Upkeep is set after ListRecords with no Name, if the queue has used keys or groups
	// and the driver has work to do for them.
	Upkeep Upkeep

	Keys   []HeldKey
	Groups []Group
	// Next is the AfterName for the next page of keys or groups, and empty after the last.
	// A page before the last may be short or empty.
	Next string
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
	// Archived asks for [MetricsResult.Archived] alone. It needs [Features.CountArchive].
	Archived bool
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
	// Retrying counts those of InFlight whose [Note] has their own read count.
	Retrying int64
	// Blocked counts those of Delayed that are followers in a [Group], and OldestBlocked is
	// the least of their enqueue times.
	Blocked       int64
	OldestBlocked time.Time
	// Archived counts the messages in the archive, if the request asked for it.
	Archived int64
}

// MigrateRequest asks for every step of the store's migration.
type MigrateRequest struct {
	// Grant, unless it is empty, names a role that is to use every feature, on every queue
	// that exists or is made later, with no right to change the schema. It is any text.
	// A store without roles refuses it with [ErrInvalid], as does one that lacks this role.
	Grant string
}

// MigrateResult names the steps that the call applied.
type MigrateResult struct {
	Applied []string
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
	// Messages has one entry for each lease. Their keys are Optional.
	Messages []Outgoing
	// NoWait is as in [SettleRequest].
	NoWait bool
}
