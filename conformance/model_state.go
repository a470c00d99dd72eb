package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// model is a simple in-memory implementation of the contract. Each step calls the
// driver, applies the same call to the model, and compares the results. Every delay
// and lease is either zero or longer than the run, so the model needs no clock.
type model struct {
	t      *ruleRun
	topic  string
	queues [2]*modelQueue
	leases []modelLease
	// lastSequence grows each time a message becomes visible. Messages of one priority
	// are read in that order.
	lastSequence int
	// stepNumber counts the steps that have begun.
	stepNumber int
}

type modelQueue struct {
	name       string
	queued     []*modelMessage
	archived   []*modelMessage
	total      int64
	lastID     int64
	subscribed bool
	// keys has the message that last took each key, which may hold it no longer.
	keys map[string]*modelMessage
	// holds counts, for each group, the deleted heads that still take up a place.
	holds map[string]int
	// concurrency is the group concurrency, where zero means one.
	concurrency int
	paused      bool
}

type modelMessage struct {
	driver.Outgoing
	// idOrder sorts messages as their IDs would. The real ID is unknown after Publish and Move.
	idOrder  int64
	reads    int
	hidden   bool
	sequence int
	// unread is set after Unread, which may put the message at its former position in
	// the read order, or at any earlier one.
	unread bool
	// id is zero until the driver has told it.
	id int64
	// blocked is set for a follower, which is also hidden. promoted says that a promotion gave
	// the message its place in the read order.
	blocked, promoted bool
	// visibleSince is the number of the step that made the message visible.
	visibleSince int
	note         *driver.Note
}

// modelLease is a lease that a Read gave.
type modelLease struct {
	driver.Lease
	message *modelMessage
}

// run takes one step, and then promotes the followers whose turn has come.
func (w *model) run(s step) error {
	w.stepNumber++
	if slices.ContainsFunc(w.queues[:], (*modelQueue).hasFollowers) {
		// Pause before and after, so that no other message becomes visible in the millisecond of a promotion.
		w.t.pause()
		defer w.t.pause()
	}
	defer w.promote()
	return s.do(w, s)
}

func (w *model) makeVisible(m *modelMessage) {
	w.lastSequence++
	m.hidden, m.promoted, m.sequence, m.visibleSince = false, false, w.lastSequence, w.stepNumber
}

// add sends one message, and returns it or, if it is a duplicate, the holder of its key.
func (w *model) add(q *modelQueue, out driver.Outgoing) (_ *modelMessage, duplicate bool) {
	m := &modelMessage{Outgoing: out, blocked: out.Group != ""}
	if holder := q.takeKey(m); holder != nil {
		return holder, true
	}
	q.total++
	w.makeVisible(m)
	m.idOrder, m.hidden = q.total, m.Delay > 0 || m.blocked
	q.queued = append(q.queued, m)
	return m, false
}

func (q *modelQueue) remove(m *modelMessage) {
	q.queued = slices.DeleteFunc(q.queued, func(other *modelMessage) bool { return other == m })
}

// first returns the visible message that must be read next, or nil.
func (q *modelQueue) first() (first *modelMessage) {
	for _, m := range q.queued {
		if !m.hidden && (first == nil || cmp.Or(cmp.Compare(first.Priority, m.Priority), cmp.Compare(m.sequence, first.sequence)) < 0) {
			first = m
		}
	}
	return first
}

// mayGoBefore reports whether a visible message may be read in place of the first of its priority.
// A promotion may fall anywhere within its step.
func (q *modelQueue) mayGoBefore(m, first *modelMessage) bool {
	if m.unread || m == first {
		return true
	}
	return m.visibleSince == first.visibleSince && (m.promoted || !slices.ContainsFunc(q.queued, func(other *modelMessage) bool {
		return !other.hidden && other.Priority == m.Priority && other.sequence < m.sequence && !other.promoted
	}))
}

func (m *modelMessage) String() string {
	return messageText(m.Body, m.Headers, m.Priority, m.reads, m.blocked) + noteText(m.note)
}

func messageText(body []byte, headers map[string]string, p driver.Priority, reads int, blocked bool) string {
	if blocked {
		return fmt.Sprintf("{%q, %q, %v, read %d times, blocked}", body, headers, p, reads)
	}
	return fmt.Sprintf("{%q, %q, %v, read %d times}", body, headers, p, reads)
}

func storedText(m driver.Message) string {
	return messageText(m.Body, m.Headers, m.Priority, m.ReadCount, m.Blocked) + noteText(m.Note)
}

func mismatch[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s gave %+v, and the model %+v", what, got, want)
	}
	return nil
}

func (w *model) send(s step) error {
	q := w.queues[s.queue]
	res, err := w.t.d.Send(w.t.ctx, driver.SendRequest{Queue: q.name, Messages: s.messages})
	if err != nil {
		return err
	}
	for i, id := range res.IDs {
		m, duplicate := w.add(q, s.messages[i])
		if err := mismatch(fmt.Sprintf("Duplicate, for %q,", s.messages[i].Body), i < len(res.Duplicate) && res.Duplicate[i], duplicate); err != nil {
			return err
		}
		if !duplicate && id <= q.lastID {
			return fmt.Errorf("ID %d came after %d", id, q.lastID)
		}
		if m.id != 0 && id != m.id {
			return fmt.Errorf("a duplicate of message %d got the ID %d", m.id, id)
		}
		m.id, q.lastID = id, max(id, q.lastID)
	}
	return nil
}

func (w *model) publish(s step) error {
	req := publishToAll(w.topic, make([]string, len(s.messages))...)
	req.Messages = s.messages
	for _, q := range w.queues {
		for _, out := range s.messages {
			if q.subscribed {
				w.add(q, out)
			}
		}
	}
	_, err := w.t.d.Publish(w.t.ctx, req)
	return err
}

func (w *model) read(s step) error {
	q := w.queues[s.queue]
	res, err := w.t.d.Read(w.t.ctx, driver.ReadRequest{Queue: q.name, Max: s.max, Visibility: forever})
	if err != nil {
		return err
	}
	return w.checkRead(q, res.Messages, len(res.Messages) < s.max && !res.More)
}

// checkRead applies a Read that gave these messages. With exhausted, it found no more.
func (w *model) checkRead(q *modelQueue, msgs []driver.Message, exhausted bool) error {
	for _, got := range msgs {
		want := q.first()
		if want == nil {
			return fmt.Errorf("got %s, though nothing is visible", storedText(got))
		}
		for _, m := range q.queued {
			if !m.hidden && m.Priority == want.Priority && string(m.Body) == string(got.Body) && q.mayGoBefore(m, want) {
				want = m
				break
			}
		}
		want.reads++
		want.id, want.hidden, want.unread = got.ID, true, false
		if err := mismatch("Read", storedText(got), want.String()); err != nil {
			return err
		}
		q.lastID = max(q.lastID, got.ID)
		w.leases = append(w.leases, modelLease{got.Lease, want})
	}
	if next := q.first(); next != nil && exhausted {
		return fmt.Errorf("got %d messages, though %v is visible too", len(msgs), next)
	}
	return nil
}

type settleFunc func(context.Context, driver.SettleRequest) (driver.SettleResult, error)

// settle passes the step's leases to call, even if they are stale or belong to the
// other queue. It applies change to each message whose lease is valid in the model.
func (w *model) settle(s step, call settleFunc, change func(*modelQueue, *modelMessage)) error {
	if len(w.leases) == 0 {
		return nil
	}
	q := w.queues[s.queue]
	var picked []modelLease
	for _, back := range s.picks {
		k := w.leases[len(w.leases)-1-back%len(w.leases)]
		if !slices.ContainsFunc(picked, func(p modelLease) bool { return p.ID == k.ID }) {
			picked = append(picked, k)
		}
	}
	// Messages that one call releases are read in ID order.
	slices.SortFunc(picked, func(a, b modelLease) int { return cmp.Compare(a.ID, b.ID) })
	res, err := call(w.t.ctx, driver.SettleRequest{Queue: q.name, Leases: each(picked, func(k modelLease) driver.Lease { return k.Lease })})
	if err != nil {
		return err
	}
	for i, k := range picked {
		holds := slices.Contains(q.queued, k.message) && k.message.reads == k.ReadCount
		if err := mismatch(fmt.Sprintf("Held, for delivery %d of %v,", k.ReadCount, k.message), res.Held[i], holds); err != nil {
			return err
		}
		if holds {
			change(q, k.message)
		}
	}
	return nil
}

func (w *model) remove(s step) error { return w.settle(s, w.t.d.Delete, (*modelQueue).remove) }

func (w *model) archive(s step) error { return w.settle(s, w.t.d.Archive, (*modelQueue).archive) }

func (q *modelQueue) archive(m *modelMessage) {
	q.remove(m)
	q.archived = append(q.archived, m)
	slices.SortFunc(q.archived, func(a, b *modelMessage) int { return cmp.Compare(a.idOrder, b.idOrder) })
}

func (w *model) release(s step) error {
	// Pause before and after, so that no other message becomes visible in the same millisecond.
	w.t.pause()
	defer w.t.pause()
	return w.settle(s, func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		return w.t.d.SetVisibility(ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases})
	}, func(_ *modelQueue, m *modelMessage) { w.makeVisible(m) })
}

func (w *model) extend(s step) error {
	return w.settle(s, func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		return w.t.d.SetVisibility(ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases, Visibility: forever})
	}, func(_ *modelQueue, m *modelMessage) { m.hidden = true })
}

func (w *model) unread(s step) error {
	return w.settle(s, w.t.d.Unread, func(_ *modelQueue, m *modelMessage) { w.undoRead(m) })
}

func (w *model) undoRead(m *modelMessage) {
	m.reads--
	m.hidden, m.unread = false, true
	// Forget the message's earlier leases. The contract does not say whether they are
	// valid again after Unread.
	w.leases = slices.DeleteFunc(w.leases, func(k modelLease) bool { return k.message == m })
}

func (w *model) move(s step) error {
	to := w.queues[1-s.queue]
	return w.settle(s, func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		out := each(s.messages[:len(req.Leases)], withOptionalKey)
		res, err := w.t.d.Move(ctx, driver.MoveRequest{Queue: req.Queue, Leases: req.Leases, To: to.name, Messages: out})
		for i := 0; err == nil && i < len(out); i++ {
			if res.Held[i] {
				w.add(to, out[i])
			}
		}
		return res, err
	}, (*modelQueue).remove)
}

func (w *model) subscribe(s step) error {
	q := w.queues[s.queue]
	q.subscribed = true
	_, err := w.t.d.Subscribe(w.t.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: w.topic, Queue: q.name}})
	return err
}

func (w *model) unsubscribe(s step) error {
	q := w.queues[s.queue]
	q.subscribed = false
	_, err := w.t.d.Unsubscribe(w.t.ctx, driver.UnsubscribeRequest{Topic: w.topic, Queue: q.name})
	return err
}

func (w *model) purge(s step) error {
	q := w.queues[s.queue]
	res, err := w.t.d.Purge(w.t.ctx, driver.PurgeRequest{Queue: q.name})
	want := int64(len(q.queued))
	q.queued, q.keys, q.holds = nil, nil, nil
	return cmp.Or(err, mismatch("Purge", res.Removed, want))
}

func (w *model) prune(s step) error {
	q := w.queues[s.queue]
	res, err := w.t.d.PruneArchive(w.t.ctx, driver.PruneArchiveRequest{Queue: q.name})
	want := int64(len(q.archived))
	q.archived = nil
	return cmp.Or(err, mismatch("PruneArchive", res.Removed, want))
}

func (w *model) create(s step) error {
	_, err := w.t.d.Create(w.t.ctx, driver.CreateRequest{Queue: w.queues[s.queue].name})
	return err
}

func (w *model) recreate(s step) error {
	q := w.queues[s.queue]
	*q = modelQueue{name: q.name}
	_, err := w.t.d.Drop(w.t.ctx, driver.DropRequest{Queue: q.name})
	return cmp.Or(err, w.create(s))
}

func (w *model) reopen(step) error {
	w.t.restart()
	return nil
}

func (w *model) inspect(s step) error {
	q := w.queues[s.queue]
	want, inState := counts{Total: q.total}, map[queue.State]int64{}
	for _, m := range q.queued {
		inState[q.stateOf(m)]++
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
		mismatch("Peek of the queue", fmt.Sprint(each(queued, storedText)), fmt.Sprint(q.queued)),
		mismatch("Peek of the archive", fmt.Sprint(each(archived, storedText)), fmt.Sprint(q.archived)),
		mismatch("Metrics", counts{m.Visible, m.Delayed, m.InFlight, m.Total}, want),
		mismatch("Metrics, for Blocked,", m.Blocked, inState[queue.Blocked]),
		mismatch("Metrics, for Retrying,", m.Retrying, inState[queue.Retrying]),
	)
}
