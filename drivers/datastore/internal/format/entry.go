package format

import "github.com/oneq-go/queue/driver"

// Ranks is the number of priorities. A lane is a priority as a number, with 0 the most urgent.
const Ranks = 5

// Entry is all that memory holds of a written message: 40 bytes, no pointers.
type Entry struct {
	ID, Enqueued, Visible int64
	// offset and size place the message's frame in its page's segment.
	Offset, Size uint32
	Reads        uint32
	// Epoch is the store's at the last Read. A crash may lose that Read, and
	// the epoch then keeps the next from giving out the same receipt.
	Epoch   uint16
	Rank    uint8
	Removed bool
}

func (en *Entry) Lease(token uint64) driver.Lease {
	return driver.Lease{ID: en.ID, ReadCount: int(en.Reads), Token: token + uint64(en.Epoch)}
}
