package driver

// Group describes an ordered group that has messages. A group belongs to one queue.
//
// Its messages are heads or followers. A head is an ordinary message. A follower is
// blocked: Read neither returns it nor passes over it, however many there are. A group
// has at most [GroupConcurrency] heads. Whenever it has fewer, its follower with the
// lowest ID is promoted: it becomes visible at the present time, or at its own
// visibility time if that is later. So it takes its turn behind the other groups.
//
// A message stays a head until it leaves the queue, by Delete, Archive, Move, Purge or
// replacement. The promotion is in the same commit, as is that of a message which is
// sent to a group with too few heads. These promotions may come later:
//
//   - After a caller's transaction, which must lock no group, and after the hold of
//     [SettleRequest.HoldGroup] ends. The next Read of the same client makes the
//     promotion first, and any other client's Read does so within a second. A driver
//     that sets [WatchResult.PollID] calls Wake meanwhile. The same goes for a follower
//     that a caller's transaction had locked when its turn came.
//   - After another program deleted a head, or the concurrency was raised. The driver's
//     [Upkeep] makes the promotion.
//
// A change of the concurrency may take a second to be noticed, and demotes no head.
type Group struct {
	// Name is 1 to 256 bytes of UTF-8 without NUL, and is compared exactly.
	Name string
	// Length counts the heads and followers, up to [MaxGroupLength].
	Length int64
	// HeadID is the lowest ID among the heads, and zero if there is no head just now. A listing
	// first makes the promotions that a Read would make, so that Move needs no reader.
	HeadID int64
}

// MaxGroupLength is where a driver stops counting the messages of one [Group].
const MaxGroupLength = 10_000

// GroupHeader is the header in which the core stores a message's group. The header alone
// has no effect: a dead letter has it without [Outgoing.Group].
const GroupHeader = "oneq-group"
