package storemove

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
	"github.com/oneq-go/queue/internal/engine/reserved"
	"github.com/oneq-go/queue/internal/limits"
)

// moveMessages uses Peek and not Read. It reaches delayed and blocked messages too, and an
// interrupted move leaves no message hidden, out of order or with a higher read count.
func (m queueMove) moveMessages(ctx context.Context) error {
	settings, err := m.source.Settings(ctx)
	if err != nil {
		return err
	}
	// staying holds the groups of which a message stays in the source, so that the later ones must too.
	staying := map[string]bool{}
	for page, err := range m.source.Pages(ctx) {
		if err != nil {
			return err
		}
		b, groups, err := m.batchOf(ctx, page, staying, settings.TTL > 0)
		if err != nil {
			return err
		}
		moved, err := m.source.Move(ctx, m.destination, &b)
		if err != nil {
			return err
		}
		for i, held := range b.Held {
			if !held && groups[i] != "" {
				staying[groups[i]] = true
			}
		}
		m.res.Moved += moved
		m.res.InFlight += int64(len(page)) - moved
		if m.progress != nil {
			m.progress(*m.res)
		}
	}
	return nil
}

// batchOf returns the messages of a page that may move, and the group of each. It adds to staying.
func (m queueMove) batchOf(ctx context.Context, page []engine.Peeked, staying map[string]bool, queueHasTTL bool) (b engine.MoveBatch, groups []string, err error) {
	inBatch := map[string]bool{}
	for i := range page {
		p := &page[i]
		group := ""
		if !reserved.IsDeadLetter(p.Headers) {
			group = reserved.Group(p.Headers)
		}
		if p.Blocked && group != "" && !staying[group] && !inBatch[group] {
			// The scan has not met the head that this message waits for.
			if staying[group], err = m.headMayBeRunning(ctx, group); err != nil {
				return b, nil, err
			}
		}
		if p.InFlight() || staying[group] {
			staying[group] = group != ""
			continue
		}
		b.Add(p.Lease, m.copyOf(p, queueHasTTL))
		groups, inBatch[group] = append(groups, group), true
	}
	return b, groups, nil
}

// copyOf returns a message as the destination is to store it.
func (m queueMove) copyOf(p *engine.Peeked, queueHasTTL bool) driver.Outgoing {
	out := engine.Copy(&p.Message)
	out.Delay = p.HiddenFor()
	if _, known := p.Headers[reserved.Due]; known || queueHasTTL || out.Delay > 0 || reserved.OwnTTL(p.Headers) > 0 {
		engine.KeepDeadline(&out, &p.Message, p.Now)
	}
	m.destination.Rejoin(&out)
	// The copy takes only as much of its key as the message still held.
	switch key := out.Key; {
	case key == nil:
	case key.Replace && p.ReadCount > 0:
		out.Key = nil
	case key.Window > 0:
		left := key.Window - max(0, p.Now.Sub(p.EnqueuedAt))
		// The header gets the shorter window too, because the next Move counts from the copy's enqueue time.
		key.Window = limits.RoundUp(max(1, left))
		if reserved.SetKey(out.Headers, key); left <= 0 {
			out.Key = nil
		}
	}
	return out
}

// copyKeys holds in the destination the keys whose windows outlast their messages.
func (m queueMove) copyKeys(ctx context.Context) error {
	const pageLen = 1000
	for after := ""; ; {
		page, err := m.source.ListPage(ctx, driver.ListKeys, after, pageLen)
		if err != nil {
			return err
		}
		var keys []driver.HeldKey
		for _, k := range page.Keys {
			if k.Remaining > 0 {
				keys = append(keys, driver.HeldKey{Name: k.Name, Remaining: limits.RoundUp(k.Remaining)})
			}
		}
		if len(keys) > 0 {
			if err := m.destination.HoldKeys(ctx, keys); err != nil {
				return fmt.Errorf("destination: %w", err)
			}
			m.res.Keys += int64(len(keys))
		}
		if after = page.Next; after == "" {
			return nil
		}
	}
}
