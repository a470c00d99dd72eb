package conformance

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/oneq-go/queue/driver"
)

var entranceMistakes = []mistake{
	{"Publish trims the names of groups", "entrances/odd_fields_are_exact", "Groups gave", func(p *patched) {
		p.onPublish.before(func(req *driver.PublishRequest) {
			req.Messages = changed(req.Messages, func(m *driver.Outgoing) { m.Group = strings.TrimSuffix(m.Group, " ") })
		})
	}},
	{"HoldKeys cuts names at 255 bytes", "entrances/odd_fields_are_exact", "Keys gave", func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) {
			req.HoldKeys = changed(req.HoldKeys, func(k *driver.HeldKey) { k.Name = k.Name[:min(len(k.Name), 255)] })
		})
	}},
	{"Move takes the delays of its second chunk from the first", "entrances/long_calls_keep_each_field", "after Move, VisibleAt", func(p *patched) {
		p.onMove.before(func(req *driver.MoveRequest) {
			req.Messages = slices.Clone(req.Messages)
			for i := range req.Messages {
				req.Messages[i].Delay = req.Messages[i%1000].Delay
			}
		})
	}},
	{"HoldKeys sorts its request", "entrances/held_keys_keep_each_window", "changed the HoldKeys", func(p *patched) {
		p.onSend.before(func(req *driver.SendRequest) {
			slices.SortFunc(req.HoldKeys, func(a, b driver.HeldKey) int { return strings.Compare(a.Name, b.Name) })
		})
	}},
}

// meet waits until another call of the store's drivers has come as far.
func (s *sharedState) meet(ctx context.Context) {
	select {
	case s.observations <- struct{}{}:
	case <-s.observations:
	case <-ctx.Done():
	}
}

var raceMistakes = []mistake{
	{"Move checks its leases before its commit", "races/lease_has_one_winner", "race of Move and Move", func(p *patched) {
		p.onMove = func(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
			held := each(req.Leases, func(l driver.Lease) bool { return p.find(req.Queue, l.ID).Lease == l })
			p.meet(ctx)
			_, err := p.Driver.Move(ctx, req)
			return driver.SettleResult{Held: held}, err
		}
	}},
	{"Publish checks its keys before its commit", "races/key_has_one_winner", "race of Publish and Publish", func(p *patched) {
		p.onPublish = func(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
			// Both calls have found the keys free, so both store their messages.
			p.meet(ctx)
			res, err := p.Driver.Publish(ctx, req)
			if err != nil || len(res.Queues) > 0 {
				return res, err
			}
			req.Messages = changed(req.Messages, func(m *driver.Outgoing) { m.Key = nil })
			return p.Driver.Publish(ctx, req)
		}
	}},
	{"Move checks its destination before its commit", "races/drop_takes_all_or_nothing", "its message is gone", func(p *patched) {
		p.onMove = func(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
			// The Drop gets in between the check and the writes.
			for slices.Contains(p.names(), req.To) && ctx.Err() == nil {
				runtime.Gosched()
			}
			res, err := p.Driver.Delete(ctx, driver.SettleRequest{Queue: req.Queue, Leases: req.Leases})
			if err == nil {
				_, err = p.Driver.Send(ctx, driver.SendRequest{Queue: req.To, Messages: req.Messages})
			}
			return res, err
		}
	}},
}

var cacheMistakes = []mistake{
	{"Archive compares leases with a cached token", "caches/new_queue_is_noticed_by_any_call", "Archive accepted a lease", func(p *patched) {
		var token uint64
		p.onSetVisibility.before(func(req *driver.SetVisibilityRequest) { token = req.Leases[0].Token })
		p.onArchive.before(func(req *driver.SettleRequest) {
			req.Leases = changed(req.Leases, func(l *driver.Lease) {
				if l.Token == token {
					l.Token = p.find(req.Queue, l.ID).Token
				}
			})
		})
	}},
	{"List is cached", "caches/listings_show_other_clients", "List has another client's queue", func(p *patched) {
		first := sync.OnceValues(func() (driver.ListResult, error) { return p.Driver.List(p.ended, driver.ListRequest{}) })
		p.onList = func(context.Context, driver.ListRequest) (driver.ListResult, error) { return first() }
	}},
	{"a swap renews the age of all cached records", "caches/use_keeps_no_listing_young", "in steady use", func(p *patched) {
		var own []driver.Record
		p.onSend.before(func(req *driver.SendRequest) { own = []driver.Record{req.Swap.Record} })
		p.onPeek.after(func(req driver.PeekRequest, res *driver.PeekResult) {
			if req.MaxAge > 0 && own != nil {
				res.Records, own = own, nil
			}
		})
	}},
}
