package conformance

import (
	"slices"

	"github.com/oneq-go/queue/driver"
)

// forwardMistakes are in the calls that Forward makes.
var forwardMistakes = []mistake{
	{"Move stores in the order of the old IDs", "forwarding/moves_what_the_caller_saw", "Peek after Forward", func(p *patched) {
		p.onMove.before(func(req *driver.MoveRequest) {
			old := *req
			req.Leases = slices.SortedFunc(slices.Values(old.Leases), func(a, b driver.Lease) int { return int(a.ID - b.ID) })
			req.Messages = each(req.Leases, func(l driver.Lease) driver.Outgoing { return old.Messages[slices.Index(old.Leases, l)] })
		})
	}},
	{"Peek gives another token than Read", "forwarding/moves_what_the_caller_saw", "Forward moved 1 messages", func(p *patched) {
		p.peeking(func(m *driver.Message) { m.Token += uint64(m.ReadCount) })
	}},
	{"Move ignores groups", "forwarding/carries_keys_and_groups", "Read gave 3 messages", func(p *patched) {
		p.onMove.before(func(req *driver.MoveRequest) {
			req.Messages = changed(req.Messages, func(m *driver.Outgoing) { m.Group = "" })
		})
	}},
}
