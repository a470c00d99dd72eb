package conformance

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var nameRules = []rule{{
	name:      "names/portable_names_are_distinct",
	statement: "Every name of 1 to 47 of a-z, 0-9 and _ makes a queue of its own, however like another it is.",
	run: func(t *ruleRun) {
		base, digits := uniqueName(), strconv.FormatUint(rand.Uint64(), 10)
		long := base + strings.Repeat("x", maxName-1-len(base))
		names := []string{base, base + "_", base + "_1", base + "x1", "_" + base, long + "a", long + "b", digits, "0" + digits}
		queues := each(names, func(name string) *fixture { return t.create(t.dropAtEnd(name)) })
		for _, q := range queues {
			q.send("for " + q.Name())
		}
		for _, q := range queues {
			q.expectReads("for " + q.Name())
			q.drop()
		}
	},
}, {
	name:      "names/queues_are_independent",
	statement: "Nothing done to one queue shows in another, even one whose name starts the same.",
	run: func(t *ruleRun) {
		name := t.name()
		q, other := t.create(name), t.create(t.dropAtEnd(name+"_1"))
		other.send("archived", "in flight", "visible")
		other.archive(other.take(2)[0])
		other.unchangedBy("work on another queue", func() {
			q.expectCounts(counts{})
			q.expectArchived()
			q.send("a", "b")
			q.archive(q.expectReads("a", "b")[0])
			q.purge()
			q.prune(0)
			q.drop()
		})
		other.expectCounts(counts{Visible: 1, InFlight: 1, Total: 3})
	},
}, {
	name:      "names/others_are_refused",
	statement: "Create refuses a name that is not portable with ErrInvalid.",
	run: func(t *ruleRun) {
		base := uniqueName()
		for _, name := range []string{"", strings.ToUpper(base), base + "-", base + " ", base + ".x", base + "é", base + "\x00", base + "\n", base + `";--`, base + strings.Repeat("x", maxName+1-len(base))} {
			_, err := t.c.Create(t.ctx, name)
			t.is(err, queue.ErrInvalid, "Create of "+strconv.Quote(name))
		}
	},
}, {
	name:      "names/stay_text",
	statement: "A name that is not portable is only ever a name: calls on it fail and touch no other queue.",
	run: func(t *ruleRun) {
		q := t.populatedQueue()
		name := q.Name()
		q.unchangedBy("calls on other names", func() {
			for _, odd := range []string{name + " ", name + "%", name + "' OR '1'='1", name + `"; --`, name + "/../" + name, name + `\`, name + strings.Repeat("é", 120)} {
				h := t.c.Queue(odd)
				_, sendErr := h.Send(t.ctx, queue.Outgoing{Body: []byte("[]")})
				_, readErr := h.Read(t.ctx, queue.ReadOptions{})
				_, purgeErr := h.Purge(t.ctx)
				for _, err := range []error{sendErr, readErr, purgeErr, t.c.Drop(t.ctx, odd)} {
					t.check(errors.Is(err, queue.ErrNoQueue) || errors.Is(err, queue.ErrInvalid), "a call on %q gave the error %v, want ErrNoQueue or ErrInvalid", odd, err)
				}
			}
		})
	},
}, {
	name:      "names/create_is_idempotent",
	statement: "Create of a queue that exists succeeds, and leaves its messages, receipts and kind alone.",
	run: func(t *ruleRun) {
		q := t.populatedQueue()
		m := q.takeOne()
		before, _ := t.listed(q.Name())
		q.unchangedBy("a second Create", func() {
			t.pause()
			t.create(q.Name(), queue.Unlogged())
			_, err := t.peer().Create(t.ctx, q.Name())
			t.ok(err, "Create in another client")
		})
		after, _ := t.listed(q.Name())
		t.check(after.Unlogged == before.Unlogged && after.CreatedAt.Equal(before.CreatedAt), "a second Create changed %+v to %+v", before, after)
		q.remove(m)
		q.expectCounts(counts{Delayed: 1, InFlight: 1, Total: 4})
	},
}, {
	name:      "names/concurrent_creates_succeed",
	statement: "Many clients may create one queue at once, and each can use it straight away.",
	run: func(t *ruleRun) {
		const n = 8
		name := t.name()
		drivers := []driver.Driver{t.d, t.peerDriver()}
		t.concurrently(n, func(i int) {
			_, err := drivers[i%2].Create(t.ctx, driver.CreateRequest{Queue: name})
			t.ok(err, "a concurrent Create")
			_, err = drivers[i%2].Send(t.ctx, driver.SendRequest{Queue: name, Messages: driverMessages("m" + strconv.Itoa(i))})
			t.ok(err, "Send after a concurrent Create")
		})
		t.create(name).expectCounts(counts{Visible: n, Total: n})
	},
}, {
	name:      "names/list_has_every_queue",
	statement: "List has every queue once, even an empty one, with the time of its creation.",
	run: func(t *ruleRun) {
		before := t.queue().now()
		q := t.queue()
		after := q.now()
		if t.store.Reopens {
			t.restart(q)
		}
		info, found := t.listed(q.Name())
		t.check(found, "List lacks a queue that was created")
		t.expectBetween("CreatedAt", info.CreatedAt, before.Add(-time.Second), after.Add(time.Second))
	},
}, {
	name:      "names/missing_queue_is_reported",
	statement: "Any call on a queue that does not exist gives ErrNoQueue, and does not create it.",
	run: func(t *ruleRun) {
		q, name := t.queue(), t.name()
		q.send("m")
		t.expectNoQueue(t.d, name, q.driverRead(1)[0].Lease)
		_, err := t.c.Queue(name).Read(t.ctx, queue.ReadOptions{Wait: forever})
		t.is(err, queue.ErrNoQueue, "a waiting Read")
		_, found := t.listed(name)
		t.check(!found, "calls on a missing queue created it")
	},
}, {
	name:      "names/drop_is_seen_everywhere",
	statement: "A client that has used a queue finds it missing once another drops it, and finds the new one once it is made again.",
	run: func(t *ruleRun) {
		q := t.queue()
		d := t.peerDriver()
		other := q.via(t.client(d))
		other.send("a", "b", "c")
		other.remove(other.takeOne())
		lease := q.driverRead(1)[0].Lease
		q.drop()
		t.expectNoQueue(d, q.Name(), lease)
		for range 2 {
			t.create(q.Name())
			q.send("first")
			other.send("second")
			other.remove(other.expectReads("first", "second")...)
			other.expectCounts(counts{Total: 2})
			q.drop()
		}
	},
}, {
	name:      "names/dry_run_changes_nothing",
	statement: "Create with DryRun succeeds where Create would, and makes no queue.",
	needs:     canDryRun,
	run: func(t *ruleRun) {
		q, missing := t.populatedQueue(), t.name()
		q.unchangedBy("a dry run", func() {
			for _, name := range []string{q.Name(), missing} {
				_, err := t.d.Create(t.ctx, driver.CreateRequest{Queue: name, DryRun: true})
				t.ok(err, "Create with DryRun")
			}
		})
		_, err := t.c.Queue(missing).Metrics(t.ctx)
		t.is(err, queue.ErrNoQueue, "Metrics of a queue that only a dry run named")
	},
}}

func (t *ruleRun) listed(name string) (queue.Info, bool) {
	infos, err := t.c.List(t.ctx)
	t.ok(err, "List")
	infos = slices.DeleteFunc(infos, func(i queue.Info) bool { return i.Name != name })
	t.check(len(infos) <= 1, "List has one queue %d times", len(infos))
	if len(infos) == 0 {
		return queue.Info{}, false
	}
	return infos[0], true
}

func (t *ruleRun) expectNoQueue(d driver.Driver, name string, lease driver.Lease) {
	for _, c := range queueCalls(t.ctx, d, name, lease) {
		t.is(c.err, driver.ErrNoQueue, c.method+" on a missing queue")
	}
}
