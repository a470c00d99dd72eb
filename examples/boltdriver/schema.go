package boltdriver

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/oneq-go/queue/driver"
)

const version = "1"

// The file has two buckets: one holds the version, the other a bucket for each queue.
var (
	formatBucket = []byte("oneq_format")
	versionKey   = []byte("version")
	queuesBucket = []byte("queues")
)

// These are the keys in a queue's bucket. The bucket's sequence number is both the
// last ID and the total of messages ever sent.
var (
	infoKey        = []byte("info")
	queuedBucket   = []byte("queued")   // ID → state
	archiveBucket  = []byte("archive")  // ID → state
	contentsBucket = []byte("contents") // ID → headers as JSON, a newline, body
	indexBucket    = []byte("index")    // priority, visibility time, ID → nothing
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

func encode[T info | state](v T) []byte {
	data, _ := binary.Append(nil, binary.BigEndian, v) // Both types have a fixed size, so it cannot fail.
	return data
}

func decode[T info | state](data []byte) (T, error) {
	var v T
	if n, err := binary.Decode(data, binary.BigEndian, &v); err != nil || n != len(data) {
		return v, fmt.Errorf("%w: a %T of %d bytes", errDamaged, v, len(data))
	}
	return v, nil
}

func idKey(id int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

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
}

func createQueue(tx *bolt.Tx, name string, now time.Time) error {
	root, err := tx.Bucket(queuesBucket).CreateBucket([]byte(name))
	if err != nil {
		return err
	}
	for _, part := range [][]byte{queuedBucket, archiveBucket, contentsBucket, indexBucket} {
		if _, err := root.CreateBucket(part); err != nil {
			return err
		}
	}
	return root.Put(infoKey, encode(info{Token: rand.Uint64(), CreatedAt: now.UnixNano()}))
}

func openQueue(tx *bolt.Tx, name string) (*queue, error) {
	root := tx.Bucket(queuesBucket).Bucket([]byte(name))
	if root == nil {
		return nil, fmt.Errorf("%w: %s", driver.ErrNoQueue, name)
	}
	q := &queue{
		root:     root,
		queued:   root.Bucket(queuedBucket),
		archive:  root.Bucket(archiveBucket),
		contents: root.Bucket(contentsBucket),
		index:    root.Bucket(indexBucket),
	}
	if q.queued == nil || q.archive == nil || q.contents == nil || q.index == nil {
		return nil, fmt.Errorf("%w: queue %s lacks a bucket", errDamaged, name)
	}
	var err error
	q.info, err = decode[info](root.Get(infoKey))
	return q, err
}

// add stores a new message and returns its ID.
func (q *queue) add(out driver.Outgoing, now time.Time) (int64, error) {
	seq, err := q.root.NextSequence()
	if err != nil {
		return 0, err
	}
	headers, err := json.Marshal(out.Headers)
	if err != nil {
		return 0, err
	}
	m := state{ID: int64(seq), EnqueuedAt: now.UnixNano(), VisibleAt: now.Add(out.Delay).UnixNano(), Priority: out.Priority}
	content := append(append(headers, '\n'), out.Body...)
	return m.ID, errors.Join(q.contents.Put(idKey(m.ID), content), q.link(m))
}

// link and unlink are the only writers of queued and index, which keeps the two in step.
func (q *queue) link(m state) error {
	return errors.Join(q.queued.Put(idKey(m.ID), encode(m)), q.index.Put(m.indexKey(), nil))
}

func (q *queue) unlink(m state) error {
	return errors.Join(q.queued.Delete(idKey(m.ID)), q.index.Delete(m.indexKey()))
}

// remove deletes a queued message with its content.
func (q *queue) remove(m state) error {
	return errors.Join(q.unlink(m), q.contents.Delete(idKey(m.ID)))
}

// reschedule gives a queued message another visibility time and read count.
func (q *queue) reschedule(m *state, visibleAt, readCount int64) error {
	if err := q.unlink(*m); err != nil {
		return err
	}
	m.VisibleAt, m.ReadCount = visibleAt, readCount
	return q.link(*m)
}

// message builds a message from its state and a copy of its content. The copy is
// needed because bbolt's byte slices are valid only during the transaction.
func (q *queue) message(m state) (driver.Message, error) {
	headers, body, ok := bytes.Cut(q.contents.Get(idKey(m.ID)), []byte{'\n'})
	msg := driver.Message{
		Lease:      driver.Lease{ID: m.ID, ReadCount: int(m.ReadCount), Token: q.Token},
		EnqueuedAt: toTime(m.EnqueuedAt),
		VisibleAt:  toTime(m.VisibleAt),
		ArchivedAt: toTime(m.ArchivedAt),
		Priority:   m.Priority,
		Body:       bytes.Clone(body),
	}
	if !ok || json.Unmarshal(headers, &msg.Headers) != nil {
		return msg, fmt.Errorf("%w: the content of message %d", errDamaged, m.ID)
	}
	return msg, nil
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
