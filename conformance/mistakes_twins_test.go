package conformance

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
)

// like matches a portable name as SQL's LIKE does.
func like(name, pattern string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(pattern, "_", ".") + "$").MatchString(name)
}

// deletingByPrefix also deletes the messages in which this header starts with that of a deleted one.
func deletingByPrefix(header string) func(*patched) {
	return func(p *patched) {
		p.onDelete.before(func(req *driver.SettleRequest) {
			prefix := p.find(req.Queue, req.Leases[0].ID).Headers[header]
			others := slices.DeleteFunc(p.stored(req.Queue), func(m driver.Message) bool {
				name := m.Headers[header]
				return name == prefix || !strings.HasPrefix(name, prefix) || slices.Contains(req.Leases, m.Lease)
			})
			_, _ = p.Driver.Delete(context.Background(), driver.SettleRequest{Queue: req.Queue, Leases: leases(others...)})
		})
	}
}

var twinMistakes = []mistake{
	{"PruneArchive matches its queue with LIKE", "twins/queues_share_nothing", "Peek of the archive gave 0", func(p *patched) {
		p.onPruneArchive.after(func(req driver.PruneArchiveRequest, _ *driver.PruneArchiveResult) {
			for _, name := range p.names() {
				if like(name, req.Queue) {
					_, _ = p.Driver.PruneArchive(context.Background(), driver.PruneArchiveRequest{Queue: name})
				}
			}
		})
	}},
	{"Drop removes records by prefix", "twins/queues_share_nothing", "gave 0 records", func(p *patched) {
		p.onDrop.after(func(req driver.DropRequest, _ *driver.DropResult) {
			for _, name := range p.names() {
				if strings.HasPrefix(name, req.Queue) {
					p.removeRecords(name)
				}
			}
		})
	}},
	{"Subscriptions matches its topic with LIKE", "twins/topics_share_nothing", "Subscriptions gave", func(p *patched) {
		p.onSubscriptions.after(func(req driver.SubscriptionsRequest, res *driver.SubscriptionsResult) {
			res.Subscriptions = slices.DeleteFunc(p.subscriptions(""), func(s driver.Subscription) bool { return !like(s.Topic, req.Topic) })
		})
	}},
	{"Publish groups selectors without regard to case", "twins/selectors_are_distinct", `want ["E"]`, func(p *patched) {
		p.onPublish.before(func(req *driver.PublishRequest) {
			pick := req.Select
			req.Select = func(selector string) []int { return pick(strings.ToLower(selector)) }
		})
	}},
	{"header names are cut to 255 bytes", "twins/header_names_are_distinct", "gave the headers",
		withoutHeaders(func(key, _ string) bool { return len(key) > 255 })},
	{"a record is removed by prefix", "twins/records_change_alone", `record "a%"`, func(p *patched) {
		p.onSend.after(func(req driver.SendRequest, _ *driver.SendResult) {
			for _, r := range p.storedRecords(req.Queue) {
				if len(req.Swap.Record.Value) == 0 && strings.HasPrefix(r.Name, req.Swap.Record.Name) {
					p.removeRecord(req.Queue, r.Name)
				}
			}
		})
	}},
	{"a key is freed by prefix", "twins/keys_change_alone", "Keys gave", deletingByPrefix(driver.KeyHeader)},
	{"a group is removed by prefix", "twins/groups_change_alone", "Read was empty", deletingByPrefix(driver.GroupHeader)},
}
