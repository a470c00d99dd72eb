package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
)

var stateRules = []rule{{
	name:      "states/each_message_is_in_one",
	statement: "Get, Peek by state and Metrics agree on each message's state, and Read returns the ready ones only. Without notes, a retrying message counts as running.",
	run: func(t *ruleRun) {
		q, id := t.queueInEveryState()
		other := q.via(t.peer())
		want := map[queue.State][]string{}
		for _, state := range statesOfQueue {
			shown := state
			if state == queue.Retrying && !t.d.Features().Notes {
				shown = queue.Running
			}
			other.expectState(id[state], shown)
			want[shown] = append(want[shown], string(state))
		}
		for _, state := range append(statesOfQueue, queue.Blocked) {
			t.sameBodies("Peek by the state "+string(state), other.pages(queue.PeekOptions{State: state}), want[state])
		}
		other.expectCounts(counts{Visible: 1, Delayed: 1, InFlight: 2, Total: 5})
		other.expectRetrying(len(want[queue.Retrying]))
		m := other.expectReads("ready")[0]
		t.check(m.State == queue.Running, "Read gave a message in the state %s", m.State)
	},
}, {
	name:      "states/retrying_ends_when_due",
	statement: "A retrying message is ready once it is due, and running once it is read again. It keeps its last error, also in the archive.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		id := q.send("m")[0]
		expect := func(state queue.State, retrying int) {
			t.expectLastError(q.expectState(id, state), "boom")
			q.expectRetrying(retrying)
		}
		held := q.failOnce()
		if t.store.Reopens {
			t.restart(q)
		}
		expect(queue.Retrying, 1)
		q.release(held)
		expect(queue.Ready, 0)
		m := q.takeOne()
		t.expectLastError(m, "boom")
		expect(queue.Running, 0)
		q.hide(forever, m)
		expect(queue.Running, 0)
		q.archive(m)
		expect(queue.Archived, 0)
	},
}, {
	name:      "states/last_error_is_the_latest",
	statement: "Each attempt sees the error of the one before, as valid text of at most 2 KiB. Without notes there is none.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("m")
		results := []error{errors.New("first"), errors.New("\x00\xff" + strings.Repeat("é", maxNote)), errors.New("third"), nil}
		var seen []string
		q.drain(queue.ConsumeOptions{}, func(_ context.Context, m queue.Message) error {
			seen = append(seen, m.LastError)
			return results[min(len(seen), len(results))-1]
		})
		t.check(len(seen) == len(results), "the handler ran %d times, want %d", len(seen), len(results))
		if !t.d.Features().Notes {
			t.check(strings.Join(seen, "") == "", "a driver without notes gave the last errors %.30q", seen)
			return
		}
		cut := len(seen[2]) <= maxNote && strings.Contains(seen[2], strings.Repeat("é", maxNote/2-10))
		t.check(seen[0] == "" && seen[1] == "first" && cut && seen[3] == "third", "the attempts saw the last errors %.30q", seen)
	},
}, {
	name:      "states/peek_filters_past_any_page",
	statement: "Peek by state and selector finds every match in the queue or the archive, however many messages lie between.",
	run: func(t *ruleRun) {
		q := t.queue()
		tenant := func(body, name string, delay time.Duration) queue.Outgoing {
			return queue.Outgoing{Body: []byte(body), Headers: map[string]string{"tenant": name}, Delay: delay}
		}
		q.put(tenant("archived", "a", 0), tenant("archived twin", "A", 0))
		q.archive(q.take(2)...)
		q.put(slices.Concat([]queue.Outgoing{tenant("first", "a", 0)}, plain(numbered("m", 1100)...),
			[]queue.Outgoing{tenant("twin", "a ", 0), tenant("other", "b", forever), tenant("last", "a", forever)})...)
		const selector = "tenant = 'a'"
		t.sameBodies("Peek by selector", q.page(queue.PeekOptions{Selector: selector}), []string{"first", "last"})
		t.sameBodies("Peek by state", q.page(queue.PeekOptions{State: queue.Delayed, Max: 1}), []string{"other"})
		t.sameBodies("Peek by both", q.page(queue.PeekOptions{State: queue.Delayed, Selector: selector}), []string{"last"})
		t.sameBodies("Peek of the archive by selector", q.page(queue.PeekOptions{Archived: true, Selector: selector}), []string{"archived"})
		for _, bad := range []queue.PeekOptions{{State: "asleep"}, {State: "Ready"}, {Selector: "tenant ="}, {Archived: true, State: queue.Ready}} {
			_, err := q.Peek(t.ctx, bad)
			t.is(err, queue.ErrInvalid, fmt.Sprintf("Peek with %+v", bad))
		}
	},
}, {
	name:      "states/peek_page_is_bounded",
	statement: "PeekPage looks at no more messages than it may, and its pages together have each match once.",
	run: func(t *ruleRun) {
		q, out := t.queue(), plain(numbered("m", 30)...)
		out[0].Delay, out[6].Delay, out[7].Delay, out[8].Delay, out[29].Delay = forever, forever, forever, forever, forever
		q.put(out...)
		const maxScan = 7
		var found []queue.Message
		scanned, opts := 0, queue.PeekOptions{State: queue.Delayed, Max: 2}
		for done := false; !done; {
			page, err := q.PeekPage(t.ctx, opts, maxScan)
			t.ok(err, "PeekPage")
			t.check(page.Scanned <= maxScan && len(page.Messages) <= opts.Max, "PeekPage looked at %d messages and gave %d", page.Scanned, len(page.Messages))
			t.check(page.Done || page.Next > opts.After, "PeekPage is not done, and did not get past ID %d", opts.After)
			found, scanned, opts.After, done = append(found, page.Messages...), scanned+page.Scanned, page.Next, page.Done
		}
		t.sameBodies("PeekPage", found, []string{"m0", "m6", "m7", "m8", "m29"})
		t.check(scanned == len(out), "the pages looked at %d messages in all, want %d", scanned, len(out))
	},
}, {
	name:      "states/archive_size_counts_the_archive",
	statement: "ArchiveSize counts the messages in one queue's archive, however many there are.",
	run: func(t *ruleRun) {
		q, other := t.queue(), t.populatedQueue()
		expect := func(q *fixture, want int64) {
			n, err := q.ArchiveSize(t.ctx)
			t.ok(err, "ArchiveSize")
			t.check(n == want, "ArchiveSize gave %d, want %d", n, want)
		}
		q.send(numbered("m", 1003)...)
		expect(q, 0)
		q.archive(q.take(1001)...)
		expect(q, 1001)
		expect(other, 1)
		q.prune(0)
		expect(q, 0)
		q.drop()
		_, err := q.ArchiveSize(t.ctx)
		t.is(err, queue.ErrNoQueue, "ArchiveSize of a missing queue")
	},
}}

// statesOfQueue are the states of the messages in a queueInEveryState, in ID order.
var statesOfQueue = []queue.State{queue.Archived, queue.Running, queue.Retrying, queue.Ready, queue.Delayed}

// queueInEveryState returns a queue with a message in each of statesOfQueue, and their IDs. Each
// body is the name of the state. The retrying message has failed with "boom".
func (t *ruleRun) queueInEveryState() (*fixture, map[queue.State]int64) {
	q := t.queue()
	sent := q.send("archived", "running", "retrying")
	q.archive(q.take(2)[0])
	q.failOnce()
	sent = append(sent, q.put(delayed("ready", 0), delayed("delayed", forever))...)
	id := map[queue.State]int64{}
	for i, state := range statesOfQueue {
		id[state] = sent[i]
	}
	return q, id
}

// handleOnce runs a consumer for the first visible message only, and returns that message with its receipt.
func (q *fixture) handleOnce(h queue.Handler) (handled queue.Message) {
	t := q.t
	t.dropAtEnd(queue.DeadLetterName(q.Name()))
	ctx, stop := context.WithCancel(t.ctx)
	defer stop()
	t.await("the handler to run", t.spawn(func() {
		t.ok(q.Consume(ctx, func(ctx context.Context, m queue.Message) error {
			// Stop while the only slot is taken, so that no further Read is left under way.
			stop()
			handled = m
			return h(ctx, m)
		}, withTestDefaults(queue.ConsumeOptions{Abort: t.ctx.Done()})), "Consume")
	}))
	return handled
}

// failOnce fails the first visible message with the error "boom". Its retry is never due.
func (q *fixture) failOnce() queue.Message {
	return q.handleOnce(func(context.Context, queue.Message) error {
		return queue.RetryAfter(forever, errors.New("boom"))
	})
}

func (q *fixture) expectState(id int64, want queue.State) queue.Message {
	m := q.get(id)
	q.t.check(m.State == want, "message %.30q is in the state %s, want %s", m.Body, m.State, want)
	return m
}

func (q *fixture) expectRetrying(want int) {
	got := q.metrics().Retrying
	q.t.check(got == int64(want), "Metrics counts %d messages as retrying, want %d", got, want)
}

func (t *ruleRun) expectLastError(m queue.Message, want string) {
	t.check(m.LastError == want, "message %.30q has the last error %.60q, want %q", m.Body, m.LastError, want)
}
