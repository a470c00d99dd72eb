package conformance

import (
	"cmp"
	"context"
	"runtime"

	"github.com/oneq-go/queue/driver"
)

// betweenCommits returns a function that waits until the rule has looked at the store from start to end.
func (p *patched) betweenCommits() func(context.Context) {
	p.onMetrics.after(func(driver.MetricsRequest, *driver.MetricsResult) { p.noteObservation() })
	p.onPeek.after(func(driver.PeekRequest, *driver.PeekResult) { p.noteObservation() })
	return func(ctx context.Context) { p.awaitObservations(ctx, 8) }
}

var atomicityMistakes = []mistake{
	{"Publish commits each queue by itself", "atomicity/publish_arrives_everywhere_at_once", "later another had only", func(p *patched) {
		pause := p.betweenCommits()
		p.onPublish = func(ctx context.Context, req driver.PublishRequest) (res driver.PublishResult, err error) {
			for _, sub := range p.subscriptions(req.Topic) {
				_, sendErr := p.Driver.Send(ctx, driver.SendRequest{Queue: sub.Queue, Messages: req.Messages})
				res.Queues, err = append(res.Queues, sub.Queue), cmp.Or(err, sendErr)
				pause(ctx)
			}
			return res, err
		}
	}},
	{"a replaced message is deleted in an earlier commit", "atomicity/replacement_leaves_no_gap", "the queue had 0 messages", func(p *patched) {
		pause := p.betweenCommits()
		p.onSend = func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			if len(p.stored(req.Queue)) > 0 {
				p.empty(req.Queue)
				pause(ctx)
			}
			return p.Driver.Send(ctx, req)
		}
	}},
	{"Delete advances the group in a later commit", "atomicity/group_always_has_its_head", "had 0 heads", func(p *patched) {
		const stalled = "stalled"
		p.onMetrics.after(func(_ driver.MetricsRequest, res *driver.MetricsResult) {
			if _, found := p.notes.Load(stalled); found {
				res.Blocked, res.Delayed, res.Visible = res.Blocked+res.Visible, res.Delayed+res.Visible, 0
			}
		})
		pause := p.betweenCommits()
		p.onDelete = func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
			p.notes.Store(stalled, true)
			defer p.notes.Delete(stalled)
			defer pause(ctx)
			return p.Driver.Delete(ctx, req)
		}
	}},
	{"a note is written in a later commit", "atomicity/note_comes_with_its_change", "only a part of its change", func(p *patched) {
		pause := p.betweenCommits()
		p.onSetVisibility = func(ctx context.Context, req driver.SetVisibilityRequest) (driver.SettleResult, error) {
			p.hideFor(req.Queue, req.Visibility, req.Leases)
			pause(ctx)
			return p.Driver.SetVisibility(ctx, req)
		}
	}},
	{"Move commits every 1,000 messages", "atomicity/long_call_is_one_commit", "during one Move", func(p *patched) {
		pause := p.betweenCommits()
		p.onMove = func(ctx context.Context, req driver.MoveRequest) (driver.SettleResult, error) {
			head, tail := req, req
			head.Leases, head.Messages, tail.Leases, tail.Messages = req.Leases[:1000], req.Messages[:1000], req.Leases[1000:], req.Messages[1000:]
			first, err := p.Driver.Move(ctx, head)
			pause(ctx)
			rest, restErr := p.Driver.Move(ctx, tail)
			return driver.SettleResult{Held: append(first.Held, rest.Held...)}, cmp.Or(err, restErr)
		}
	}},
	{"Unsubscribe checks the topic before its commit", "atomicity/unsubscribe_spares_a_replacement", "Subscriptions gave []", func(p *patched) {
		p.onSubscribe.before(func(req *driver.SubscribeRequest) {
			if req.Replace {
				p.awaitObservations(p.ended, 1)
			}
		})
		p.onUnsubscribe = func(ctx context.Context, req driver.UnsubscribeRequest) (driver.UnsubscribeResult, error) {
			// The Subscribe gets in between the check and the removal.
			for len(p.subscriptions(req.Topic)) > 0 && ctx.Err() == nil {
				p.noteObservation()
				runtime.Gosched()
			}
			req.Topic = p.subscriptions("")[0].Topic
			return p.Driver.Unsubscribe(ctx, req)
		}
	}},
	{"Send checks the queue before its commit", "atomicity/drop_spares_no_racing_write", "Metrics gave", func(p *patched) {
		p.onSend = func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			// The Drop gets in between the check and the write, which makes the queue again.
			for len(p.names()) > 0 && ctx.Err() == nil {
				runtime.Gosched()
			}
			p.remake(req.Queue)
			return p.Driver.Send(ctx, req)
		}
	}},
	{"Publish uses the slice from Select as a buffer", "model/random_calls_follow_the_contract", "changed the slice that Select gave", func(p *patched) {
		p.onPublish.after(func(req driver.PublishRequest, _ *driver.PublishResult) { clear(req.Select("")) })
	}},
}
