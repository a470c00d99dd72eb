package conformance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// addRandomKeyAndGroup draws from few names, so that messages often meet.
func addRandomKeyAndGroup(rng *rand.Rand, m *driver.Outgoing) {
	headers := map[string]string{}
	maps.Copy(headers, m.Headers)
	if rng.IntN(2) == 0 {
		kind := rng.IntN(12)
		m.Key = &driver.Key{Name: fmt.Sprint("k", rng.IntN(6)), Replace: kind > 4}
		if kind == 0 {
			m.Key.Window = forever
		}
		headers[driver.KeyHeader] = m.Key.Name
	}
	if rng.IntN(4) > 0 {
		m.Group = fmt.Sprint("g", rng.IntN(5))
		headers[driver.GroupHeader] = m.Group
		// A delayed head stops its group for the rest of the run, so keep those rare.
		if rng.IntN(3) > 0 {
			m.Delay = 0
		}
	}
	m.Headers = headers
}

func keyAndGroupText(m driver.Outgoing) (text string) {
	if m.Key != nil {
		text = fmt.Sprintf(", key %+v", *m.Key)
	}
	if m.Group != "" {
		text += ", group " + m.Group
	}
	return text
}

func withOptionalKey(m driver.Outgoing) driver.Outgoing {
	if m.Key != nil {
		m.Key = new(*m.Key)
		m.Key.Optional = true
	}
	return m
}

// holder returns the message that holds a key, or nil.
func (q *modelQueue) holder(key string) *modelMessage {
	m := q.keys[key]
	if m == nil || m.Key.Window == 0 && (!slices.Contains(q.queued, m) || m.Key.Replace && m.reads > 0) {
		return nil
	}
	return m
}

// takeKey gives a new message the key that it asks for. If the message is a duplicate, it returns the holder.
func (q *modelQueue) takeKey(m *modelMessage) *modelMessage {
	if m.Key == nil {
		return nil
	}
	switch holder := q.holder(m.Key.Name); {
	case holder == nil:
	case m.Key.Optional:
		m.Headers = maps.Clone(m.Headers)
		delete(m.Headers, driver.KeyHeader)
		return nil
	case m.Key.Replace && holder.Key.Replace:
		q.remove(holder)
	default:
		return holder
	}
	if q.keys == nil {
		q.keys = map[string]*modelMessage{}
	}
	q.keys[m.Key.Name] = m
	return nil
}

func (q *modelQueue) hasFollowers() bool {
	return slices.ContainsFunc(q.queued, func(m *modelMessage) bool { return m.blocked })
}

// promote makes heads of the first followers of each group that has too few.
func (w *model) promote() {
	for _, q := range w.queues {
		heads := map[string]int{}
		maps.Copy(heads, q.holds)
		// A group's heads come before its followers in ID order.
		for _, m := range q.queued {
			if heads[m.Group]++; m.blocked && heads[m.Group] <= max(1, q.concurrency) {
				w.makeVisible(m)
				m.blocked, m.promoted, m.hidden = false, true, m.Delay > 0
			}
		}
	}
}

// removeHoldingGroup removes a message as a Delete with HoldGroup does. A hidden message stays
// so for the whole run, and so does its hold.
func (q *modelQueue) removeHoldingGroup(m *modelMessage) {
	if q.remove(m); m.hidden && !m.blocked {
		if q.holds == nil {
			q.holds = map[string]int{}
		}
		q.holds[m.Group]++
	}
}

func (w *model) removeHoldingGroup(s step) error {
	return w.settle(s, func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		req.HoldGroup = true
		return w.t.d.Delete(ctx, req)
	}, (*modelQueue).removeHoldingGroup)
}

// widenGroups leaves a queue with followers alone, because only upkeep would promote them, at no fixed time.
func (w *model) widenGroups(s step) error {
	q := w.queues[s.queue]
	if q.hasFollowers() {
		return nil
	}
	q.concurrency = 2
	return w.t.c.Queue(q.name).Configure(w.t.ctx, func(s *queue.Settings) { s.GroupConcurrency = 2 })
}

func (w *model) list(s step) error {
	q, stored := w.queues[s.queue], w.t.c.Queue(w.queues[s.queue].name)
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(q.keys)), func(key string) bool { return q.holder(key) == nil })
	want, got := map[string]int64{}, map[string]int64{}
	for _, m := range q.queued {
		if m.Group != "" {
			want[m.Group]++
		}
	}
	for _, g := range listAll(w.t, "Groups", s.max, stored.Groups) {
		// A group that has only a hold may be listed with no messages.
		if g.Length > 0 || q.holds[g.Name] == 0 {
			got[g.Name] = g.Length
		}
	}
	gotKeys := each(listAll(w.t, "Keys", s.max, stored.Keys), func(k queue.KeyInfo) string { return k.Name })
	return cmp.Or(mismatch("Keys", fmt.Sprint(gotKeys), fmt.Sprint(keys)), mismatch("Groups", fmt.Sprint(got), fmt.Sprint(want)))
}
