package datastore

import (
	"slices"

	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/store/keyplan"
	"github.com/oneq-go/queue/internal/store/memindex"
)

// pruneKeys is how many ended windows one call removes from memory. It is more than a call can add.
const pruneKeys = 16_384

var noHold memindex.Hold

// catchUp does what has become due in a queue: it ends holds and forgets ended windows.
func (c *change) catchUp(q *queue) {
	if q.groups.Due(c.now) || q.keys.Due(c.now) {
		c.endHolds(q)
		q.keys.Prune(c.now, pruneKeys)
	}
}

// addTimed takes a key with a window, or starts a hold on a group.
func (c *change) addTimed(q *queue, t format.Timed) {
	revert := func() {
		if t.Hold {
			q.groups.SetHold(t.ID, noHold)
		} else {
			q.keys.Release(t.Name, t.ID)
		}
		q.unwritten.otherBytes -= t.Size()
		q.timed = q.timed[:len(q.timed)-1]
	}
	if c.recordStep(undo{step: format.StepTimed, q: q, revert: revert}) {
		c.log = format.AppendTimed(c.log, &t)
	}
	q.addTimed(t)
}

// addTimed puts t into effect, and leaves it for the next checkpoint to write.
func (q *queue) addTimed(t format.Timed) {
	q.putTimed(t)
	q.timed = append(q.timed, t)
	q.unwritten.otherBytes += t.Size()
}

func (q *queue) putTimed(t format.Timed) {
	if t.Hold {
		q.groups.SetHold(t.ID, memindex.Hold{Group: t.Name, Until: t.Until})
	} else {
		q.keys.Set(t.Name, memindex.Key{Holder: keyplan.Holder{ID: t.ID}, Until: t.Until})
	}
}

// dropTimed removes the first n of q.timed, which have been written or purged.
func (q *queue) dropTimed(n int) {
	for i := range q.timed[:n] {
		q.unwritten.otherBytes -= q.timed[i].Size()
	}
	q.timed = slices.Concat(q.timed[n:])
}
