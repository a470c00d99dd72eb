package main

import (
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/torture/wrongclock"
)

// workerEnv is the environment variable that holds a worker's spec. The worker then
// reads orders from its standard input, and writes events to its standard output, all
// as JSON. It stops when its input ends. An event that was written survives the
// worker's death.
const workerEnv = "ONEQ_TORTURE_WORKER"

type role string

const (
	sends     role = "sends"
	reads     role = "reads"
	doesBoth  role = "sends and reads"
	holdsWork role = "holds work" // in Consume handlers that never finish
	moves     role = "moves"
)

type spec struct {
	Role role
	URL  string
	// Pool is how the worker opens a pool for transactions of its own.
	Pool       poolSpec
	Workload   workload
	Visibility time.Duration
	// CancelsAndReleases makes the worker cancel some calls early, and release some messages.
	CancelsAndReleases bool
	// Abandons makes the worker leave some messages unsettled, so that their leases expire.
	Abandons bool
	// LoseMessage makes the driver lose the message with lostKey.
	LoseMessage bool
	// Rests makes a reader that found nothing wait for the next order. See [alarm].
	Rests bool
	// SkipSyncs makes every sync of a file do nothing.
	SkipSyncs bool
	// RetriesOpen is for a worker that starts during another fault. Any other must open the store at its first try.
	RetriesOpen bool
	// ClockError is how wrong the worker's clock is from its start.
	ClockError time.Duration
	// Seed seeds the worker's random choices.
	Seed uint64

	// To is the URL of the destination store, for the role moves. If PauseAt is not
	// zero, the worker stops after moving that many messages, and waits to be killed.
	To      string
	PauseAt int64
}

type verb string

const (
	sendBatch   verb = "send"
	drainQueues verb = "drain"
	limitWrites verb = "limit"
	allowWrites verb = "allow"
	// After deadlinesOff, and until deadlinesOn, the worker gives no call a deadline.
	deadlinesOff verb = "deadlines off"
	deadlinesOn  verb = "deadlines on"
	// beginHold opens a transaction that holds rows, until commitHold or rollBackHold.
	beginHold    verb = "begin"
	commitHold   verb = "commit"
	rollBackHold verb = "roll back"
	// pauseBriefly pauses some queues, and resumes them.
	pauseBriefly verb = "pause"
	setClock     verb = "set clock"
	// wakeReaders ends the readers' rest, as every other order does too.
	wakeReaders verb = "wake"
)

type order struct {
	Verb  verb
	Batch int `json:",omitzero"`
	// Queue is the one whose rows beginHold takes.
	Queue string `json:",omitzero"`
	// ClockError is how wrong setClock makes the clock.
	ClockError time.Duration `json:",omitzero"`
}

type call string

const (
	callOpen      call = "open" // reported only if it fails
	callSend      call = "send"
	callRead      call = "read"
	callDelete    call = "delete"
	callArchive   call = "archive"
	callRelease   call = "release"
	callUndo      call = "undo" // the core's Unread, after a Read's caller gave up
	callSnooze    call = "snooze"
	callCancel    call = "cancel"
	callConfigure call = "configure"
	callPause     call = "pause" // reported once the queues are resumed
	callDrain     call = "drain"
	callMove      call = "move"
	// callHold is a whole transaction. It is first reported, with the outcome begun,
	// once it has locked its Messages. It holds them at least from Start to End.
	callHold call = "hold"
)

type outcome string

const (
	// begun is reported before a call that settles messages, since the worker may be
	// killed before it can report the result.
	begun     outcome = "begun"
	succeeded outcome = "succeeded"
	// refused means that the call certainly changed nothing.
	refused outcome = "refused"
	// rolledBack means that the call was in a transaction that rolled back.
	rolledBack outcome = "rolled back"
	// unknown means that the call failed, and may have taken effect.
	unknown outcome = "unknown"
)

// An event is one call on the store. Times are microseconds of the Unix epoch.
type event struct {
	Call       call
	Outcome    outcome
	Start, End int64
	// Reader is the number, from one, of the worker's reader that made the call.
	Reader int     `json:",omitzero"`
	Error  string  `json:",omitzero"`
	Batch  int     `json:",omitzero"`
	IDs    []int64 `json:",omitzero"`
	// Duplicates has an entry for each of IDs, if the messages have keys.
	Duplicates []bool        `json:",omitzero"`
	Queue      string        `json:",omitzero"`
	Messages   []observation `json:",omitzero"`
	// Lease is the visibility that a Read asked for.
	Lease int64 `json:",omitzero"`
	Moved int64 `json:",omitzero"`
	// ReadStart and ReadEnd are the times of a transaction's Read.
	ReadStart, ReadEnd int64 `json:",omitzero"`
}

// An observation is a message as one call saw it.
type observation struct {
	Key       key
	ID        int64
	Count     int
	VisibleAt int64
	Digest    uint64 `json:",omitzero"`
	Stale     bool   `json:",omitzero"`
	// EnqueuedAt is set for a schedule's message, and ExpiredAt for one that expiry archived.
	EnqueuedAt, ExpiredAt int64 `json:",omitzero"`
}

func observe(m queue.Message) observation {
	o := receiptOf(m)
	o.Digest = digest(m.Body, m.Headers, m.Priority)
	if o.Key.isTick() {
		o.EnqueuedAt = m.EnqueuedAt.UnixMicro()
	}
	if m.State == queue.Archived && strings.HasPrefix(m.LastError, "expired") {
		o.ExpiredAt = m.ArchivedAt.UnixMicro()
	}
	return o
}

// receiptOf returns the part of an observation that identifies a delivery.
func receiptOf(m queue.Message) observation {
	return observation{Key: keyOfMessage(m), ID: m.ID, Count: m.ReadCount, VisibleAt: m.VisibleAt.UnixMicro()}
}

// now returns the true time, even in a worker whose clock is wrong.
func now() int64 { return wrongclock.True().UnixMicro() }
