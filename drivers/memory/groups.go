package memory

import "github.com/oneq-go/queue/internal/store/memindex"

func (m *message) blocked() bool { return m.extra != nil && m.extra.blocked }

// join adds a new message to its group as a follower, which may be promoted at once.
func (q *queue) join(m *message, group string, now instant) {
	x := m.ensureExtra()
	x.group, x.blocked = q.groups.Join(group, m.id), true
	q.followers.insert(m, nil)
	q.blocked++
	q.advance(x.group, now)
}

// advance promotes a group's followers for as long as it has too few heads.
func (q *queue) advance(g *memindex.Group, now instant) {
	for {
		id, found := g.NextHead(q.concurrency)
		if !found {
			return
		}
		g.Promote(id)
		m := q.byID.get(id)
		q.unlink(m)
		m.extra.blocked, m.visibleAt = false, max(m.visibleAt, now)
		if id == q.lastID && m.enqueuedAt == now {
			q.link(m, now)
		} else {
			// One call may promote several messages, which must become visible in ID order.
			q.hide(m)
		}
	}
}

// holdGroup keeps a head's place in its group until its visibility time. Call it before
// removing the message.
func (q *queue) holdGroup(m *message, now instant) {
	if x := m.extra; x != nil && x.group != nil && !x.blocked && m.visibleAt > now {
		q.groups.SetHold(m.id, memindex.Hold{Group: x.group.Name, Until: int64(m.visibleAt)})
	}
}

// endHolds advances the groups whose holds have ended.
func (q *queue) endHolds(now instant) {
	for {
		id, found := q.groups.EndedHold(int64(now))
		if !found {
			return
		}
		ended := q.groups.SetHold(id, memindex.Hold{})
		q.advance(q.groups.Get(ended.Group), now)
	}
}

func (q *queue) setConcurrency(n int, now instant) {
	raised := n > q.concurrency
	if q.concurrency = n; raised {
		for _, g := range q.groups.All() {
			q.advance(g, now)
		}
	}
}
