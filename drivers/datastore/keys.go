package datastore

import (
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// wasRead implements memindex.WasRead.
func (q *queue) wasRead(id int64) bool {
	p, i := q.find(id)
	return p == nil || p.entries[i].Reads > 0
}

// clearKey takes a key that is about to change hands from the message that last took it. That
// message would otherwise get the key back when the store is next opened.
func (c *change) clearKey(q *queue, name string) {
	k := q.keys.Get(name)
	if k.ID == 0 || k.Until != 0 {
		return
	}
	p, i := q.find(k.ID)
	m := p.extra(i).Membership
	m.Key, m.Replace = "", false
	c.setMembership(q, p, i, m)
}

// holdKeys takes the keys that are free, with no holder.
func (c *change) holdKeys(q *queue, keys []driver.HeldKey) {
	for _, k := range keys {
		if _, held := q.keys.Holder(k.Name, c.now, q.wasRead); !held {
			c.clearKey(q, k.Name)
			c.addTimed(q, format.Timed{Name: k.Name, Until: c.now + int64(k.Remaining)})
		}
	}
}

// heldKeysBound returns an upper bound on the bytes that the keys take in the store.
func heldKeysBound(keys []driver.HeldKey) (size int) {
	for _, k := range keys {
		size += (&format.Timed{Name: k.Name}).Size()
	}
	return size
}
