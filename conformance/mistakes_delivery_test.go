package conformance

import (
	"context"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// losingAtOpen leaves the chosen messages out of the index that Open builds. Peek and Metrics still have them.
func losingAtOpen(lost func(driver.Message) bool) func(*patched) {
	return func(p *patched) {
		missing := map[string][]int64{}
		for _, name := range p.names() {
			for _, m := range p.stored(name) {
				if lost(m) {
					missing[name] = append(missing[name], m.ID)
				}
			}
		}
		p.onRead.after(func(req driver.ReadRequest, res *driver.ReadResult) {
			res.Messages = slices.DeleteFunc(res.Messages, func(m driver.Message) bool { return slices.Contains(missing[req.Queue], m.ID) })
		})
	}
}

// deliveryMistakes are in the index that Read uses, in what a restart keeps, and in optional calls.
var deliveryMistakes = []mistake{
	{"after a reopen, delayed messages are counted but never delivered", "delivery/hidden_messages_return_after_restart", timedOut,
		losingAtOpen(func(m driver.Message) bool { return m.ReadCount == 0 && m.VisibleAt.After(time.Now()) })},
	{"a delayed Move is never indexed", "delivery/hidden_messages_return", timedOut, func(p *patched) {
		p.onMove.after(func(req driver.MoveRequest, res *driver.SettleResult) {
			p.onRead.after(func(_ driver.ReadRequest, read *driver.ReadResult) {
				read.Messages = slices.DeleteFunc(read.Messages, func(m driver.Message) bool { return req.Messages[0].Delay > 0 && m.ID == res.IDs[0] })
			})
		})
	}},
	{"SetVisibility leaves the old entry in the index", "delivery/former_deadlines_have_no_effect", "Read gave", func(p *patched) {
		due := map[driver.Lease]time.Time{}
		p.onSetVisibility.before(func(req *driver.SetVisibilityRequest) {
			for _, l := range req.Leases {
				if _, indexed := due[l]; !indexed {
					due[l] = time.Now().Add(req.Visibility)
				}
			}
		})
		p.onRead.before(func(req *driver.ReadRequest) {
			for l, at := range due {
				if time.Now().After(at) {
					p.hideFor(req.Queue, 0, []driver.Lease{l})
				}
			}
		})
	}},
	{"Publish overtakes the messages that became due", "order/due_precedes_any_arrival", "Read after Publish", func(p *patched) {
		p.onPublish.after(func(_ driver.PublishRequest, res *driver.PublishResult) {
			time.Sleep(tick)
			for _, name := range res.Queues {
				msgs := p.stored(name)
				p.hideFor(name, 0, leases(msgs[:len(msgs)-1]...))
			}
		})
	}},
	{"Open rebuilds the index in ID order", "delivery/order_survives_restart", "Read gave", func(p *patched) {
		for _, name := range p.names() {
			p.hideFor(name, 0, leases(p.stored(name)...))
		}
	}},
	{"Purge sees only a queue that was loaded", "delivery/every_change_survives_restart", "Purge removed 0", func(p *patched) {
		loaded := map[string]bool{}
		p.onSend.before(func(req *driver.SendRequest) { loaded[req.Queue] = true })
		p.onPurge = func(ctx context.Context, req driver.PurgeRequest) (driver.PurgeResult, error) {
			if !loaded[req.Queue] {
				return driver.PurgeResult{}, nil
			}
			return p.Driver.Purge(ctx, req)
		}
	}},
	{"Unsubscribe is not written to the store", "delivery/subscriptions_end_for_good", `got ["old"]`, func(p *patched) {
		p.onUnsubscribe.after(func(req driver.UnsubscribeRequest, _ *driver.UnsubscribeResult) {
			p.close = func() error {
				_, err := p.Driver.Subscribe(context.Background(), driver.SubscribeRequest{Subscription: driver.Subscription{Topic: req.Topic, Queue: req.Queue}})
				return err
			}
		})
	}},
	{"a swap ignores its context", "errors/optional_calls_fail_like_the_others", "a swap with an ended context", func(p *patched) {
		p.onSend = func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			if req.Swap != nil {
				ctx = context.WithoutCancel(ctx)
			}
			return p.Driver.Send(ctx, req)
		}
	}},
	{"a window that Open finds never ends", "delivery/keys_end_after_restart", "Read was empty", func(p *patched) {
		var found []driver.HeldKey
		for _, name := range p.names() {
			found = p.heldKeys(name)
		}
		p.onSend.before(func(req *driver.SendRequest) {
			if found != nil {
				keys := changed(found, func(k *driver.HeldKey) { k.Remaining = forever })
				_, _ = p.Driver.Send(context.Background(), driver.SendRequest{Queue: req.Queue, HoldKeys: keys})
			}
		})
	}},
}
