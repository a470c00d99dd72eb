// Package sidetable keeps records, keys and groups in tables beside a SQL driver's messages,
// on Postgres, MySQL and SQLite. docs/reference/stored-formats.md describes the tables.
//
// A driver implements [Host] and [Messages], on Postgres also [Promoter], and makes these calls:
//
//	Send            Tables.Send, if Needed says so
//	Publish, Move   Tables.Prepare, then in the transaction Tx.Send or Tx.PlanSend for each queue
//	Delete, Archive, Move   Tx.Leave, in the transaction that removed messages with a group
//	Read            Tables.BeforeRead first
//	the poll        Tables.AddDue
//	Peek            Tables.List, if the request has a List
//	Purge, Drop     Tables.Purged or Tables.Dropped afterwards
//	Migrate         Tables.Migrate, and Config.Schema for the script, the grants and the doctor
//
// [NewKeySender] and [Removal] are optional, and save round trips.
//
// A follower stays in the driver's table, with [ParkedFor] added to its visibility time. Peek,
// Metrics and SetVisibility recognise it by that time: see [Unpark].
//
// A transaction locks keys, then existing messages, then groups. While it holds a group, it
// locks a message only with SKIP LOCKED. A caller's transaction on a server locks no group.
package sidetable

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/throttle"
)

// Config says where a store's side tables are.
type Config struct {
	// Dialect, Namespace, Prefix and GrantsFrom are as in [migrate.Schema].
	Dialect                       migrate.Dialect
	Namespace, Prefix, GrantsFrom string
	// QueueID returns a BIGINT expression for the ID of a queue, which is NULL if the queue
	// does not exist. name is an expression for the queue's name: text, or on MySQL bytes. The
	// ID is positive, differs between queues, and changes when a queue is dropped and created
	// again. See [Config.HashSQL].
	QueueID func(name string) string
	// BeforeMigrate and AfterMigrate may be nil. They run around the steps of a migration on a
	// server, to create the Postgres schema or to copy MySQL's grants.
	BeforeMigrate, AfterMigrate func(context.Context) error
	// Write is for SQLite only. It runs work in a transaction that writes, and belongs to no queue.
	Write func(ctx context.Context, work func(migrate.Conn) error) error
	// Logger gets the failures of work that no caller asked for.
	Logger *slog.Logger
}

// Host is what a driver provides. If [connwatch.IsUrgent] is true of the context, a method must
// not wait for a connection that a caller's transaction, or another call of the driver, may hold.
type Host interface {
	// Do runs work on a connection of the driver's own, where each statement commits by itself.
	// It may use another connection for each statement, but must not repeat a statement that has
	// given rows, except by running work again. caller is nil, except on SQLite: work then runs
	// in that transaction. On SQLite work only reads.
	Do(ctx context.Context, caller driver.Tx, work func(migrate.Conn) error) error

	// Transact runs work in a transaction on one queue, or fails with [driver.ErrNoQueue].
	//
	// A transaction of the driver's own is READ COMMITTED, and is retried from the start after a
	// deadlock. On Postgres it turns off enable_seqscan, enable_bitmapscan and enable_sort. In the
	// caller's transaction, work is undone if it fails, by a savepoint where one is needed.
	Transact(ctx context.Context, opts TxOptions, work func(*Tx) error) error
}

// TxOptions describe a transaction.
type TxOptions struct {
	Queue string
	// Caller is the caller's transaction, or nil for one of the driver's own.
	Caller driver.Tx
	// Sends says that the transaction stores messages, so that its error must wrap
	// [driver.ErrNotStored] if nothing was stored.
	Sends bool
	// NoWait is the request's. On Postgres the driver then sets a short lock timeout, and does
	// not retry after a [*driver.LockedError].
	NoWait bool
}

// Tx is an open transaction on one queue. The driver fills it in, anew for each attempt.
type Tx struct {
	Tables   *Tables
	Conn     migrate.Conn
	Messages Messages
	Queue    string
	// QueueID is the value of [Config.QueueID], read in or after the start of this transaction.
	QueueID int64
	// InCallerTx and NoWait are as in [TxOptions].
	InCallerTx, NoWait bool
	// EnqueuedAt may be set by [Messages.Insert], to the messages' enqueue time. The windows of
	// their keys then start at that time, and otherwise one statement later.
	EnqueuedAt time.Time
	// KeysCheckedAt is the store's clock, in microseconds, when the rows of the messages' keys were
	// last looked at, or zero. [Messages.Insert] must not give an earlier enqueue time, which could
	// lie inside a window that was found to have ended.
	KeysCheckedAt int64
	// Attached says that a caller's SQLite transaction has the store's file attached. It cannot
	// add tables, which would go to its main database.
	Attached bool
	// Optimistic lets a new key be written once, after its message. That fails if another sender
	// has taken the key, so only [Optimistically] may supply the value.
	Optimistic bool

	// lockedKeys names the keys that an optimistic transaction has found and locked.
	lockedKeys map[string]bool
	// keysUnreadable is the error that showed that the key table is newer than the snapshot.
	keysUnreadable error
}

// Messages is the driver's table of messages, for the queue and the transaction of one [Tx].
// Lists of IDs are not empty, are in ascending order, and may be of any length.
type Messages interface {
	// Insert stores messages as a plain Send does, and returns their IDs in order. It ignores
	// Key. A message with a Group must be stored so that a settling call can tell, and call
	// [Tx.Leave]. Delay may include ParkedFor. Insert must leave the transaction open.
	Insert(ctx context.Context, msgs []driver.Outgoing) ([]int64, error)
	// Inspect looks messages up by primary key, and returns those that are in the queue.
	Inspect(ctx context.Context, ids []int64, lock Lock) ([]Message, error)
	// Promote gives each of the locked messages that is parked the visibility time
	// max(now, its time - ParkedFor). After the commit the driver notifies as after a Send.
	Promote(ctx context.Context, ids []int64) error
	// Remove deletes locked messages as Delete does, but does not call [Tx.Leave].
	Remove(ctx context.Context, ids []int64) error
}

// Lock says how [Messages.Inspect] locks the rows that it returns.
type Lock int

const (
	// NoLock is a plain SELECT.
	NoLock Lock = iota
	// SkipLocked is FOR UPDATE SKIP LOCKED.
	SkipLocked
	// WaitForLock is FOR UPDATE. It serves to see past a caller's snapshot, so a driver need not
	// lock a row whose newest version it can read in another way.
	WaitForLock
)

// Message is what [Messages.Inspect] reports.
type Message struct {
	ID        int64
	ReadCount int
	// Grouped says that the message may be in a group. A false positive is harmless.
	Grouped bool
}

// Tables is the side tables of one store. It is safe for concurrent use, and has no goroutine.
type Tables struct {
	config Config
	host   Host
	schema migrate.Schema
	// applied holds the Features whose tables are known to be committed.
	applied atomic.Int32
	// migratedAt is the Unix time, in seconds, at which this client last applied a step.
	migratedAt atomic.Int64
	// migrating is a semaphore of one.
	migrating chan struct{}
	cache     recordCache
	log       throttle.Log
	// queues maps the name of each queue with keys or groups to its *queueState.
	queues sync.Map
}

// New returns the side tables of a store. It runs no statement.
func New(config Config, host Host) *Tables {
	t := &Tables{config: config, host: host, schema: config.Schema(), migrating: make(chan struct{}, 1)}
	t.cache.refreshing = make(chan struct{}, 1)
	return t
}

// queueState is what this client remembers about a queue with keys or groups.
type queueState struct {
	// checkEveryRead says that this client has left pending rows. It stays set, because the
	// client never learns when a caller's transaction commits.
	checkEveryRead atomic.Bool
	// keysTaken counts the keys that sends have taken since they last pruned.
	keysTaken atomic.Int64
	// cautiousFor counts down the sends that must not take their keys for new.
	cautiousFor atomic.Int32

	mu sync.Mutex
	queueMemory
}

// queueMemory is the part of a queueState that its mutex guards.
type queueMemory struct {
	// marks holds the marker records that are known to be committed for the queue with this ID.
	id    int64
	marks Feature
	// concurrency is the group concurrency of the queue concurrencyID, as of concurrencyAt.
	concurrency              int
	concurrencyID            int64
	concurrencyAt, changedAt time.Time
	// pendingCheckedAt is when a Read last looked for pending rows.
	pendingCheckedAt time.Time
	// keyCursor and groupCursor are where pruning and repair go on.
	keyCursor, groupCursor nameCursor
	// sweptID is the queue's ID when upkeep last found no rows of a former queue of its name.
	sweptID int64
}

func (t *Tables) state(queue string) *queueState {
	s, found := t.queues.Load(queue)
	if !found {
		s, _ = t.queues.LoadOrStore(queue, &queueState{})
	}
	return s.(*queueState)
}

func (s *queueState) get() queueMemory {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queueMemory
}

func (s *queueState) update(change func(*queueMemory)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.queueMemory)
}

func (t *Tables) oneWriter() bool { return t.config.Dialect == migrate.SQLite }

// beside says where to run work that is not part of the caller's transaction, which may be nil.
// A server runs it on another connection. SQLite has one writer, so it uses the transaction.
func (t *Tables) beside(ctx context.Context, caller driver.Tx) (context.Context, driver.Tx) {
	if caller == nil || t.oneWriter() {
		return ctx, caller
	}
	return connwatch.Urgent(ctx), nil
}

// do is [Host.Do] with a session.
func (t *Tables) do(ctx context.Context, caller driver.Tx, work func(session) error) error {
	return t.host.Do(ctx, caller, func(conn migrate.Conn) error { return work(session{t, conn}) })
}

// write is do for work that writes, and that needs no transaction on a server.
func (t *Tables) write(ctx context.Context, work func(session) error) error {
	if !t.oneWriter() {
		return t.do(ctx, nil, work)
	}
	return t.config.Write(ctx, func(conn migrate.Conn) error { return work(session{t, conn}) })
}

func (tx *Tx) session() session { return session{tx.Tables, tx.Conn} }

// defersGroups reports whether the transaction must lock no group, and leaves pending rows instead.
func (tx *Tx) defersGroups() bool { return tx.InCallerTx && !tx.Tables.oneWriter() }
