package mongodb

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue/driver"
)

// This file has the stored documents. docs/reference/stored-formats.md describes them too.

// queueDoc is a document of oneq_queues. No transaction writes it, so no client can leave it locked.
type queueDoc struct {
	Name string `bson:"_id"`
	// Parts are random numbers. Each is the shard key of one part of the queue's messages, and
	// the token of their leases.
	Parts   []int64       `bson:"parts"`
	Created bson.DateTime `bson:"created"`
	// LastID is the last ID that was reserved. Unused counts the IDs that no message got.
	LastID int64 `bson:"last"`
	Unused int64 `bson:"unused"`
	// Keyed and Grouped say that the queue has used keys or groups.
	Keyed        bool             `bson:"keyed,omitempty"`
	Grouped      bool             `bson:"grouped,omitempty"`
	Subscription *subscriptionDoc `bson:"subscription,omitempty"`

	// Now is not stored. It is the server's clock when the document was read.
	Now bson.DateTime `bson:"now,omitempty"`
}

var queueFields = withNow("parts", "created", "last", "unused", "keyed", "grouped", "subscription")

// token tells the queue from an earlier one of the same name.
func (q *queueDoc) token() int64 { return q.Parts[0] }

// partFor returns the part of a group or key. The hash is part of the stored format.
func (q *queueDoc) partFor(name string) int64 {
	return q.Parts[crc32.ChecksumIEEE([]byte(name))%uint32(len(q.Parts))]
}

type subscriptionDoc struct {
	Topic    string `bson:"topic"`
	Selector string `bson:"selector"`
	ClientID string `bson:"client"`
}

// docID is the _id of a message: its part, and then its ID. A part's group lock has the ID
// zero. Its placeholders have negative IDs, which sort after those of its messages.
type docID [16]byte

func newDocID(part, id int64) (d docID) {
	binary.BigEndian.PutUint64(d[:8], uint64(part))
	binary.BigEndian.PutUint64(d[8:], uint64(id))
	return d
}

func (d docID) part() int64 { return int64(binary.BigEndian.Uint64(d[:8])) }
func (d docID) id() int64   { return int64(binary.BigEndian.Uint64(d[8:])) }

// idsAbove matches the _id of a part's messages whose IDs are above after.
func idsAbove(part, after int64) bson.M {
	return bson.M{"$gt": newDocID(part, after), "$lte": newDocID(part, math.MaxInt64)}
}

// placeholderRank sorts before the rank of every priority.
const placeholderRank = -1

// allRanks is in reading order. A query lists the ranks, so that the server seeks to the start
// of each in the index, past the hidden messages of the one before.
var allRanks = []int32{placeholderRank, 0, 1, 2, 3, 4}

var messageRanks = allRanks[1:]

func rankOf(p driver.Priority) int32 { return int32(driver.Critical - p) }

// message is a document of oneq_messages or oneq_archive.
type message struct {
	ID         docID         `bson:"_id"`
	Part       int64         `bson:"q"`
	Follower   bool          `bson:"f"`
	Rank       int32         `bson:"p"`
	VisibleAt  bson.DateTime `bson:"v"`
	EnqueuedAt bson.DateTime `bson:"e"`
	ReadCount  int64         `bson:"r"`
	// NoteCount is the read count at which Note was written, and nil if there is no note.
	NoteCount *int64 `bson:"c,omitempty"`
	Note      string `bson:"n,omitempty"`
	Group     string `bson:"g,omitempty"`
	// Headers has keys and values in turn. A field's name could not be any text.
	Headers    []string      `bson:"h,omitempty"`
	Body       []byte        `bson:"b,omitempty"`
	ArchivedAt bson.DateTime `bson:"a,omitempty"`
	// ChangedBy is the callerID of the last write in a caller's transaction.
	ChangedBy int64 `bson:"o,omitempty"`

	// Now is not stored. It is the server's clock when the document was read.
	Now bson.DateTime `bson:"now,omitempty"`
}

var (
	messageFields = withNow("f", "p", "v", "e", "r", "c", "n", "g", "h", "b", "o")
	// stateFields are those that removing a message depends on.
	stateFields = withNow("f", "p", "v", "r", "g", "o")
)

func newMessage(part, id int64, out *driver.Outgoing, now bson.DateTime) *message {
	m := &message{
		ID: newDocID(part, id), Part: part, Follower: out.Group != "", Rank: rankOf(out.Priority),
		VisibleAt: deadline(now, out.Delay), EnqueuedAt: now, Group: out.Group, Body: out.Body,
		Headers: make([]string, 0, 2*len(out.Headers)),
	}
	for key, value := range out.Headers {
		m.Headers = append(m.Headers, key, value)
	}
	return m
}

// newPlaceholder returns a document that counts as a head of its group until the given time,
// and then asks for the group to be advanced. It is in the reading index, ahead of every
// message, so Read and the poll find it at no extra cost.
func newPlaceholder(part int64, group string, until bson.DateTime) *message {
	return &message{ID: newDocID(part, -1-rand.Int64()), Part: part, Rank: placeholderRank, VisibleAt: until, Group: group}
}

func (m *message) isPlaceholder() bool { return m.ID.id() < 0 }

func (m *message) toDriver() driver.Message {
	out := driver.Message{
		Lease:      driver.Lease{ID: m.ID.id(), ReadCount: int(m.ReadCount), Token: uint64(m.ID.part())},
		EnqueuedAt: m.EnqueuedAt.Time(), VisibleAt: m.VisibleAt.Time(),
		Priority: driver.Critical - driver.Priority(m.Rank), Body: slices.Clip(m.Body), Blocked: m.Follower,
	}
	if m.ArchivedAt != 0 {
		out.ArchivedAt = m.ArchivedAt.Time()
	}
	if m.NoteCount != nil {
		out.Note = &driver.Note{Text: m.Note, ReadCount: int(*m.NoteCount)}
	}
	if len(m.Headers) > 0 {
		out.Headers = make(map[string]string, len(m.Headers)/2)
		for i := 0; i+1 < len(m.Headers); i += 2 {
			out.Headers[m.Headers[i]] = m.Headers[i+1]
		}
	}
	return out
}

// keyDoc is a key that was taken. It is kept in oneq_messages, as the group lock is, because
// only documents of one collection are sure to share a shard. Having no rank, it is in no
// secondary index.
type keyDoc struct {
	ID   string `bson:"_id"`
	Part int64  `bson:"q"`
	// Holder is zero for a key with no holder.
	Holder  docID `bson:"m"`
	Replace bool  `bson:"x,omitempty"`
	// Until is the end of the key's window, and zero if it has none.
	Until bson.DateTime `bson:"u,omitempty"`
}

// keyPrefixLen is the length of what precedes the name in a key's _id.
const keyPrefixLen = 17

func keyID(part int64, name string) string { return fmt.Sprintf("%016x:%s", uint64(part), name) }

// keysAfter matches the _id of a part's keys whose names sort after a name.
func keysAfter(part int64, name string) bson.M {
	return bson.M{"$gt": keyID(part, name), "$lt": fmt.Sprintf("%016x;", uint64(part))}
}

func (k *keyDoc) name() string { return k.ID[keyPrefixLen:] }

// recordDoc is a document of oneq_records.
type recordDoc struct {
	ID    string `bson:"_id"`
	Queue string `bson:"queue"`
	// Token is the queue's. A swap that races a Drop may leave a record with an old one.
	Token   int64  `bson:"token"`
	Name    string `bson:"name"`
	Version int64  `bson:"version"`
	Value   []byte `bson:"value"`
}

// deadline returns the time d after now.
func deadline(now bson.DateTime, d time.Duration) bson.DateTime {
	return now + bson.DateTime(roundUp(d))
}

// roundUp returns the milliseconds to add to the server's clock for a wait of d. The clock
// drops fractions of a millisecond, so one more keeps the wait from ending early.
func roundUp(d time.Duration) int64 {
	if d == 0 {
		return 0
	}
	return d.Milliseconds() + 1
}
