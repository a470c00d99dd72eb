package conformance

import (
	"slices"
	"time"

	"github.com/oneq-go/queue"
)

var forwardRules = []rule{{
	name:      "forwarding/moves_what_the_caller_saw",
	statement: "Forward moves the messages that a Read or Peek returned, once and in the order given, with the caller's headers and failure. It skips those that were read again or are gone.",
	run: func(t *ruleRun) {
		from, to := t.queue(), t.queue()
		from.send("gone", "read again")
		stale := from.take(2)
		from.remove(stale[0])
		from.release(stale[1])
		stale = append(stale, from.queued()...)
		from.takeOne()

		out := []queue.Outgoing{fullMessage("peeked"), fullMessage("read"), fullMessage("failed")}
		from.put(out[2], out[1], dueLater(out[0]))
		read := from.take(2)
		msgs := []queue.Message{from.queued()[3], read[1], read[0]}
		failure := queue.Failure{Queue: from.Name(), ID: read[0].ID, Attempts: 3, Error: "no", FailedAt: time.Unix(1e9, 0).UTC()}
		out[2].Headers = map[string]string{"new": "header"}
		msgs[2].Headers, msgs[2].Failure = out[2].Headers, &failure

		from.unchangedBy("a Forward to a missing queue", func() {
			_, err := from.Forward(t.ctx, t.name(), msgs...)
			t.is(err, queue.ErrNoQueue, "Forward to a missing queue")
		})
		from.forward(to, 3, slices.Concat(stale, msgs, msgs)...)
		from.forward(to, 0, msgs...)
		from.expectQueued("read again")
		from.expectArchived()
		t.sameContents("Peek after Forward", to.queued(), out)
		arrived := to.take(3)
		t.sameContents("Read after Forward", arrived, out)
		t.expectReadCount(arrived[1], 1)
		t.check(arrived[1].Failure == nil, "a message that was forwarded without a failure has %+v", arrived[1].Failure)
		t.check(t.failure(arrived[2]) == failure, "the failure record is %+v, want %+v", arrived[2].Failure, failure)
	},
}, {
	name:      "forwarding/carries_keys_and_groups",
	statement: "A forwarded message frees its group, and a key that has no window. Unless it has a failure, it joins its group's tail in the other queue, and takes its key there if that is free.",
	needs:     canKeys | canGroups,
	run: func(t *ruleRun) {
		from, dead, to := t.queue(), t.queue(), t.queue()
		from.put(inGroup("a1", keyed("free", "")), inGroup("a2", keyed("held", "")), grouped("a3")[0], grouped("a4")[0])
		holder := to.put(inGroup("a0", keyed("held", "")))[0]

		// The head and its first follower leave in one call.
		msgs := []queue.Message{from.takeOne(), from.queued()[1]}
		for i := range msgs {
			msgs[i].Failure = &queue.Failure{Queue: from.Name()}
		}
		from.forward(dead, 2, msgs...)
		from.expectKeys(10)
		from.expectOneByOne("a3", "a4")

		letters := dead.expectReads("a1", "a2")
		for i := range letters {
			letters[i].Failure = nil
		}
		dead.forward(to, 2, letters...)
		back := to.expectQueued("a0", "a1", "a2")
		to.expectDuplicate("after its message was forwarded", keyed("free", "x"), back[1].ID)
		to.expectDuplicate("after another message with its key was forwarded", keyed("held", "x"), holder)
		to.expectOneByOne("a0", "a1", "a2")
	},
}}

// forward checks that Forward moves want of the messages.
func (q *fixture) forward(to *fixture, want int64, msgs ...queue.Message) {
	n, err := q.Forward(q.t.ctx, to.Name(), msgs...)
	q.t.ok(err, "Forward")
	q.t.check(n == want, "Forward moved %d messages, want %d", n, want)
}
