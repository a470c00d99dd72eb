package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// world is the plain model of the contract. Each of its steps makes a call on
// the driver, does the same to the model, and compares. Every delay and lease
// is either zero or outlasts the run, so the model needs no clock.
type world struct {
	t       *trial
	topic   string
	queues  [2]*modelQueue
	tickets []ticket
	// turns counts the times that a message became visible.
	turns int
}

type modelQueue struct {
	name       string
	queued     []*modelMessage
	archived   []*modelMessage
	total      int64
	lastID     int64
	subscribed bool
}

type modelMessage struct {
	driver.Outgoing
	// place stands for the ID, which Publish and Move do not reveal.
	place  int64
	reads  int
	hidden bool
	turn   int
	// unread says that it may come at any time up to its turn.
	unread bool
}

// ticket is a lease that a Read gave.
type ticket struct {
	driver.Lease
	message *modelMessage
}

func (w *world) show(m *modelMessage) {
	w.turns++
	m.hidden, m.turn = false, w.turns
}

func (w *world) add(q *modelQueue, out ...driver.Outgoing) {
	for _, o := range out {
		q.total++
		m := &modelMessage{Outgoing: o, place: q.total}
		w.show(m)
		m.hidden = o.Delay > 0
		q.queued = append(q.queued, m)
	}
}

func (q *modelQueue) take(m *modelMessage) {
	q.queued = slices.DeleteFunc(q.queued, func(other *modelMessage) bool { return other == m })
}

// first returns the visible message whose turn it is, or nil.
func (q *modelQueue) first() (first *modelMessage) {
	for _, m := range q.queued {
		if !m.hidden && (first == nil || cmp.Or(cmp.Compare(first.Priority, m.Priority), cmp.Compare(m.turn, first.turn)) < 0) {
			first = m
		}
	}
	return first
}

func (m *modelMessage) String() string {
	return messageText(m.Body, m.Headers, m.Priority, m.reads)
}

func messageText(body []byte, headers map[string]string, p driver.Priority, reads int) string {
	return fmt.Sprintf("{%q, %q, %v, read %d times}", body, headers, p, reads)
}

func storedText(m driver.Message) string {
	return messageText(m.Body, m.Headers, m.Priority, m.ReadCount)
}

func differ[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s gave %+v, and the model %+v", what, got, want)
	}
	return nil
}

func (w *world) send(s step) error {
	q := w.queues[s.queue]
	res, err := w.t.d.Send(w.t.ctx, driver.SendRequest{Queue: q.name, Messages: s.messages})
	if err != nil {
		return err
	}
	for _, id := range res.IDs {
		if id <= q.lastID {
			return fmt.Errorf("ID %d came after %d", id, q.lastID)
		}
		q.lastID = id
	}
	w.add(q, s.messages...)
	return nil
}

func (w *world) publish(s step) error {
	req := toAll(w.topic, make([]string, len(s.messages))...)
	req.Messages = s.messages
	for _, q := range w.queues {
		if q.subscribed {
			w.add(q, s.messages...)
		}
	}
	_, err := w.t.d.Publish(w.t.ctx, req)
	return err
}

func (w *world) read(s step) error {
	q := w.queues[s.queue]
	res, err := w.t.d.Read(w.t.ctx, driver.ReadRequest{Queue: q.name, Max: s.max, Visibility: forever})
	if err != nil {
		return err
	}
	for _, got := range res.Messages {
		want := q.first()
		if want == nil {
			return fmt.Errorf("got %s, though nothing is visible", storedText(got))
		}
		for _, m := range q.queued {
			if m.unread && !m.hidden && m.Priority == want.Priority && string(m.Body) == string(got.Body) {
				want = m
			}
		}
		want.reads++
		want.hidden, want.unread = true, false
		if err := differ("Read", storedText(got), want.String()); err != nil {
			return err
		}
		q.lastID = max(q.lastID, got.ID)
		w.tickets = append(w.tickets, ticket{got.Lease, want})
	}
	if next := q.first(); next != nil && len(res.Messages) < s.max && !res.More {
		return fmt.Errorf("got %d messages, though %v is visible too", len(res.Messages), next)
	}
	return nil
}

type settleFunc func(context.Context, driver.SettleRequest) (driver.SettleResult, error)

// settle gives the picked leases, be they stale or of the other queue, to call,
// and applies change to the messages of those that should hold.
func (w *world) settle(s step, call settleFunc, change func(*modelQueue, *modelMessage)) error {
	if len(w.tickets) == 0 {
		return nil
	}
	q := w.queues[s.queue]
	var picked []ticket
	for _, back := range s.picks {
		k := w.tickets[len(w.tickets)-1-back%len(w.tickets)]
		if !slices.ContainsFunc(picked, func(p ticket) bool { return p.ID == k.ID }) {
			picked = append(picked, k)
		}
	}
	// Messages that are released together take their turns by ID.
	slices.SortFunc(picked, func(a, b ticket) int { return cmp.Compare(a.ID, b.ID) })
	res, err := call(w.t.ctx, driver.SettleRequest{Queue: q.name, Leases: each(picked, func(k ticket) driver.Lease { return k.Lease })})
	if err != nil {
		return err
	}
	for i, k := range picked {
		holds := slices.Contains(q.queued, k.message) && k.message.reads == k.ReadCount
		if err := differ(fmt.Sprintf("Held, for delivery %d of %v,", k.ReadCount, k.message), res.Held[i], holds); err != nil {
			return err
		}
		if holds {
			change(q, k.message)
		}
	}
	return nil
}

func (w *world) remove(s step) error { return w.settle(s, w.t.d.Delete, (*modelQueue).take) }

func (w *world) archive(s step) error {
	return w.settle(s, w.t.d.Archive, func(q *modelQueue, m *modelMessage) {
		q.take(m)
		q.archived = append(q.archived, m)
		slices.SortFunc(q.archived, func(a, b *modelMessage) int { return cmp.Compare(a.place, b.place) })
	})
}

func (w *world) release(s step) error {
	// The pauses keep other messages' turns out of the same millisecond.
	w.t.pause()
	defer w.t.pause()
	return w.settle(s, func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		return w.t.d.SetVisibility(ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases})
	}, func(_ *modelQueue, m *modelMessage) { w.show(m) })
}

func (w *world) extend(s step) error {
	return w.settle(s, func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		return w.t.d.SetVisibility(ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases, Visibility: forever})
	}, func(_ *modelQueue, m *modelMessage) { m.hidden = true })
}

func (w *world) unread(s step) error {
	return w.settle(s, w.t.d.Unread, func(_ *modelQueue, m *modelMessage) {
		m.reads--
		m.hidden, m.unread = false, true
		// The contract leaves open whether its earlier leases hold again.
		w.tickets = slices.DeleteFunc(w.tickets, func(k ticket) bool { return k.message == m })
	})
}

func (w *world) move(s step) error {
	to := w.queues[1-s.queue]
	return w.settle(s, func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		out := s.messages[:len(req.Leases)]
		res, err := w.t.d.Move(ctx, driver.MoveRequest{Queue: req.Queue, Leases: req.Leases, To: to.name, Messages: out})
		for i := 0; err == nil && i < len(out); i++ {
			if res.Held[i] {
				w.add(to, out[i])
			}
		}
		return res, err
	}, (*modelQueue).take)
}

func (w *world) subscribe(s step) error {
	q := w.queues[s.queue]
	q.subscribed = true
	_, err := w.t.d.Subscribe(w.t.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: w.topic, Queue: q.name}})
	return err
}

func (w *world) unsubscribe(s step) error {
	q := w.queues[s.queue]
	q.subscribed = false
	_, err := w.t.d.Unsubscribe(w.t.ctx, driver.UnsubscribeRequest{Topic: w.topic, Queue: q.name})
	return err
}

func (w *world) purge(s step) error {
	q := w.queues[s.queue]
	res, err := w.t.d.Purge(w.t.ctx, driver.PurgeRequest{Queue: q.name})
	want := int64(len(q.queued))
	q.queued = nil
	return cmp.Or(err, differ("Purge", res.Removed, want))
}

func (w *world) prune(s step) error {
	q := w.queues[s.queue]
	res, err := w.t.d.PruneArchive(w.t.ctx, driver.PruneArchiveRequest{Queue: q.name})
	want := int64(len(q.archived))
	q.archived = nil
	return cmp.Or(err, differ("PruneArchive", res.Removed, want))
}

func (w *world) create(s step) error {
	_, err := w.t.d.Create(w.t.ctx, driver.CreateRequest{Queue: w.queues[s.queue].name})
	return err
}

func (w *world) recreate(s step) error {
	q := w.queues[s.queue]
	*q = modelQueue{name: q.name}
	_, err := w.t.d.Drop(w.t.ctx, driver.DropRequest{Queue: q.name})
	return cmp.Or(err, w.create(s))
}

func (w *world) reopen(step) error {
	w.t.restart()
	return nil
}

func (w *world) inspect(s step) error {
	q := w.queues[s.queue]
	want := counts{Total: q.total}
	for _, m := range q.queued {
		switch {
		case !m.hidden:
			want.Visible++
		case m.reads == 0:
			want.Delayed++
		default:
			want.InFlight++
		}
	}
	m, metricsErr := w.t.d.Metrics(w.t.ctx, driver.MetricsRequest{Queue: q.name})
	queued, queuedErr := peekAll(w.t, driver.PeekRequest{Queue: q.name, Max: 20})
	archived, archivedErr := peekAll(w.t, driver.PeekRequest{Queue: q.name, Archived: true, Max: 20})
	return cmp.Or(
		errors.Join(metricsErr, queuedErr, archivedErr),
		differ("Peek of the queue", fmt.Sprint(each(queued, storedText)), fmt.Sprint(q.queued)),
		differ("Peek of the archive", fmt.Sprint(each(archived, storedText)), fmt.Sprint(q.archived)),
		differ("Metrics", counts{m.Visible, m.Delayed, m.InFlight, m.Total}, want),
	)
}
