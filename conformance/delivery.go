package conformance

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var priorities = []queue.Priority{queue.Critical, queue.High, queue.Normal, queue.Low, queue.Lowest}

// deliveryRules check each state by reading the message. A driver may count a message, and
// show it in Peek, while the index that Read uses has lost it.
var deliveryRules = []rule{{
	name:      "delivery/hidden_messages_return_after_restart",
	statement: "However a message was hidden, it is delivered after a restart, whether it came due while the store was closed or later.",
	needs:     canReopen,
	run: func(t *ruleRun) {
		early, late, source := t.queue(), t.queue(), t.queue()
		// If a slow restart outlasts the longer delay, try again with longer ones.
		for wait, stillHidden := t.stretch(shortWait/2), false; !stillHidden && wait <= t.stretch(2*shortWait); wait *= 2 {
			dueEarly := early.hideInEveryWay(wait, source)
			start := time.Now()
			dueLate := late.hideInEveryWay(8*wait, source)
			t.closeClients()
			t.sleep(wait)
			t.restart(early, late, source)
			stillHidden = time.Since(start) < 8*wait
			t.concurrently(2, func(i int) {
				[]*fixture{early, late}[i].expectAllDelivered([][]queue.Message{dueEarly, dueLate}[i])
			})
		}
	},
}, {
	name:      "delivery/hidden_messages_return",
	statement: "However a message was hidden, it is delivered when it is due, to the client that hid it or to another.",
	run: func(t *ruleRun) {
		q, source, peer := t.queue(), t.queue(), t.peer()
		for _, reader := range []*fixture{q, q.via(peer)} {
			reader.expectNoneVisible()
			reader.expectAllDelivered(q.hideInEveryWay(t.stretch(shortWait), source))
		}
	},
}, {
	name:      "delivery/former_deadlines_have_no_effect",
	statement: "The end of a lease or delay delivers nothing if the message has since been removed or hidden for longer.",
	run: func(t *ruleRun) {
		q, wait := t.queue(), t.stretch(shortWait)
		q.put(delayed("dropped", wait))
		q.drop()
		t.create(q.Name()).put(delayed("purged", wait))
		q.purge()
		q.put(append([]queue.Outgoing{delayed("delayed", forever)}, plain("deleted", "archived", "extended", "read again", "moved")...)...)
		msgs := q.driverRead(5)
		t.settleAll(q.hider(wait, nil), msgs...)
		t.settleAll(q.deleter(), msgs[0])
		t.settleAll(q.archiver(), msgs[1])
		t.settleAll(q.hider(forever, nil), msgs[2])
		if t.d.Features().Move {
			t.moveOne(t.d, q, t.queue(), msgs[4])
		} else {
			t.settleAll(q.deleter(), msgs[4])
		}
		q.driverRelease(msgs[3])
		q.expectReads("read again")
		q.cancel(q.put(delayed("cancelled", wait))...)
		q.waitUntil(q.now().Add(wait))
		q.expectNoneVisible()
		t.restartIfPossible(q)
		q.expectNoneVisible()
		q.expectCounts(counts{Delayed: 1, InFlight: 2, Total: 8})
		q.driverRelease(msgs[2])
		q.expectReads("extended")
	},
}, {
	name:      "delivery/order_survives_restart",
	statement: "After a restart, messages still come by priority, then by the time at which they became visible, whichever call put them there.",
	needs:     canReopen,
	run: func(t *ruleRun) {
		q, features, want := t.queue(), t.d.Features(), map[queue.Priority][]string{}
		arrivals := func(label string, n int) (out []driver.Outgoing) {
			for i, body := range numbered(label, n*len(priorities)) {
				p := priorities[len(priorities)-1-i%len(priorities)]
				out, want[p] = append(out, driver.Outgoing{Body: []byte(body), Priority: p}), append(want[p], body)
			}
			t.pause()
			return out
		}
		// The released messages have the lowest IDs, but become visible last.
		released := arrivals("released", 1)
		clear(want)
		q.driverSend(released...)
		leased := q.driverRead(len(released))
		q.driverSend(arrivals("undone", 1)...)
		t.settleAll(q.unreader(0, nil), q.driverRead(len(priorities))...)
		q.driverSend(arrivals("sent", overEightBits/len(priorities))...)
		if features.Topics {
			t.driverPublish(q.ownTopic(), arrivals("published", 1)...)
		}
		if features.Move {
			from := t.queue()
			from.send(numbered("m", len(priorities))...)
			t.settleAll(from.mover(q, arrivals("moved", 1)...), from.driverRead(len(priorities))...)
		}
		arrivals("released", 1)
		q.driverRelease(leased...)
		t.restart(q)
		q.driverSend(arrivals("new", 1)...)
		// Short reads show which messages a Read picks, and not only how it sorts them.
		for batch := range slices.Chunk(slices.Concat(each(priorities, func(p queue.Priority) []string { return want[p] })...), 19) {
			t.sameBodies("Read", q.take(len(batch)), batch)
		}
		q.expectNoneVisible()
	},
}, {
	name:      "delivery/every_change_survives_restart",
	statement: "Any call may be the first on a queue after a restart, and what it changes is there after the next restart.",
	needs:     canReopen,
	run: func(t *ruleRun) {
		changes := t.lastingChanges()
		queues, leased := make([]*fixture, len(changes)), make([]driver.Message, len(changes))
		for i := range changes {
			q := t.queue()
			q.send("archived", "leased", "visible")
			msgs := q.driverRead(2)
			t.settleAll(q.archiver(), msgs[0])
			queues[i], leased[i] = q, msgs[1]
		}
		t.restart(queues...)
		for i, c := range changes {
			c.apply(queues[i], leased[i])
		}
		t.restart(queues...)
		for i, c := range changes {
			q, after := queues[i], "after "+c.call+" and a restart, "
			t.sameBodies(after+"Peek of the archive", q.archived(), c.archived)
			t.sameBodies(after+"Peek of the queue", q.queued(), c.queued)
			total := q.metrics().Total
			t.check(total == c.total, "%sTotal is %d, want %d", after, total, c.total)
			q.expectReadsInAnyOrder(c.visible...)
		}
	},
}, {
	name:      "delivery/subscriptions_end_for_good",
	statement: "A subscription that was removed, replaced or dropped gets no message after a restart.",
	needs:     canTopics | canReopen,
	run: func(t *ruleRun) {
		topic, subs := t.topic("", "", "", "")
		moved := queue.Subscription{Topic: uniqueName(), Queue: subs[1].Name()}
		t.restart(subs...)
		_, err := t.d.Unsubscribe(t.ctx, driver.UnsubscribeRequest{Topic: topic, Queue: subs[0].Name()})
		t.ok(err, "the driver's Unsubscribe")
		_, err = t.d.Subscribe(t.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: moved.Topic, Queue: moved.Queue}, Replace: true})
		t.ok(err, "the driver's Subscribe")
		subs[2].drop()
		t.create(subs[2].Name())
		t.restart(subs...)
		t.publish(topic, plain("old")...)
		t.publish(moved.Topic, plain("new")...)
		for i, want := range [][]string{nil, {"new"}, nil, {"old"}} {
			subs[i].expectReads(want...)
		}
	},
}, {
	name:      "delivery/keys_end_after_restart",
	statement: "After a restart, a window still ends, a key without a message is still held, and a purged key is still free.",
	needs:     canKeys | canReopen,
	run: func(t *ruleRun) {
		q, wait := t.queue(), t.stretch(2*shortWait)
		q.put(windowed("purged", "m", forever))
		q.purge()
		q.holdKeys(forever, "bare")
		q.holdKeys(wait, "bare and short")
		q.put(windowed("short", "first", wait))
		end := q.now().Add(wait)
		t.restart(q)
		q.expectDuplicate("after a restart", keyed("bare", "x"), 0)
		q.waitUntil(end)
		q.put(keyedByBody("purged", "bare and short", "short")...)
		q.expectReads("first", "purged", "bare and short", "short")
	},
}}

// lastingChange is a call on a queue that has the messages "archived", "leased" and "visible",
// with what the queue must have afterwards.
type lastingChange struct {
	call                      string
	apply                     func(q *fixture, leased driver.Message)
	visible, queued, archived []string
	total                     int64
}

func (t *ruleRun) lastingChanges() []lastingChange {
	visible, both, archived := []string{"visible"}, []string{"leased", "visible"}, []string{"archived"}
	changes := []lastingChange{
		{"Send", func(q *fixture, _ driver.Message) { q.driverSend(driverMessages("new")...) }, []string{"visible", "new"}, []string{"leased", "visible", "new"}, archived, 4},
		{"Read", func(q *fixture, _ driver.Message) { q.driverRead(1) }, nil, both, archived, 3},
		{"Unread", func(q *fixture, m driver.Message) { t.settleAll(q.unreader(0, nil), m) }, both, both, archived, 3},
		{"SetVisibility", func(q *fixture, m driver.Message) { q.driverRelease(m) }, both, both, archived, 3},
		{"Delete", func(q *fixture, m driver.Message) { t.settleAll(q.deleter(), m) }, visible, visible, archived, 3},
		{"Archive", func(q *fixture, m driver.Message) { t.settleAll(q.archiver(), m) }, visible, visible, []string{"archived", "leased"}, 3},
		{"Purge", func(q *fixture, _ driver.Message) { t.expectRemoved("Purge", q.purge(), 2) }, nil, nil, archived, 3},
		{"PruneArchive", func(q *fixture, _ driver.Message) { t.expectRemoved("PruneArchive", q.prune(0), 1) }, visible, both, nil, 3},
		{"Create", func(q *fixture, _ driver.Message) { t.create(q.Name()) }, visible, both, archived, 3},
		{"Drop", func(q *fixture, _ driver.Message) { q.drop(); t.create(q.Name()) }, nil, nil, nil, 0},
	}
	if t.d.Features().Move {
		var source *fixture
		var moving driver.Message
		// The first of these two only names the source. Its Move is the first call on both queues.
		changes = append(changes,
			lastingChange{"a Move out", func(q *fixture, m driver.Message) { source, moving = q, m }, visible, visible, archived, 3},
			lastingChange{"a Move in", func(q *fixture, _ driver.Message) { t.settleAll(source.mover(q, driverMessages("new")...), moving) },
				[]string{"visible", "new"}, []string{"leased", "visible", "new"}, archived, 4})
	}
	return changes
}

// hideInEveryWay hides a message of an empty queue for the given time with each call that can,
// and returns the queue's messages. A Move takes its message from source.
func (q *fixture) hideInEveryWay(wait time.Duration, source *fixture) []queue.Message {
	t, features := q.t, q.t.d.Features()
	var want []string
	message := func(body string, delay time.Duration) driver.Outgoing {
		want = append(want, body)
		return driver.Outgoing{Body: []byte(body), Headers: map[string]string{"way": body}, Priority: priorities[len(want)%len(priorities)], Delay: delay}
	}
	// All reading comes first, since a later Read could claim a message whose wait has ended.
	claim := func(body string) driver.Message {
		q.driverSend(message(body, 0))
		return q.driverRead(1)[0]
	}
	shortened, undone := claim("shortened"), claim("undone")
	var retried, snoozed, cancelled driver.Message
	if features.Notes {
		retried, snoozed = claim("retried"), claim("snoozed")
	}
	if features.Groups {
		q.join("cancelled1", "cancelled2")
		cancelled = q.driverRead(1)[0]
	}
	q.driverSend(message("leased", 0))
	q.lease(1, wait)

	t.settleAll(q.hider(wait, nil), shortened)
	t.settleAll(q.unreader(0, nil), undone)
	q.driverSend(each(priorities, func(p queue.Priority) driver.Outgoing { return message("delayed "+p.String(), wait) })...)
	if features.Notes {
		q.writeNote("failed", wait, retried)
		t.settleAll(q.unreader(wait, nil), snoozed)
		q.reschedule(wait, q.driverSend(message("rescheduled", forever)).IDs...)
	}
	if features.Topics {
		t.subscribe(queue.Subscription{Topic: q.Name(), Queue: q.Name()})
		t.driverPublish(q.Name(), message("published", wait))
	}
	if features.Move {
		source.send("m")
		t.settleAll(source.mover(q, message("moved", wait)), source.driverRead(1)...)
	}
	if features.Keys {
		q.put(dueLater(replacing("k", "replaced")))
		q.put(queue.Outgoing{Body: []byte("replacement"), Key: "k", Replace: true, Delay: wait})
		want = append(want, "replacement")
	}
	if features.Groups {
		t.settleAll(q.hider(wait, nil), cancelled)
		q.cancel(cancelled.ID)
		q.put(inGroup("g1", delayed("", wait/2)), inGroup("g2", delayed("", wait)), inGroup("g3", queue.Outgoing{}))
		want = append(want, "cancelled2", "g1", "g2", "g3")
	}
	q.expectQueuedInAnyOrder(want...)
	return q.queued()
}

// expectAllDelivered reads and deletes until each of the messages has come, once, unchanged and not early.
func (q *fixture) expectAllDelivered(msgs []queue.Message) {
	t, waiting := q.t, map[string]queue.Message{}
	for _, m := range msgs {
		waiting[string(m.Body)] = m
	}
	t.eventuallyOr(func() bool {
		got := q.read(100, forever)
		for _, m := range got {
			was, expected := waiting[string(m.Body)]
			t.check(expected && m.ID == was.ID, "Read gave message %d, %q, which was not waiting", m.ID, m.Body)
			t.sameContent("Read", m, queue.Outgoing{Body: was.Body, Headers: was.Headers, Priority: was.Priority})
			t.expectReadCount(m, was.ReadCount+1)
			t.notReadBefore(m, was.VisibleAt)
			delete(waiting, string(m.Body))
		}
		if len(got) > 0 {
			q.remove(got...)
		}
		return len(waiting) == 0
	}, func() string { return fmt.Sprintf("the delivery of %q", slices.Sorted(maps.Keys(waiting))) })
	q.expectQueued()
}
