package conformance

import (
	"context"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// laterHeader stands for a reserved header that a later release adds.
const laterHeader = "oneq-later"

var copyRules = []rule{{
	name:      "dead_letters/keep_reserved_headers",
	statement: "A reserved header, even an unknown one, stays hidden from users and survives dead letters, Redrive and Resend.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.sendWithLaterHeader()
		q.handleOnce(func(context.Context, queue.Message) error { return queue.Permanent(storeFault{}) })
		q.deadLetterQueue().expectLaterHeader(t.d, "a move to dead letters")
		_, err := q.Redrive(t.ctx, queue.RedriveOptions{})
		t.ok(err, "Redrive")
		q.expectLaterHeader(t.d, "Redrive")
		m := q.takeOne()
		t.check(m.Headers == nil && m.Failure == nil, "Read showed the headers %q and the failure %v", m.Headers, m.Failure)
		q.archive(m)
		q.resend(m.ID)
		q.expectLaterHeader(t.d, "Resend")
	},
}, {
	name:      "moving/carries_settings_and_deadlines",
	statement: "A move to another store carries deadlines, reserved headers, settings and metadata. A destination keeps the settings that it has.",
	setup:     twoStores,
	run: func(t *ruleRun) {
		q, kept, hasRecords := t.queue(), t.queue(), t.d.Features().Records
		target, targetDriver := t.connect(t.second)
		var settings, own queue.Settings
		var metadata map[string]string
		if hasRecords {
			settings = queue.Settings{Paused: true, TTL: forever, ArchiveFor: forever, Rate: queue.Rate{Count: 9, Per: time.Hour}}
			own, metadata = queue.Settings{ArchiveFor: time.Hour}, map[string]string{"owner": "a"}
			q.configure(func(s *queue.Settings) { *s = settings })
			q.setMetadata(metadata)
			t.ok(kept.Pause(t.ctx), "Pause")
			_, err := target.Create(t.ctx, kept.Name())
			t.ok(err, "Create")
			kept.via(target).configure(func(s *queue.Settings) { *s = own })
		}
		q.sendWithLaterHeader()
		q.put(withTTL("own", time.Hour), queue.Outgoing{Body: []byte("delayed"), Delay: forever, TTL: time.Hour})
		want := q.queued()
		q.waitUntil(q.now().Add(t.stretch(shortWait)))
		before := q.now()
		_, err := t.c.Move(t.ctx, target, queue.MoveOptions{Queues: []string{q.Name(), kept.Name()}})
		t.ok(err, "Move")
		took, moved := q.now().Sub(before), q.via(target)
		for i, m := range moved.expectQueued(bodies(want)...) {
			t.expectSameDeadline("a move", m, want[i].ExpiresAt, took)
		}
		moved.expectLaterHeader(targetDriver, "a move")
		moved.expectSettings(settings, metadata)
		kept.via(target).expectSettings(own, nil)
		if hasRecords {
			moved.expectNoneVisible()
			t.ok(moved.Resume(t.ctx), "Resume")
		}
		moved.expectReads("m", "own")
	},
}}

func (q *fixture) sendWithLaterHeader() {
	out := driver.Outgoing{Body: []byte("m"), Headers: map[string]string{laterHeader: "kept"}}
	_, err := q.t.d.Send(q.t.ctx, driver.SendRequest{Queue: q.Name(), Messages: []driver.Outgoing{out}})
	q.t.ok(err, "the driver's Send")
}

// expectLaterHeader checks the first message that the driver has in the queue.
func (q *fixture) expectLaterHeader(d driver.Driver, after string) {
	res, err := d.Peek(q.t.ctx, driver.PeekRequest{Queue: q.Name(), Max: 1})
	q.t.ok(err, "the driver's Peek")
	q.t.check(len(res.Messages) == 1 && res.Messages[0].Headers[laterHeader] == "kept", "the header %s was lost in %s", laterHeader, after)
}
