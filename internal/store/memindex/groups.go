package memindex

import (
	"iter"

	"github.com/oneq-go/queue/driver"
)

// Groups holds a queue's groups. It only keeps count: the driver asks [Group.NextHead]
// after each change, and makes the promotion.
type Groups struct {
	byName Sorted[string, *Group]
	// holds has the ID of the deleted head as its key.
	holds    map[int64]Hold
	holdEnds deadlines[int64]
}

// Group holds the IDs of one group's messages. It exists while it has a message or a hold.
type Group struct {
	Name             string
	heads, followers Sorted[int64, struct{}]
	holds            int
}

// Hold makes a deleted head count toward its group's heads. The zero value stands for none.
type Hold struct {
	Group string
	Until int64
}

// Get returns the named group, or nil.
func (gs *Groups) Get(name string) *Group {
	g, _ := gs.byName.Get(name)
	return g
}

func (gs *Groups) getOrAdd(name string) *Group {
	g := gs.Get(name)
	if g == nil {
		g = &Group{Name: name}
		gs.byName.Put(name, g)
	}
	return g
}

func (gs *Groups) dropIfEmpty(g *Group) {
	if g.length()+g.holds == 0 {
		gs.byName.Delete(g.Name)
	}
}

// Join adds a message to the named group, as a follower.
func (gs *Groups) Join(name string, id int64) *Group {
	g := gs.getOrAdd(name)
	g.followers.Put(id, struct{}{})
	return g
}

// Leave removes a head or follower from its group.
func (gs *Groups) Leave(g *Group, id int64) {
	g.heads.Delete(id)
	g.followers.Delete(id)
	gs.dropIfEmpty(g)
}

// All yields every group. The loop may promote followers.
func (gs *Groups) All() iter.Seq2[string, *Group] { return gs.byName.After("") }

// List answers a request for [driver.ListGroups].
func (gs *Groups) List(after string, limit int) (groups []driver.Group, next string) {
	next = page(&gs.byName, after, limit, func(name string, g *Group) {
		if n := g.length(); n > 0 {
			groups = append(groups, driver.Group{Name: name, Length: int64(min(n, driver.MaxGroupLength)), HeadID: g.heads.First()})
		}
	})
	return groups, next
}

// SetHold stores the hold of a deleted head, or removes it if h is zero. It returns the
// hold that the ID had before.
func (gs *Groups) SetHold(id int64, h Hold) (old Hold) {
	old = gs.holds[id]
	delete(gs.holds, id)
	if h != (Hold{}) {
		if gs.holds == nil {
			gs.holds = map[int64]Hold{}
		}
		gs.holds[id] = h
		gs.holdEnds.add(h.Until, id)
		gs.getOrAdd(h.Group).holds++
	}
	if old != (Hold{}) {
		g := gs.Get(old.Group)
		g.holds--
		gs.dropIfEmpty(g)
	}
	return old
}

// Due reports whether a hold may have ended.
func (gs *Groups) Due(now int64) bool { return gs.holdEnds.due(now) }

// EndedHold returns the ID of a hold that has ended, if there is one. The caller must remove the hold.
func (gs *Groups) EndedHold(now int64) (id int64, found bool) {
	for gs.Due(now) {
		id = gs.holdEnds.takeFirst()
		if h, ok := gs.holds[id]; ok && h.Until <= now {
			return id, true
		}
	}
	return 0, false
}

func (g *Group) length() int { return g.heads.Len() + g.followers.Len() }

// NextHead returns the follower to promote, if the group has one and has too few heads.
// The group may be nil.
func (g *Group) NextHead(concurrency int) (id int64, found bool) {
	if g == nil || g.followers.Len() == 0 || g.heads.Len()+g.holds >= concurrency {
		return 0, false
	}
	return g.followers.First(), true
}

// Admits reports whether a new message would be a head at once.
func (g *Group) Admits(concurrency int) bool {
	return g.followers.Len() == 0 && g.heads.Len()+g.holds < concurrency
}

// Promote makes a follower a head.
func (g *Group) Promote(id int64) {
	g.followers.Delete(id)
	g.heads.Put(id, struct{}{})
}

// Demote undoes Promote.
func (g *Group) Demote(id int64) {
	g.heads.Delete(id)
	g.followers.Put(id, struct{}{})
}
