// Package driver defines what a storage backend implements to serve package
// queue. Programs that only use queues never need it.
//
// A driver stores; the core does the rest. It validates input, batches
// concurrent calls, waits, retries, matches selectors and runs consumers, so a
// driver does none of that. docs/contributing/writing-a-driver.md is the guide, and package
// conformance checks the result.
//
// # What a driver may assume
//
//   - Input is valid. Queue and topic names are 1 to 47 of a-z, 0-9 and _
//     (but see [Features.ForeignNames]). Durations are whole milliseconds,
//     from zero to ten years. A request holds 1 to 10,000 items and at most
//     about 64 MiB.
//   - No request names the same message ID twice.
//   - A method or field that depends on a feature is used only if
//     [Driver.Features] declares it.
//   - A result that comes with an error is ignored.
//   - Close is called once, after every other call has returned.
//
// # What a driver must keep
//
//   - Methods are safe for concurrent use, return once their context ends,
//     and never wait for a message.
//   - A change that a method reports is as durable as the store's own commit.
//   - A request's slices and maps are the caller's: do not change them, or
//     keep them past the call. A result's become the caller's, who may write
//     or append to them.
//   - Time is the store's clock, to the millisecond or finer. A deadline is
//     rounded up, never down; a zero delay or visibility means now.
//   - A call on a missing queue fails with [ErrNoQueue]. The store's own
//     errors stay reachable by errors.As, and none shows a password.
//   - A store in a newer or foreign format is refused with [ErrFormat].
//   - A failure of the store fails that call only. The next call tries again.
//
// # Growth
//
// Later releases may add fields to any struct here, and methods to [Driver]
// with a default in [Base]. Write structs with field names and embed Base, and
// the driver keeps compiling and working.
package driver

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// Driver is a store of queues. An implementation embeds [Base]. A wrapper
// embeds the Driver that it wraps, so that the optional methods pass through.
type Driver interface {
	// Create makes a queue. If it exists, Create succeeds and leaves its
	// messages and kind alone. Many processes may call it at once.
	Create(context.Context, CreateRequest) (CreateResult, error)

	// List returns every queue, in any order.
	List(context.Context, ListRequest) (ListResult, error)

	// Drop removes a queue with its messages, archive, total, subscription, records and keys.
	Drop(context.Context, DropRequest) (DropResult, error)

	// Send stores all the messages or none. Their IDs are positive, rise in
	// request order and above those of every Send that has returned, and are
	// never used again in this queue, not after a crash either.
	//
	// An error that wraps ErrNotStored, ErrInvalid or ErrTooLarge promises that
	// nothing was stored. After ErrNotStored the core retries. After ErrInvalid
	// or ErrTooLarge it splits the batch by caller and sends the parts separately,
	// so use those two whenever one message may be the cause.
	Send(context.Context, SendRequest) (SendResult, error)

	// Read claims visible messages: in one atomic step it hides each for the
	// visibility time and raises its read count. No other Read, in any
	// process, gets it until then, and it then returns with no further write.
	//
	// Messages are taken and returned by priority, most urgent first, then by
	// the time they became visible, then by ID. Read may pass over a message
	// that another call has locked and, for up to a second, one whose commit
	// was slow. Otherwise it returns fewer than Max only when no more are
	// visible, or with More set.
	Read(context.Context, ReadRequest) (ReadResult, error)

	// Unread undoes a Read whose caller left. Each message gets back its
	// former read count and is visible at once, no later in the order than it
	// was. Its enqueue time is a good visibility time to give it. See
	// [SettleRequest.Delay] for the exception.
	Unread(context.Context, SettleRequest) (SettleResult, error)

	// Delete removes the messages whose leases hold.
	Delete(context.Context, SettleRequest) (SettleResult, error)

	// Archive moves the messages whose leases hold to the queue's archive,
	// with all their fields. Each is always in exactly one of the two.
	Archive(context.Context, SettleRequest) (SettleResult, error)

	// SetVisibility hides the messages whose leases hold until the given time
	// from now. Their leases and read counts stay as they are.
	SetVisibility(context.Context, SetVisibilityRequest) (SettleResult, error)

	// Peek returns messages, hidden ones too, in ID order and changes nothing.
	// It may return fewer than Max, but none only when none are left.
	Peek(context.Context, PeekRequest) (PeekResult, error)

	// Purge removes every message of a queue, hidden ones too, and frees its keys. It leaves
	// the archive, the total, the subscription and the records, and IDs go on rising. It may work
	// in steps, so a message sent meanwhile may stay, and after an error some
	// messages may be gone.
	Purge(context.Context, PurgeRequest) (PurgeResult, error)

	// PruneArchive removes the messages archived at least OlderThan ago. It may
	// work in steps, as Purge may.
	PruneArchive(context.Context, PruneArchiveRequest) (PruneArchiveResult, error)

	// Metrics measures a queue at one instant, and takes no lock that makes a
	// sender or reader wait while it counts.
	Metrics(context.Context, MetricsRequest) (MetricsResult, error)

	// Close ends the driver's goroutines and closes what the driver opened,
	// but not a pool or store that its caller supplied.
	Close() error

	// The methods below are optional: Base has a default for each.

	// Features declares the optional abilities. The answer never changes.
	Features() Features

	// Flush makes every change that was reported before it durable. Only a
	// driver that buffers writes needs it.
	Flush(context.Context, FlushRequest) (FlushResult, error)

	// CheckHealth returns nil if the store answers and accepts writes. It is
	// cheap, and changes nothing. It needs [Features.CheckHealth].
	CheckHealth(context.Context, CheckHealthRequest) (CheckHealthResult, error)

	// Watch arranges for Wake to be called when a queue may have gained a
	// message through another client. It returns at once; the context covers
	// this call only. Wake-ups are hints that may be lost or spurious, since
	// the core polls as well, unless [WatchResult.PollID] is set. It needs
	// [Features.Watch].
	Watch(context.Context, WatchRequest) (WatchResult, error)

	// Move is a Delete and a Send in one atomic step: each message whose lease
	// holds leaves Queue, and its replacement joins To. If either queue is
	// missing, nothing changes. It needs [Features.Move].
	Move(context.Context, MoveRequest) (SettleResult, error)

	// Subscribe stores a subscription. Its queue exists, and has at most one.
	// If it has one already, that one stays unless Replace is set; either way
	// the queue's messages stay. It needs [Features.Topics], as do the next three.
	Subscribe(context.Context, SubscribeRequest) (SubscribeResult, error)

	// Unsubscribe removes the queue's subscription to the topic, if it has
	// one, and leaves its messages.
	Unsubscribe(context.Context, UnsubscribeRequest) (UnsubscribeResult, error)

	// Subscriptions returns the stored subscriptions, in any order.
	Subscriptions(context.Context, SubscriptionsRequest) (SubscriptionsResult, error)

	// Publish sends to the queue of each of the topic's subscriptions the
	// messages that it selects, to all of them or to none. It must see every
	// Subscribe, Unsubscribe and Drop that returned before it began, in any
	// process, also from a transaction whose snapshot is older. It never fails
	// with ErrNoQueue. Its other errors mean what Send's do.
	Publish(context.Context, PublishRequest) (PublishResult, error)

	// Migrate adds every table and column that a feature needs, which calls otherwise
	// add on the first use of that feature. It is safe to repeat, from many processes
	// at once. It needs [Features.Migrate].
	Migrate(context.Context, MigrateRequest) (MigrateResult, error)

	embedsBase()
}

// Features are a driver's optional abilities. The zero value declares none.
type Features struct {
	// Watch declares [Driver.Watch]. Without it the core only polls.
	Watch bool
	// Move declares [Driver.Move]. Without it the core sends, then deletes.
	Move bool
	// Topics declares Subscribe, Unsubscribe, Subscriptions and Publish.
	Topics bool
	// Tx declares that requests may carry a [Tx].
	Tx bool
	// ForeignNames declares that the store may hold queues that another
	// program named. Any method but Create and Subscribe may then be given a
	// queue name of up to 255 bytes of UTF-8 without NUL.
	ForeignNames bool
	// Ungrouped says that calls are too cheap to gain from batching, and never
	// block for long. Each call then reaches the driver on its caller's goroutine.
	// A Read that has claimed messages must return them even if its context has
	// ended.
	Ungrouped bool
	// ParallelSends says that the store gains from running one Send while another to the
	// same queue commits, as a server with group commit does. The core then splits many
	// concurrent small sends into two batches. Calls can be concurrent without it too.
	ParallelSends bool
	// CheckHealth declares [Driver.CheckHealth]. Without it the core calls List.
	CheckHealth bool
	// NoWait declares the field NoWait of [SettleRequest], [SetVisibilityRequest]
	// and [MoveRequest]. Without it, a call that waits for one locked message
	// delays the callers who share its batch.
	NoWait bool
	// LockTimeout is how long the core repeats a call that fails with a
	// [*LockedError]: the limit that the store's own settings put on a wait for a
	// lock. Zero means until the caller's context ends.
	LockTimeout time.Duration
	// DryRun declares [CreateRequest.DryRun]. Without it the core assumes that
	// every queue can be created.
	DryRun bool
	// Logger gets the failures of the work that the core does on this store in
	// the background. Nil means [slog.Default].
	Logger *slog.Logger

	// Records declares [ListRecords] and [SendRequest.Swap]: see [Record]. Without it a
	// queue has the default settings and no schedules.
	Records bool
	// Notes declares [Note], with the fields of requests and results that name this
	// feature. Without it there is no last error, no retrying state and no Reschedule,
	// and a snooze counts as an attempt.
	Notes bool
	// Keys declares [Key]. It needs Records.
	Keys bool
	// Groups declares [Group]. It needs Records and Notes.
	Groups bool
	// PeekExact declares [PeekRequest.Exact], and with Tx also [PeekRequest.Tx]. Without it
	// the core asks for a page of one message, and cannot do so in a transaction.
	PeekExact bool
	// CountArchive declares [MetricsRequest.Archived]. Without it the core counts with Peek.
	CountArchive bool
	// Migrate declares [Driver.Migrate]. Without it there is nothing to migrate.
	Migrate bool
}

// Base holds the defaults of [Driver]'s optional methods.
type Base struct{}

// Features declares no optional ability.
func (Base) Features() Features { return Features{} }

// Flush has nothing to write.
func (Base) Flush(context.Context, FlushRequest) (FlushResult, error) {
	return FlushResult{}, nil
}

// CheckHealth returns [errors.ErrUnsupported].
func (Base) CheckHealth(context.Context, CheckHealthRequest) (CheckHealthResult, error) {
	return CheckHealthResult{}, errors.ErrUnsupported
}

// Watch returns [errors.ErrUnsupported].
func (Base) Watch(context.Context, WatchRequest) (WatchResult, error) {
	return WatchResult{}, errors.ErrUnsupported
}

// Move returns [errors.ErrUnsupported].
func (Base) Move(context.Context, MoveRequest) (SettleResult, error) {
	return SettleResult{}, errors.ErrUnsupported
}

// Subscribe returns [errors.ErrUnsupported].
func (Base) Subscribe(context.Context, SubscribeRequest) (SubscribeResult, error) {
	return SubscribeResult{}, errors.ErrUnsupported
}

// Unsubscribe returns [errors.ErrUnsupported].
func (Base) Unsubscribe(context.Context, UnsubscribeRequest) (UnsubscribeResult, error) {
	return UnsubscribeResult{}, errors.ErrUnsupported
}

// Subscriptions returns [errors.ErrUnsupported].
func (Base) Subscriptions(context.Context, SubscriptionsRequest) (SubscriptionsResult, error) {
	return SubscriptionsResult{}, errors.ErrUnsupported
}

// Publish returns [errors.ErrUnsupported].
func (Base) Publish(context.Context, PublishRequest) (PublishResult, error) {
	return PublishResult{}, errors.ErrUnsupported
}

// Migrate returns [errors.ErrUnsupported].
func (Base) Migrate(context.Context, MigrateRequest) (MigrateResult, error) {
	return MigrateResult{}, errors.ErrUnsupported
}

func (Base) embedsBase() {} //nolint:unused // It makes embedding Base the only way to implement Driver.
