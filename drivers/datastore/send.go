package datastore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/diskstore"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

func (e *engine) Send(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
	s := &sendCall{
		queue: req.Queue, msgs: req.Messages, swap: req.Swap, holdKeys: req.HoldKeys,
		size: framesBound(req.Messages) + heldKeysBound(req.HoldKeys), ids: make([]int64, len(req.Messages)),
	}
	// A request with a Swap bypasses the dedup cache: a schedule sends the same body at every tick.
	if e.DedupCacheSize > 0 && req.Swap == nil && !req.Copies {
		s.sums = make([][sha256.Size]byte, len(s.msgs))
		for i := range s.msgs {
			s.sums[i] = sha256.Sum256(s.msgs[i].Body)
		}
	}
	if err := e.execute(ctx, s.apply, nil); err != nil {
		return driver.SendResult{}, sendError(err)
	}
	if s.swap != nil && !s.swapped {
		return driver.SendResult{}, nil
	}
	return driver.SendResult{IDs: s.ids, Duplicate: s.duplicate, Swapped: s.swapped}, nil
}

// sendCall holds the request and the result of one Send.
type sendCall struct {
	queue    string
	msgs     []driver.Outgoing
	swap     *driver.Swap
	holdKeys []driver.HeldKey
	size     int
	// sums has the hash of each body, if the dedup cache applies.
	sums [][sha256.Size]byte

	ids       []int64
	duplicate []bool
	swapped   bool
}

func (s *sendCall) apply(c *change) error {
	q, err := c.queue(s.queue)
	if err == nil {
		err = s.check(c, q)
	}
	if err != nil {
		return err
	}
	if s.swap != nil {
		if s.swapped, err = c.swap(q, s.swap); !s.swapped {
			return err
		}
	}
	// Nothing can fail from here on in buffered mode, the only one with a dedup cache, so that
	// cache needs no rollback.
	c.growLog(s.size)
	c.holdKeys(q, s.holdKeys)
	for i := range s.msgs {
		s.sendOne(c, q, i)
	}
	return nil
}

// check fails unless the store can take the messages and keys. A Swap alone is never refused,
// so that a queue can be paused while the disk is full.
func (s *sendCall) check(c *change, q *queue) error {
	if s.size == 0 {
		return nil
	}
	if err := c.checkCapacity(q, len(s.msgs)); err != nil {
		return err
	}
	if err := c.checkSpaceForSend(s.size); err != nil {
		return err
	}
	if !c.e.head.Extended && (len(s.holdKeys) > 0 || slices.ContainsFunc(s.msgs, func(m driver.Outgoing) bool { return hasMembership(&m) })) {
		return errNotExtended
	}
	return nil
}

func (s *sendCall) sendOne(c *change, q *queue, i int) {
	m := &s.msgs[i]
	// A message's own key takes the place of the dedup cache.
	if s.sums != nil && m.Key == nil {
		var seen bool
		if s.ids[i], seen = q.dedup.Get(s.sums[i]); !seen {
			s.ids[i], _ = c.send(q, m)
			q.dedup.Add(s.sums[i], s.ids[i])
		}
		return
	}
	var duplicate bool
	if s.ids[i], duplicate = c.send(q, m); duplicate {
		if s.duplicate == nil {
			s.duplicate = make([]bool, len(s.msgs))
		}
		s.duplicate[i] = true
	}
}

func hasMembership(m *driver.Outgoing) bool { return m.Key != nil || m.Group != "" }

// checkFormatFor is checkExtended for a message that has a key or a group.
func (c *change) checkFormatFor(m *driver.Outgoing) error {
	if hasMembership(m) {
		return c.checkExtended()
	}
	return nil
}

// send stores a message with its key and group. For a duplicate it returns the holder's ID instead.
func (c *change) send(q *queue, m *driver.Outgoing) (id int64, duplicate bool) {
	if !hasMembership(m) {
		return c.add(q, m), false
	}
	claim := q.keys.Claim(m, c.now, q.wasRead)
	if claim.Store == nil {
		return claim.Holder, true
	}
	id = c.add(q, claim.Store)
	membership := q.joinGroup(m.Group)
	if key := claim.Store.Key; key != nil {
		if c.clearKey(q, key.Name); key.Window > 0 {
			c.addTimed(q, format.Timed{Name: key.Name, ID: id, Until: c.now + int64(key.Window)})
		} else {
			membership.Key, membership.Replace = key.Name, key.Replace
		}
	}
	if membership != (format.Membership{}) {
		p, i := q.find(id)
		c.setMembership(q, p, i, membership)
	}
	if claim.Holder != 0 {
		p, i := q.find(claim.Holder)
		c.remove(q, p, i)
	}
	return id, false
}

// queueForSend returns the named queue, if it can take n more messages.
func (c *change) queueForSend(name string, n int) (*queue, error) {
	q, err := c.queue(name)
	if err != nil {
		return nil, err
	}
	return q, c.checkCapacity(q, n)
}

// sendError adds [driver.ErrNotStored] to the errors that occur before any of the messages
// is written.
func sendError(err error) error {
	if errors.Is(err, errBufferFull) || errors.Is(err, errNotExtended) || errors.Is(err, diskstore.ErrFull) {
		return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
	}
	return err
}
