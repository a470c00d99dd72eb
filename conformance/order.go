package conformance

import (
	"slices"

	"github.com/oneq-go/queue"
)

var orderRules = []rule{{
	name:      "order/is_that_of_sending",
	statement: "Messages of one priority that were never delayed or read come in the order of sending.",
	run: func(t *ruleRun) {
		q := t.queue()
		views := []*fixture{q, q.via(t.peer())}
		// Send enough messages to break the order if a driver compares IDs as text or as one byte.
		want := numbered("m", 300)
		for i, batch := range [][]string{want[:1], want[1:2], want[2:150], want[150:151], want[151:]} {
			views[i%2].send(batch...)
		}
		got := slices.Concat(q.take(1), q.take(11), views[1].take(100), q.take(188))
		t.sameBodies("Read", got, want)
	},
}, {
	name:      "order/urgent_comes_first",
	statement: "Of the five priorities the more urgent is read first, within one Read and from one to the next.",
	run: func(t *ruleRun) {
		q := t.queue()
		want := []string{"critical1", "critical2", "high1", "high2", "normal1", "normal2", "low1", "low2", "lowest1", "lowest2"}
		for _, size := range []int{1, 3, 10} {
			for _, round := range []string{"1", "2"} {
				q.put(each([]queue.Priority{queue.Low, queue.Critical, queue.Lowest, queue.Normal, queue.High},
					func(p queue.Priority) queue.Outgoing { return withPriority(p.String()+round, p) })...)
			}
			for part := range slices.Chunk(want, size) {
				t.sameBodies("Read", q.take(len(part)), part)
			}
		}
	},
}, {
	name:      "order/urgent_overtakes_a_backlog",
	statement: "An urgent message is the next one read, even if it arrives or returns when reading is under way.",
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		q.send(numbered("m", 20)...)
		q.take(2)
		other.put(withPriority("urgent", queue.High))
		got := q.take(2)
		t.sameBodies("Read", got, []string{"urgent", "m2"})
		other.release(got[0])
		t.sameBodies("Read after a release", q.take(2), []string{"urgent", "m3"})
	},
}, {
	name:      "order/hidden_holds_up_nothing",
	statement: "A hidden message, however urgent, neither comes early nor holds up the others.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(queue.Outgoing{Body: []byte("later"), Priority: queue.Critical, Delay: forever}, withPriority("a", queue.Lowest), delayed("later too", forever), withPriority("b", queue.Normal))
		q.expectReads("b", "a")
	},
}, {
	name:      "order/delayed_takes_its_turn",
	statement: "A delayed message takes its turn by the time at which it became visible.",
	run: func(t *ruleRun) {
		q, d := t.queue(), t.stretch(shortWait)
		q.put(delayed("long", d), delayed("short", d/2), delayed("none", 0))
		q.waitUntil(q.now().Add(d))
		q.send("after")
		q.expectReads("none", "short", "long", "after")
	},
}, {
	name:      "order/returned_takes_its_turn",
	statement: "A released or expired message takes its turn by the time at which it became visible again.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("expired", "released", "waiting")
		msgs := q.take(2)
		t.pause()
		q.release(msgs[1])
		t.pause()
		q.send("between")
		q.hide(t.stretch(shortWait/4), msgs[0])
		q.waitUntil(q.now().Add(t.stretch(shortWait / 4)))
		q.send("after")
		q.expectReads("waiting", "released", "between", "expired", "after")
	},
}, {
	name:      "order/due_precedes_any_arrival",
	statement: "A message whose delay or lease ended while its queue was idle comes before one that is then sent, released, published, moved or promoted.",
	run: func(t *ruleRun) {
		clock, d, arrivals := t.queue(), t.stretch(shortWait/2), t.prepareArrivals()
		for _, a := range arrivals {
			a.q.hide(d, a.q.sendAndRead("expired"))
			a.q.put(delayed("delayed", d))
		}
		// Ask another queue for the time, since any call may make a driver notice what is due.
		clock.waitUntil(clock.now().Add(d))
		for _, a := range arrivals {
			a.arrive()
			t.sameBodies("Read after "+a.call, a.q.take(3), []string{"expired", "delayed", "new"})
		}
	},
}, {
	name:      "order/ties_go_by_id",
	statement: "Messages that one call makes visible come in the order of their IDs, whatever the order of its receipts.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("a", "b", "c")
		msgs := q.take(3)
		q.release(msgs[2], msgs[0], msgs[1])
		q.expectReads("a", "b", "c")
	},
}}

// arrival is one call that makes the message "new" visible in a queue.
type arrival struct {
	call   string
	q      *fixture
	arrive func()
}

// prepareArrivals returns each kind of arrival that the driver has, in a queue of its own with no visible message.
func (t *ruleRun) prepareArrivals() []arrival {
	features, sent, released := t.d.Features(), t.queue(), t.queue()
	leased := released.sendAndRead("new")
	all := []arrival{
		{"Send", sent, func() { sent.send("new") }},
		{"SetVisibility", released, func() { released.release(leased) }},
	}
	if features.Topics {
		topic, subs := t.topic("")
		all = append(all, arrival{"Publish", subs[0], func() { t.publish(topic, plain("new")...) }})
	}
	if features.Move {
		from, to := t.queue(), t.queue()
		from.send("new")
		all = append(all, arrival{"Move", to, func() { t.moveOne(t.d, from, to, from.driverRead(1)[0]) }})
	}
	if features.Groups {
		q := t.queue()
		q.join("new0", "new")
		head := q.takeOne()
		all = append(all, arrival{"the Delete of a head", q, func() { q.remove(head) }})
	}
	return all
}
