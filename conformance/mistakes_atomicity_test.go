package conformance

import (
	"cmp"
	"context"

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
}
