package conformance

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var operationActions = []action{
	{6, 0, throughClient((*sequence).get)},
	{4, 0, throughClient((*sequence).cancel)},
	{12, 0, throughClient((*sequence).reschedule)},
	{4, 0, throughClient((*sequence).resend)},
	{8, 0, throughClient((*sequence).pauseOrResume)},
	{14, 0, throughClient((*sequence).readAll)},
}

// The stored form of a deadline, in milliseconds.
const ttlHeader, dueHeader = "oneq-ttl", "oneq-due"

// addRandomDeadline gives some messages a TTL that outlasts the run. Most of those were first due
// so long ago that they have expired already, which spares the model a clock.
func (s *sequence) addRandomDeadline(m *driver.Outgoing) {
	if s.chance(33) {
		if m.Headers[ttlHeader] = fmt.Sprint(forever.Milliseconds()); s.chance(75) {
			m.Headers[dueHeader] = fmt.Sprint(-2 * forever.Milliseconds())
		}
	}
}

func hasExpired(m driver.Outgoing) bool { return m.Headers[dueHeader] != "" }

func (m *modelMessage) lastError() string { return cmp.Or(m.note, &driver.Note{}).Text }

func (q *modelQueue) stateOf(m *modelMessage) queue.State {
	switch {
	case slices.Contains(q.archived, m):
		return queue.Archived
	case !m.hidden():
		return queue.Ready
	case m.reads == 0:
		return queue.Delayed
	case m.retrying():
		return queue.Retrying
	}
	return queue.Running
}

// withoutSweep hides the queue's pages from the core. Its upkeep would otherwise archive expired
// messages at no fixed time.
type withoutSweep struct{ unclosableDriver }

// Features silences the core, which would log each pause and expiry.
func (d withoutSweep) Features() driver.Features {
	f := d.Driver.Features()
	f.Logger = slog.New(slog.DiscardHandler)
	return f
}

func (d withoutSweep) Peek(ctx context.Context, req driver.PeekRequest) (driver.PeekResult, error) {
	if !req.Exact && req.List == 0 {
		return driver.PeekResult{}, nil
	}
	return d.Driver.Peek(ctx, req)
}

// throughClient makes an action of a step that calls the public API, on a client of its own.
func throughClient(do func(*sequence, *modelQueue, *queue.Queue)) func(*sequence, *modelQueue) {
	return func(s *sequence, q *modelQueue) {
		c := queue.New(withoutSweep{unclosableDriver{s.t.d}})
		defer func() { s.t.ok(c.Close(), "Close") }()
		do(s, q, c.Queue(q.name))
	}
}

// randomStored returns a few distinct messages of the queue and its archive.
func (s *sequence) randomStored(q *modelQueue) []*modelMessage {
	all := slices.Concat(q.archived, q.queued)
	return each(s.rng.Perm(len(all))[:min(len(all), oneOf(s, 1, 2, 4))], func(i int) *modelMessage { return all[i] })
}

func (s *sequence) get(q *modelQueue, stored *queue.Queue) {
	for _, m := range s.randomStored(q) {
		s.log(q, fmt.Sprint("Get message ", s.ids[m.serial]))
		got, err := stored.Get(s.t.ctx, s.ids[m.serial])
		s.t.ok(err, "Get")
		const format = "%q, %s, read %d times, last error %q"
		expectSame(s, "the result of Get", fmt.Sprintf(format, got.Body, got.State, got.ReadCount, got.LastError), fmt.Sprintf(format, m.Body, q.stateOf(m), m.reads, m.lastError()))
	}
}

func (s *sequence) cancel(q *modelQueue, stored *queue.Queue) {
	before := len(q.queued)
	picked := each(s.randomStored(q), func(m *modelMessage) int64 {
		q.remove(m)
		return s.ids[m.serial]
	})
	s.log(q, fmt.Sprint("Cancel the messages ", picked))
	n, err := stored.Cancel(s.t.ctx, picked...)
	s.t.ok(err, "Cancel")
	expectSame(s, "the result of Cancel", int(n), before-len(q.queued))
}

func (s *sequence) reschedule(q *modelQueue, stored *queue.Queue) {
	for _, m := range s.randomStored(q) {
		delay, state, want := oneOf(s, 0, 0, forever), q.stateOf(m), int64(0)
		if state != queue.Running && state != queue.Archived {
			s.hideFor(m, delay)
			m.setNote(&driver.Note{Text: m.lastError()})
			want = 1
		}
		s.log(q, fmt.Sprintf("Reschedule the %s message %d by %v", state, s.ids[m.serial], delay))
		n, err := stored.Reschedule(s.t.ctx, delay, s.ids[m.serial])
		s.t.ok(err, "Reschedule")
		expectSame(s, "the result of Reschedule", n, want)
	}
}

func (s *sequence) resend(q *modelQueue, stored *queue.Queue) {
	if len(q.archived) == 0 {
		return
	}
	m := oneOf(s, q.archived...)
	out := driver.Outgoing{Body: m.Body, Headers: maps.Clone(m.Headers), Priority: m.Priority}
	delete(out.Headers, dueHeader)
	s.add(q, out)
	s.log(q, fmt.Sprint("Resend message ", s.ids[m.serial]))
	_, err := stored.Resend(s.t.ctx, s.ids[m.serial])
	s.t.ok(err, "Resend")
}

func (s *sequence) pauseOrResume(q *modelQueue, stored *queue.Queue) {
	name, change := "Resume", stored.Resume
	if q.paused = s.chance(40); q.paused {
		name, change = "Pause", stored.Pause
	}
	s.log(q, name)
	s.t.ok(change(s.t.ctx), name)
}

// readAll reads until nothing is left. Unlike the driver's Read, it obeys pause and deadlines.
func (s *sequence) readAll(q *modelQueue, stored *queue.Queue) {
	s.log(q, "Read all through a client")
	var delivered []driver.Message
	for more := true; more; {
		msgs, err := stored.Read(s.t.ctx, queue.ReadOptions{Max: 1000, Visibility: forever})
		s.t.ok(err, "Read")
		for _, m := range msgs {
			delivered = append(delivered, s.peek(q, driver.PeekRequest{After: m.ID - 1, Max: 1, Exact: true}).Messages...)
		}
		more = len(msgs) > 0
	}
	if q.paused {
		expectSame(s, "the number of messages from a paused queue", len(delivered), 0)
		return
	}
	for _, m := range where(q.visible(), func(m *modelMessage) bool { return hasExpired(m.Outgoing) }) {
		s.moveToArchive(q, m)
		note := driver.Note{Text: "expired"}
		if text := m.lastError(); text != "" {
			note.Text = "expired after: " + text
		}
		m.setNote(&note)
		// The core hides the message for a time of its own choice before it archives it.
		m.visibleAt = span{offset: forever}
	}
	s.expectDelivered(q, delivered, forever, true)
}
