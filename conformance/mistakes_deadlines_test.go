package conformance

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/oneq-go/queue/driver"
)

// deadlineMistakes are in the work that a driver does when a time has passed.
var deadlineMistakes = []mistake{
	{"Purge leaves the expiry index of keys", "deadlines/end_nothing_newer", "Keys gave", keepingKeyExpiriesAfterPurge},
	{"PruneArchive stops at a page of recent messages", "sizes/long_archive_is_served_whole", "left an old message", func(p *patched) {
		p.onPruneArchive.before(func(req *driver.PruneArchiveRequest) {
			page, _ := p.Driver.Peek(context.Background(), driver.PeekRequest{Queue: req.Queue, Archived: true, Max: 1000})
			if !slices.ContainsFunc(page.Messages, func(m driver.Message) bool { return page.Now.Sub(m.ArchivedAt) >= req.OlderThan }) {
				req.OlderThan = forever
			}
		})
	}},
	{"only the first 1,000 holds can end", "sizes/hold_ends_among_many", "Read was empty", func(p *patched) {
		p.onDelete.before(func(req *driver.SettleRequest) {
			if req.HoldGroup && len(req.Leases) > 1000 {
				p.hideFor(req.Queue, forever, req.Leases[1000:])
			}
		})
	}},
}

// keepingKeyExpiriesAfterPurge loses a key at the end of the window that it had before a Purge.
func keepingKeyExpiriesAfterPurge(p *patched) {
	type queueKey struct{ queue, key string }
	var firstEnds, purged sync.Map
	p.onSend.after(func(req driver.SendRequest, _ *driver.SendResult) {
		for _, m := range req.Messages {
			if m.Key != nil && m.Key.Window > 0 {
				firstEnds.LoadOrStore(queueKey{req.Queue, m.Key.Name}, time.Now().Add(m.Key.Window))
			}
		}
	})
	p.onPurge.before(func(req *driver.PurgeRequest) { purged.Store(req.Queue, true) })
	p.onPeek.after(func(req driver.PeekRequest, res *driver.PeekResult) {
		if _, wasPurged := purged.Load(req.Queue); wasPurged {
			res.Keys = slices.DeleteFunc(res.Keys, func(k driver.HeldKey) bool {
				end, found := firstEnds.Load(queueKey{req.Queue, k.Name})
				return found && time.Now().After(end.(time.Time))
			})
		}
	})
}
