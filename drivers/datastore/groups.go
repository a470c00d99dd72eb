package datastore

import "github.com/oneq-go/queue/drivers/datastore/internal/format"

// joinGroup returns the membership of a new message in the named group, which may be empty.
func (q *queue) joinGroup(name string) format.Membership {
	g := q.groups.Get(name)
	if g == nil {
		return format.Membership{Group: name}
	}
	// Use the group's own copy of the name, so that its messages share one string.
	return format.Membership{Group: g.Name, Blocked: !g.Admits(q.concurrency)}
}

// advance promotes a group's followers for as long as it has too few heads.
func (c *change) advance(q *queue, group string) {
	g := q.groups.Get(group)
	for {
		id, found := g.NextHead(q.concurrency)
		if !found {
			return
		}
		p, i := q.find(id)
		m, en := p.extra(i).Membership, p.entries[i]
		m.Blocked, en.Visible = false, max(en.Visible, c.now)
		c.setMembership(q, p, i, m)
		c.set(q, p, i, en)
	}
}

// holdGroup keeps a head's place in its group until its visibility time. Call it before
// removing the message.
func (c *change) holdGroup(q *queue, p *page, i int) {
	if x, en := p.extra(i), &p.entries[i]; x != nil && x.Group != "" && !x.Blocked && en.Visible > c.now {
		c.addTimed(q, format.Timed{Name: x.Group, ID: en.ID, Until: en.Visible, Hold: true})
	}
}

// endHolds advances the groups whose holds have ended. The end of a hold is not logged, because
// opening the store leaves out the holds that have ended.
func (c *change) endHolds(q *queue) {
	for {
		id, found := q.groups.EndedHold(c.now)
		if !found {
			return
		}
		ended := q.groups.SetHold(id, noHold)
		c.undo = append(c.undo, undo{q: q, revert: func() { q.groups.SetHold(id, ended) }})
		c.advance(q, ended.Group)
	}
}

// scheduleRepair arranges for the next call on the queue to advance the groups that have too
// few heads at open. That happens if a hold ended meanwhile, or corruption lost a head. Each
// such group gets a hold that has ended, so its promotion is logged like any other.
func (q *queue) scheduleRepair() {
	for name, g := range q.groups.All() {
		if id, found := g.NextHead(q.concurrency); found {
			// No deleted head has a negative ID.
			q.putTimed(format.Timed{Name: name, ID: -id, Hold: true})
		}
	}
}
