package memory

import (
	"cmp"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// index holds messages in ID order. Removing a message leaves an empty slot, and the slice
// is compacted only when most slots are empty, so removal takes amortized constant time.
// The first and last slots are never empty.
type index struct {
	slots []slot
	live  int
}

type slot struct {
	id int64
	m  *message
}

func (x *index) add(m *message) {
	x.slots = append(x.slots, slot{m.id, m})
	x.live++
}

func (x *index) find(id int64) (int, bool) {
	// IDs are consecutive, so an ID's distance from the first or last ID gives its slot,
	// unless compaction removed slots in between. Try both ends before searching: while old
	// messages stay in the queue, only the distance from the last ID is right.
	if n := int64(len(x.slots)); n > 0 {
		for _, i := range [...]int64{id - x.slots[0].id, n - 1 - (x.slots[n-1].id - id)} {
			if i >= 0 && i < n && x.slots[i].id == id {
				return int(i), true
			}
		}
	}
	return slices.BinarySearchFunc(x.slots, id, func(s slot, id int64) int { return cmp.Compare(s.id, id) })
}

func (x *index) get(id int64) *message {
	if i, ok := x.find(id); ok {
		return x.slots[i].m
	}
	return nil
}

func (x *index) remove(id int64) {
	i, _ := x.find(id)
	x.slots[i].m = nil
	x.live--
	for len(x.slots) > 0 && x.first() == nil {
		x.slots = x.slots[1:]
	}
	for len(x.slots) > 0 && x.last() == nil {
		x.slots = x.slots[:len(x.slots)-1]
	}
	if len(x.slots) > 2*x.live {
		x.slots = slices.DeleteFunc(x.slots, func(s slot) bool { return s.m == nil })
	}
}

func (x *index) first() *message { return x.slots[0].m }
func (x *index) last() *message  { return x.slots[len(x.slots)-1].m }

func (x *index) page(after int64, limit int, token uint64) (page []driver.Message) {
	i, found := x.find(after)
	if found {
		i++
	}
	for ; i < len(x.slots) && len(page) < limit; i++ {
		if m := x.slots[i].m; m != nil {
			page = append(page, m.toDriver(token))
		}
	}
	return page
}
