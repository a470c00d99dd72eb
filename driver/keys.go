package driver

import "time"

// Key is a deduplication key that a message asks for. It belongs to one queue. Send,
// Publish and Move check and take it in the commit that stores the message.
//
// The message that took a key is its holder, and the holder's fields decide how long
// the key is held:
//
//   - With a Window, for that long from the send, whatever becomes of the message.
//   - With Replace, while the message is in the queue with a read count of zero.
//   - With neither, while the message is in the queue, whoever removes it.
//
// Purge and Drop free every key. If a message asks for a key that is held, the first
// of these cases applies:
//
//   - With Optional, the message is stored without the key and without [KeyHeader].
//   - If both have Replace, the holder is deleted, and the message is stored and takes
//     the key. A holder that another transaction has locked may be taken for read.
//   - Otherwise the message is a duplicate. It is not stored, takes no ID, and does not
//     count toward the total.
//
// The messages of one request act as consecutive sends. A message is a duplicate only
// of one that is committed or in its own transaction. If another open transaction has
// taken the key, the call waits for that transaction, or with NoWait fails with a
// [*LockedError]. In the caller's transaction it may fail with the store's own
// conflict error.
type Key struct {
	// Name is 1 to 256 bytes of UTF-8 without NUL, and is compared exactly.
	Name string
	// Window and Replace are never both set.
	Window  time.Duration
	Replace bool
	// Optional is set by Redrive, Resend and Move, which never drop a message.
	Optional bool
}

// KeyHeader is the header in which the core stores a message's key. The header alone
// has no effect: a dead letter has it without [Outgoing.Key].
const KeyHeader = "oneq-key"

// HeldKey is a key that is held now.
type HeldKey struct {
	Name string
	// ID is the holder's. It is zero for a key from [SendRequest.HoldKeys].
	ID int64
	// Remaining is what is left of the key's window, and zero if it has no window.
	Remaining time.Duration
}
