package boltdriver

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/oneq-go/queue/driver"
)

// Version 2 added the buckets for records, notes, keys and groups. It has a number of
// its own because a driver of version 1 would delete a head and strand its followers.
const version = "2"

// The file has two buckets: one holds the version, the other a bucket for each queue.
var (
	formatBucket = []byte("oneq_format")
	versionKey   = []byte("version")
	queuesBucket = []byte("queues")
)

// These are the keys in a queue's bucket. The bucket's sequence number is both the
// last ID and the total of messages ever sent.
var (
	infoKey         = []byte("info")
	sweptKey        = []byte("swept")     // the name of the key that sweepKey looked at last
	queuedBucket    = []byte("queued")    // ID → state
	archiveBucket   = []byte("archive")   // ID → state
	contentsBucket  = []byte("contents")  // ID → headers as JSON, a newline, body
	indexBucket     = []byte("index")     // priority, visibility time, ID → nothing
	recordsBucket   = []byte("records")   // name → version, value
	notesBucket     = []byte("notes")     // ID → read count, text
	keysBucket      = []byte("keys")      // name → keyEntry
	membersBucket   = []byte("members")   // group, NUL, ID → nothing
	groupOfBucket   = []byte("group_of")  // ID → group
	followersBucket = []byte("followers") // ID → group
	holdsBucket     = []byte("holds")     // hold → nothing
)

var (
	version1Buckets = [][]byte{queuedBucket, archiveBucket, contentsBucket, indexBucket}
	version2Buckets = [][]byte{recordsBucket, notesBucket, keysBucket, membersBucket, groupOfBucket, followersBucket, holdsBucket}
)

// info is what never changes about a queue. Stored times are Unix nanoseconds.
type info struct {
	Token     uint64
	CreatedAt int64
}

// state is a message without its content, so that a Read rewrites no body.
type state struct {
	ID, ReadCount                     int64
	EnqueuedAt, VisibleAt, ArchivedAt int64
	Priority                          driver.Priority
}

// keyEntry says who took a deduplication key last. The key may be free again: see lookUpKey.
type keyEntry struct {
	Holder    int64
	WindowEnd int64 // zero without a window
	Replace   bool
}

// hold keeps the place of a deleted head in its group. Holds sort by their end.
type hold struct{ End, ID int64 }

type fixedSize interface {
	info | state | keyEntry | hold
}

func encode[T fixedSize](v T) []byte {
	data, _ := binary.Append(nil, binary.BigEndian, v) // It cannot fail for a type of fixed size.
	return data
}

func decode[T fixedSize](data []byte) (T, error) {
	var v T
	if n, err := binary.Decode(data, binary.BigEndian, &v); err != nil || n != len(data) {
		return v, fmt.Errorf("%w: a %T of %d bytes", errDamaged, v, len(data))
	}
	return v, nil
}

func idKey(id int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

// prependInt returns n in eight bytes, followed by rest. cutInt takes the two apart.
func prependInt(n int64, rest []byte) []byte { return append(idKey(n), rest...) }

func cutInt(data []byte) (n int64, rest []byte, err error) {
	if len(data) < 8 {
		return 0, nil, fmt.Errorf("%w: a number of %d bytes", errDamaged, len(data))
	}
	return int64(binary.BigEndian.Uint64(data)), data[8:], nil
}

// after returns the place to seek to for the names above name. No name has a NUL, so this
// skips only name itself and, in the members bucket, the members of that group.
func after(name string) []byte { return []byte(name + "\x01") }

// indexKey sorts in reading order.
func (m state) indexKey() []byte {
	key := []byte{byte(driver.Critical - m.Priority)}
	key = binary.BigEndian.AppendUint64(key, uint64(m.VisibleAt))
	return append(key, idKey(m.ID)...)
}

// queue is one queue's buckets within one transaction.
type queue struct {
	info
	root, queued, archive, contents, index *bolt.Bucket
	records, notes, keys                   *bolt.Bucket
	members, groupOf, followers, holds     *bolt.Bucket
}

func createQueue(tx *bolt.Tx, name string, now time.Time) error {
	root, err := tx.Bucket(queuesBucket).CreateBucket([]byte(name))
	if err != nil {
		return err
	}
	if err := createBuckets(root, slices.Concat(version1Buckets, version2Buckets)); err != nil {
		return err
	}
	return root.Put(infoKey, encode(info{Token: rand.Uint64(), CreatedAt: now.UnixNano()}))
}

func createBuckets(root *bolt.Bucket, names [][]byte) error {
	for _, name := range names {
		if _, err := root.CreateBucket(name); err != nil {
			return err
		}
	}
	return nil
}

func openQueue(tx *bolt.Tx, name string) (*queue, error) {
	root := tx.Bucket(queuesBucket).Bucket([]byte(name))
	if root == nil {
		return nil, fmt.Errorf("%w: %s", driver.ErrNoQueue, name)
	}
	missing := false
	open := func(name []byte) *bolt.Bucket {
		b := root.Bucket(name)
		missing = missing || b == nil
		return b
	}
	q := &queue{
		root:      root,
		queued:    open(queuedBucket),
		archive:   open(archiveBucket),
		contents:  open(contentsBucket),
		index:     open(indexBucket),
		records:   open(recordsBucket),
		notes:     open(notesBucket),
		keys:      open(keysBucket),
		members:   open(membersBucket),
		groupOf:   open(groupOfBucket),
		followers: open(followersBucket),
		holds:     open(holdsBucket),
	}
	if missing {
		return nil, fmt.Errorf("%w: queue %s lacks a bucket", errDamaged, name)
	}
	var err error
	q.info, err = decode[info](root.Get(infoKey))
	return q, err
}

// toTime converts Unix nanoseconds to a Time. Zero means "never", and becomes the zero
// Time instead of 1970.
func toTime(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos)
}

// eachState calls f for every state in b, which f must not change.
func eachState(b *bolt.Bucket, f func(state)) error {
	return b.ForEach(func(_, data []byte) error {
		m, err := decode[state](data)
		if err == nil {
			f(m)
		}
		return err
	})
}
