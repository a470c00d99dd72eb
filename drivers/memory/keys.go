package memory

import (
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/memindex"
)

// sendKeyed is send for a message that asks for a key.
func (q *queue) sendKeyed(m *message, out *driver.Outgoing, now instant) (id int64, duplicate bool) {
	claim := q.keys.Claim(out, int64(now), q.wasRead)
	if claim.Store == nil {
		return claim.Holder, true
	}
	if claim.Holder != 0 {
		q.remove(q.byID.get(claim.Holder), now)
		// A follower that this promoted goes ahead of the new message.
		q.catchUp(now)
	}
	id = q.add(m, out, now)
	if key := claim.Store.Key; key == nil {
		m.headers = claim.Store.Headers
	} else {
		q.keys.Set(key.Name, memindex.NewKey(key, id, int64(now)))
		if key.Window == 0 {
			m.ensureExtra().key = key.Name
		}
	}
	return id, false
}

// holdKeys takes the keys that are free, with no holder.
func (q *queue) holdKeys(keys []driver.HeldKey, now instant) {
	for _, k := range keys {
		if _, held := q.keys.Holder(k.Name, int64(now), q.wasRead); !held {
			q.keys.Set(k.Name, memindex.Key{Until: int64(now.add(k.Remaining))})
		}
	}
}

func (q *queue) wasRead(id int64) bool { return q.byID.get(id).readCount > 0 }
