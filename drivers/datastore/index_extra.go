package datastore

import (
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
	"github.com/oneq-go/queue/internal/store/keyplan"
	"github.com/oneq-go/queue/internal/store/memindex"
)

// extra returns the note, group and key of the message at position i, or nil if it has none.
func (p *page) extra(i int) *format.Extra {
	if i < len(p.extras) {
		return p.extras[i]
	}
	return nil
}

func (p *page) blockedAt(i int) bool {
	x := p.extra(i)
	return x != nil && x.Blocked
}

// putExtra changes only the page. For a page that is in a queue, use queue.setExtra.
func (p *page) putExtra(i int, x *format.Extra) {
	if i >= len(p.extras) {
		if x == nil {
			return
		}
		p.extras = append(p.extras, make([]*format.Extra, len(p.entries)-len(p.extras))...)
	}
	p.extraBytes += x.Size() - p.extras[i].Size()
	p.extras[i] = x
}

// setExtra replaces a message's Extra, and brings the queue's keys and groups into line with it.
func (q *queue) setExtra(p *page, i int, x *format.Extra) {
	old := p.extra(i)
	q.markChanged(p)
	q.unwritten.otherBytes += x.Size() - old.Size()
	p.putExtra(i, x)
	q.indexMembership(p.entries[i].ID, old.Value().Membership, x.Value().Membership)
}

// indexMembership updates q.keys and q.groups for a change of one message. Both follow from the
// messages' Extras, so rolling an Extra back or replaying it needs no other step.
func (q *queue) indexMembership(id int64, from, to format.Membership) {
	if from.Key != to.Key {
		if from.Key != "" {
			q.keys.Release(from.Key, id)
		}
		if to.Key != "" {
			q.keys.Set(to.Key, memindex.Key{Holder: keyplan.Holder{ID: id, Replace: to.Replace}})
		}
	}
	switch {
	case from.Group != to.Group:
		if from.Group != "" {
			q.groups.Leave(q.groups.Get(from.Group), id)
		}
		if to.Group != "" {
			if g := q.groups.Join(to.Group, id); !to.Blocked {
				g.Promote(id)
			}
		}
	case from.Blocked && !to.Blocked:
		q.groups.Get(to.Group).Promote(id)
	case !from.Blocked && to.Blocked:
		q.groups.Get(to.Group).Demote(id)
	}
}
