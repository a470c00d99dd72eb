package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// canOperate is what the model's steps on notes, IDs, pause and expiry need.
const canOperate = canRecords | canNotes | canPeekExact

// The stored form of a deadline, in milliseconds.
const ttlHeader, dueHeader = "oneq-ttl", "oneq-due"

// addRandomDeadline gives some messages a TTL that outlasts the run. Most of those were first due
// so long ago that they have expired already, which spares the model a clock.
func addRandomDeadline(rng *rand.Rand, m *driver.Outgoing) {
	if rng.IntN(3) > 0 {
		return
	}
	headers := map[string]string{ttlHeader: fmt.Sprint(forever.Milliseconds())}
	if rng.IntN(4) > 0 {
		headers[dueHeader] = fmt.Sprint(-2 * forever.Milliseconds())
	}
	maps.Copy(headers, m.Headers)
	m.Headers = headers
}

func hasExpired(m driver.Outgoing) bool { return m.Headers[dueHeader] != "" }

func noteText(n *driver.Note) string {
	if n == nil {
		return ""
	}
	return fmt.Sprintf(" with the note %+v", *n)
}

func (m *modelMessage) lastError() string { return cmp.Or(m.note, &driver.Note{}).Text }

func (m *modelMessage) setNote(text string) { m.note = &driver.Note{Text: text, ReadCount: m.reads} }

func (q *modelQueue) stateOf(m *modelMessage) queue.State {
	switch {
	case slices.Contains(q.archived, m):
		return queue.Archived
	case m.blocked:
		return queue.Blocked
	case !m.hidden:
		return queue.Ready
	case m.reads == 0:
		return queue.Delayed
	case m.note != nil && m.note.ReadCount == m.reads:
		return queue.Retrying
	}
	return queue.Running
}

// withoutSweep hides the queue's pages from the core. Its upkeep would otherwise archive expired
// messages at no fixed time.
type withoutSweep struct{ unclosableDriver }

func (d withoutSweep) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	if !req.Exact && req.List == 0 {
		return driver.PeekResult{}, nil
	}
	return d.Driver.Peek(ctx, req)
}

// throughClient makes an action of a step that calls the public API, on a client of its own.
func throughClient(do func(*model, step, *queue.Queue) error) func(*model, step) error {
	return func(w *model, s step) error {
		c := queue.New(withoutSweep{unclosableDriver{w.t.d}})
		return errors.Join(do(w, s, c.Queue(w.queues[s.queue].name)), c.Close())
	}
}

func (w *model) fail(s step) error {
	text := fmt.Sprint("error ", s.max)
	return w.settle(s, func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		return w.t.d.SetVisibility(ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases, Visibility: forever, Note: &driver.Note{Text: text}})
	}, func(_ *modelQueue, m *modelMessage) {
		m.hidden = true
		m.setNote(text)
	})
}

func (w *model) snooze(s step) error {
	return w.settle(s, func(ctx context.Context, req driver.SettleRequest) (driver.SettleResult, error) {
		req.Delay, req.Note = forever, &driver.Note{}
		return w.t.d.Unread(ctx, req)
	}, func(_ *modelQueue, m *modelMessage) {
		w.undoRead(m)
		m.hidden = true
		m.setNote("")
	})
}

// pick returns the distinct messages that the step names, as offsets back from the last in the
// queue and on into the archive. It learns their IDs from Peek.
func (w *model) pick(s step) (picked []*modelMessage, _ error) {
	q := w.queues[s.queue]
	queued, queuedErr := peekAll(w.t, driver.PeekRequest{Queue: q.name, Max: 500})
	archived, archivedErr := peekAll(w.t, driver.PeekRequest{Queue: q.name, Archived: true, Max: 500})
	stored, all := slices.Concat(archived, queued), slices.Concat(q.archived, q.queued)
	if err := cmp.Or(queuedErr, archivedErr, mismatch("Peek", fmt.Sprint(each(stored, storedText)), fmt.Sprint(all))); err != nil || len(all) == 0 {
		return nil, err
	}
	for i, m := range all {
		m.id = stored[i].ID
	}
	for _, back := range s.picks {
		if m := all[len(all)-1-back*s.max%len(all)]; !slices.Contains(picked, m) {
			picked = append(picked, m)
		}
	}
	return picked, nil
}

func (w *model) get(s step, stored *queue.Queue) error {
	picked, err := w.pick(s)
	for _, m := range picked {
		got, err := stored.Get(w.t.ctx, m.id)
		const format = "%q, %s, read %d times, last error %q"
		want := fmt.Sprintf(format, m.Body, w.queues[s.queue].stateOf(m), m.reads, m.lastError())
		if err := cmp.Or(err, mismatch("Get", fmt.Sprintf(format, got.Body, got.State, got.ReadCount, got.LastError), want)); err != nil {
			return err
		}
	}
	return err
}

func (w *model) cancel(s step, stored *queue.Queue) error {
	picked, err := w.pick(s)
	if err != nil {
		return err
	}
	q := w.queues[s.queue]
	before := len(q.queued)
	for _, m := range picked {
		q.remove(m)
	}
	n, err := stored.Cancel(w.t.ctx, each(picked, func(m *modelMessage) int64 { return m.id })...)
	return cmp.Or(err, mismatch("Cancel", int(n), before-len(q.queued)))
}

func rescheduleBy(delay time.Duration) func(*model, step) error {
	return throughClient(func(w *model, s step, stored *queue.Queue) error {
		picked, err := w.pick(s)
		for _, m := range picked {
			// Pause, so that no other message becomes visible in the same millisecond.
			w.t.pause()
			state, want := w.queues[s.queue].stateOf(m), int64(0)
			if state != queue.Running && state != queue.Archived {
				w.makeVisible(m)
				m.hidden, want = delay > 0, 1
				m.setNote(m.lastError())
			}
			n, err := stored.Reschedule(w.t.ctx, delay, m.id)
			if err := cmp.Or(err, mismatch(fmt.Sprintf("Reschedule of the %s message %q", state, m.Body), n, want)); err != nil {
				return err
			}
		}
		w.t.pause()
		return err
	})
}

func (w *model) resend(s step, stored *queue.Queue) error {
	q := w.queues[s.queue]
	if _, err := w.pick(s); err != nil || len(q.archived) == 0 {
		return err
	}
	m := q.archived[s.picks[0]%len(q.archived)]
	// The model tells messages apart by their bodies, so only one copy may be queued.
	if slices.ContainsFunc(q.queued, func(other *modelMessage) bool { return string(other.Body) == string(m.Body) }) {
		return nil
	}
	out := driver.Outgoing{Body: m.Body, Headers: maps.Clone(m.Headers), Priority: m.Priority}
	delete(out.Headers, dueHeader)
	w.add(q, out)
	_, err := stored.Resend(w.t.ctx, m.id)
	return err
}

func (w *model) pause(s step, stored *queue.Queue) error {
	w.queues[s.queue].paused = true
	return stored.Pause(w.t.ctx)
}

func (w *model) resume(s step, stored *queue.Queue) error {
	w.queues[s.queue].paused = false
	return stored.Resume(w.t.ctx)
}

// readAll reads until nothing is left. Unlike the driver's Read, it obeys pause and deadlines.
func (w *model) readAll(s step, stored *queue.Queue) error {
	q := w.queues[s.queue]
	var delivered []driver.Message
	for more := true; more; {
		msgs, err := stored.Read(w.t.ctx, queue.ReadOptions{Max: 1000, Visibility: forever})
		for _, m := range msgs {
			res, peekErr := w.t.d.Peek(w.t.ctx, driver.PeekRequest{Queue: q.name, After: m.ID - 1, Max: 1, Exact: true})
			delivered, err = append(delivered, res.Messages...), cmp.Or(err, peekErr)
		}
		if more = len(msgs) > 0; err != nil {
			return err
		}
	}
	if q.paused {
		return mismatch("the count of a paused queue's Read", len(delivered), 0)
	}
	for _, m := range slices.Clone(q.queued) {
		if m.hidden || !hasExpired(m.Outgoing) {
			continue
		}
		q.archive(m)
		if text := m.lastError(); text != "" {
			m.setNote("expired after: " + text)
		} else {
			m.setNote("expired")
		}
	}
	return w.checkRead(q, delivered, true)
}
