// Package keyplan applies the rules of [driver.Key] to the messages of one request, given
// the keys that are held. The driver looks the holders up, and carries out the plan.
package keyplan

import (
	"maps"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// Holder is the message that holds a key.
type Holder struct {
	ID int64
	// Replace says that the holder asked to be replaced.
	Replace bool
}

// Names returns the distinct keys that the messages ask for, sorted.
func Names(msgs []driver.Outgoing) []string {
	var names []string
	for i := range msgs {
		if k := msgs[i].Key; k != nil {
			names = append(names, k.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Plan is what one request does to one queue. Store the messages first, and then delete
// those that Replaced names.
type Plan struct {
	// Store is the messages to store, in order. They share their bodies and headers with the request.
	Store []driver.Outgoing
	// Sources has the index in the request of each message in Store.
	Sources []int
	// Takes has, for each key that changes hands, the index in Store of its new holder.
	Takes map[string]int

	outcomes []outcome
	replaced []message
}

// message is a stored message by its ID, or if index is not negative, one in Store.
type message struct {
	id    int64
	index int
}

func (m message) idAmong(stored []int64) int64 {
	if m.index >= 0 {
		return stored[m.index]
	}
	return m.id
}

type outcome struct {
	message
	duplicate bool
}

// New makes the plan. held reports the holder of a key that is held now.
func New(msgs []driver.Outgoing, held func(name string) (Holder, bool)) *Plan {
	p := &Plan{Store: make([]driver.Outgoing, 0, len(msgs)), Takes: map[string]int{}, outcomes: make([]outcome, len(msgs))}
	for i, m := range msgs {
		if m.Key != nil {
			holder, replaceable, isHeld := p.holderOf(m.Key.Name, held)
			switch {
			case !isHeld:
				p.Takes[m.Key.Name] = len(p.Store)
			case m.Key.Optional:
				m.Key, m.Headers = nil, maps.Clone(m.Headers)
				delete(m.Headers, driver.KeyHeader)
			case m.Key.Replace && replaceable:
				p.replaced = append(p.replaced, holder)
				p.Takes[m.Key.Name] = len(p.Store)
			default:
				p.outcomes[i] = outcome{holder, true}
				continue
			}
		}
		p.outcomes[i].index = len(p.Store)
		p.Store, p.Sources = append(p.Store, m), append(p.Sources, i)
	}
	return p
}

func (p *Plan) holderOf(name string, held func(string) (Holder, bool)) (_ message, replaceable, isHeld bool) {
	if i, taken := p.Takes[name]; taken {
		return message{index: i}, p.Store[i].Key.Replace, true
	}
	h, isHeld := held(name)
	return message{id: h.ID, index: -1}, h.Replace, isHeld
}

// Replaced returns the IDs of the messages to delete, given the IDs that those in Store got.
// A message that a later one of the same request replaced is among them.
func (p *Plan) Replaced(stored []int64) []int64 {
	ids := make([]int64, len(p.replaced))
	for i, m := range p.replaced {
		ids[i] = m.idAmong(stored)
	}
	return ids
}

// Result returns the result of the request, given the IDs that the messages in Store got.
func (p *Plan) Result(stored []int64) driver.SendResult {
	res := driver.SendResult{IDs: make([]int64, len(p.outcomes)), Duplicate: make([]bool, len(p.outcomes))}
	for i, o := range p.outcomes {
		res.IDs[i], res.Duplicate[i] = o.idAmong(stored), o.duplicate
	}
	return res
}
