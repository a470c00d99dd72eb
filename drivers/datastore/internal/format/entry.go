package format

import "github.com/oneq-go/queue/driver"

// Ranks is the number of priorities. A rank is a priority as a number, from 0 for the most
// urgent.
const Ranks = 5

// Entry is all that is kept in memory for a message whose body is in the store. It takes
// 40 bytes and has no pointers.
type Entry struct {
	ID, Enqueued, Visible int64
	// Offset and Size locate the message's frame in its segment.
	Offset, Size uint32
	Reads        uint32
	// Epoch is the head's epoch at the message's last Read, and is part of the lease
	// token. A crash may lose that Read. The head's epoch then increases, so the next Read
	// does not return the same receipt.
	Epoch   uint16
	Rank    uint8
	Removed bool
}

// Lease returns the message's current lease. token is the token of its queue.
func (en *Entry) Lease(token uint64) driver.Lease {
	return driver.Lease{ID: en.ID, ReadCount: int(en.Reads), Token: token + uint64(en.Epoch)}
}
