package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine/reserved"
	"github.com/oneq-go/queue/internal/limits"
)

// Get returns a message from the queue or the archive.
func (q *Queue) Get(ctx context.Context, id int64) (Peeked, error) {
	return Call(ctx, q, "get", func() (Peeked, error) {
		// A message moves only from the queue to the archive, so this order cannot miss it.
		for _, archived := range []bool{false, true} {
			if m, found, err := q.find(ctx, id, archived); found || err != nil {
				q.currentView(ctx, q.states.of(q.Name)) // For KnownTTL.
				return m, err
			}
		}
		return Peeked{}, fmt.Errorf("%w: %d", ErrNoMessage, id)
	})
}

// Cancel deletes the queued messages with these IDs, and returns how many there were.
func (q *Queue) Cancel(ctx context.Context, ids []int64) (int64, error) {
	return Call(ctx, q, "cancel", func() (int64, error) {
		return q.settleByID(ctx, ids, func(m *Peeked) (Settlement, bool) {
			return Settlement{Action: Delete, HoldGroup: m.State() == Running && reserved.Group(m.Headers) != ""}, true
		})
	})
}

// Reschedule makes the messages that are not running due after a delay, and returns how many.
func (q *Queue) Reschedule(ctx context.Context, delay time.Duration, ids []int64) (int64, error) {
	return Call(ctx, q, "reschedule", func() (int64, error) {
		delay, err := limits.CheckDuration("delay", max(0, delay))
		if err := cmp.Or(err, Require(q.HasNotes(), "notes, which Reschedule needs to tell a running message from a retrying one")); err != nil {
			return 0, err
		}
		return q.settleByID(ctx, ids, func(m *Peeked) (Settlement, bool) {
			// The note keeps a message that was read from looking as if it ran, and shows that the
			// visibility time of one that was not is no longer when it was first due.
			return Settlement{Action: SetVisibility, Visibility: delay, Peeked: true, Note: LastError(&m.Message), HasNote: true}, m.State() != Running
		})
	})
}

// LastError returns the text of a message's note.
func LastError(m *driver.Message) string {
	if m.Note == nil {
		return ""
	}
	return m.Note.Text
}

// settleByID peeks at messages, and settles with their current leases those that choose accepts.
// If a Read comes between the two steps, it looks at that message again.
func (q *Queue) settleByID(ctx context.Context, ids []int64, choose func(*Peeked) (Settlement, bool)) (settled int64, _ error) {
	if err := CheckCount("the number of IDs", len(ids)); err != nil {
		return 0, err
	}
	if len(ids) == 0 {
		return 0, q.checkExists(ctx)
	}
	// Later IDs go first. Otherwise removing a group's head would let a Read take the follower that is to go next.
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	slices.Reverse(ids)
	const chunk = 100
	refused := map[driver.Lease]int{}
	for part := range slices.Chunk(ids, chunk) {
		for len(part) > 0 {
			n, again, err := q.settleOnceByID(ctx, part, choose)
			if settled += n; err != nil {
				return settled, err
			}
			part = nil
			for _, l := range again {
				// A lease comes back if its Read is undone, but not every time. In a transaction with
				// a snapshot, Peek may go on showing a lease that no longer holds.
				if refused[l]++; refused[l] > 20 {
					return settled, fmt.Errorf("%w: message %d keeps changing, or has changed since the transaction began", ErrStaleReceipt, l.ID)
				}
				part = append(part, l.ID)
			}
		}
	}
	return settled, nil
}

func (q *Queue) settleOnceByID(ctx context.Context, ids []int64, choose func(*Peeked) (Settlement, bool)) (settled int64, stale []driver.Lease, _ error) {
	var order []Settlement
	leases := map[Settlement][]driver.Lease{}
	for _, id := range ids {
		m, found, err := q.find(ctx, id, false)
		if err != nil {
			return 0, nil, err
		}
		if how, chosen := choose(&m); found && chosen {
			if leases[how] == nil {
				order = append(order, how)
			}
			leases[how] = append(leases[how], m.Lease)
		}
	}
	for _, how := range order {
		slices.SortFunc(leases[how], func(a, b driver.Lease) int { return cmp.Compare(a.ID, b.ID) })
		held, err := q.settleAll(ctx, settleKey{q.Name, how}, leases[how])
		if err != nil {
			return settled, nil, err
		}
		for i, l := range leases[how] {
			if held[i] {
				settled++
			} else {
				stale = append(stale, l)
			}
		}
	}
	return settled, stale, nil
}

// Resend stores archived messages as new ones, all or none, and returns their IDs.
func (q *Queue) Resend(ctx context.Context, ids []int64) ([]int64, error) {
	return CallOutsideTx(ctx, q, "resend", func() ([]int64, error) {
		if err := CheckCount("the number of IDs", len(ids)); err != nil {
			return nil, err
		}
		if len(ids) == 0 {
			return nil, q.checkExists(ctx)
		}
		msgs, size := make([]driver.Outgoing, len(ids)), 0
		for i, id := range ids {
			m, found, err := q.find(ctx, id, true)
			if err != nil {
				return nil, err
			}
			if !found {
				return nil, fmt.Errorf("%w: %d is not in the archive", ErrNoMessage, id)
			}
			if size += sizeOf(m.Body, m.Headers); size > limits.BatchBytes {
				return nil, fmt.Errorf("%w: the messages are over the limit of 64 MiB for one call", driver.ErrTooLarge)
			}
			msgs[i] = Copy(&m.Message)
			delete(msgs[i].Headers, reserved.Due)
			q.Rejoin(&msgs[i])
		}
		res, err := q.send(ctx, destination{name: q.Name, copies: true}, msgs)
		return res.IDs, err
	})
}
