package conformance

import (
	"slices"

	"github.com/oneq-go/queue/driver"
)

const (
	// lastCalls is part of every failure of the model.
	lastCalls = "the last calls were"

	anyCallsRule      = "model/random_calls_follow_the_contract"
	keysAndGroupsRule = "model/keys_and_groups_follow_the_contract"
)

// modelMistakes each show only in one combination of calls and fields.
var modelMistakes = []mistake{
	{"in a sequence, a group has one hold at most", keysAndGroupsRule, lastCalls, func(p *patched) {
		p.onDelete.before(func(req *driver.SettleRequest) {
			if m := p.find(req.Queue, req.Leases[0].ID); req.HoldGroup && len(req.Leases) == 1 && m.ReadCount > 0 {
				_, again := p.notes.LoadOrStore([2]string{req.Queue, m.Headers[driver.GroupHeader]}, true)
				req.HoldGroup = !again
			}
		})
	}},
	{"in a sequence, the oldest blocked message is the one that is due first", keysAndGroupsRule, "OldestBlocked", oldestBlockedByVisibility},
	{"in a sequence, an empty page ends the keys", keysAndGroupsRule, "Peek of the keys", listing(driver.ListKeys, func(res *driver.PeekResult) {
		if len(res.Keys) == 0 {
			res.Next = ""
		}
	})},
	{"in a sequence, Unread with a delay clears the note", anyCallsRule, "note", func(p *patched) {
		p.onUnread.before(func(req *driver.SettleRequest) {
			if req.Delay > 0 && req.Note == nil && p.find(req.Queue, req.Leases[0].ID).Note != nil {
				req.Note = &driver.Note{}
			}
		})
	}},
	{"in a sequence, HoldKeys skips a key whose holder was read", keysAndGroupsRule, lastCalls, func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) {
			req.HoldKeys = where(req.HoldKeys, func(k driver.HeldKey) bool {
				return !slices.ContainsFunc(p.stored(req.Queue), func(m driver.Message) bool { return m.Headers[driver.KeyHeader] == k.Name && m.ReadCount > 0 })
			})
		})
	}},
	{"in a sequence, Move drops the delay of a message with a key and a group", keysAndGroupsRule, "VisibleAt", moving(func(m *driver.Outgoing) {
		if m.Key != nil && m.Group != "" {
			m.Delay = 0
		}
	})},
}
