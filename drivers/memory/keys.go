package memory

import (
	"maps"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/keyplan"
	"github.com/oneq-go/queue/internal/store/memindex"
)

// sendKeyed is send for a message that asks for a key.
func (q *queue) sendKeyed(m *message, out *driver.Outgoing, now instant) (id int64, duplicate bool) {
	plan := keyplan.New([]driver.Outgoing{*out}, func(name string) (keyplan.Holder, bool) {
		return q.keys.Holder(name, int64(now), q.wasRead)
	})
	if len(plan.Store) == 0 {
		return plan.Result(nil).IDs[0], true
	}
	id = q.add(m, out, now)
	if key := plan.Store[0].Key; key == nil {
		m.headers = maps.Clone(plan.Store[0].Headers)
	} else {
		q.keys.Set(key.Name, memindex.NewKey(key, id, int64(now)))
		if key.Window == 0 {
			m.ensureExtra().key = key.Name
		}
	}
	for _, replaced := range plan.Replaced([]int64{id}) {
		q.remove(q.byID.get(replaced), now)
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
