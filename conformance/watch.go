package conformance

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var watchRules = []rule{{
	name:      "read/watch_wakes",
	statement: "A driver that declares Watch wakes each watcher of a queue that keeps gaining messages, until its watch is stopped.",
	needs:     canWatch,
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		var wakes [2]atomic.Int64
		var stops [2]func()
		for i := range wakes {
			ctx, cancel := context.WithCancel(t.ctx)
			res, err := t.d.Watch(ctx, driver.WatchRequest{Queue: q.Name(), Wake: func() { wakes[i].Add(1) }})
			cancel()
			t.ok(err, "Watch")
			stops[i] = sync.OnceFunc(res.Stop)
			t.atEnd(func(context.Context) { stops[i]() })
		}
		for i := range wakes {
			seen := wakes[i].Load()
			t.eventually("a wake-up", func() bool {
				other.send(uniqueName())
				return wakes[i].Load() > seen
			})
			stops[i]()
		}
	},
}, {
	name:      "read/polling_watch_misses_nothing",
	statement: "A Watch that sets PollID keeps waking while the queue has a visible message or is missing, whatever made it so.",
	needs:     canWatch,
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		var wakes atomic.Int64
		res, err := t.d.Watch(t.ctx, driver.WatchRequest{Queue: q.Name(), Wake: func() { wakes.Add(1) }})
		t.ok(err, "Watch")
		t.atEnd(func(context.Context) { res.Stop() })
		empty, err := t.d.Read(t.ctx, driver.ReadRequest{Queue: q.Name(), Max: 1, Visibility: forever})
		t.ok(err, "the driver's Read")
		if res.PollID == 0 || empty.PollID != res.PollID {
			t.skipWithout("the same PollID from Watch and Read")
		}
		// Require several wake-ups. One could come from the send itself, and one could
		// already be in progress, without any polling.
		keepsWaking := func(why string) {
			seen := wakes.Load()
			t.eventually("wake-ups for "+why, func() bool { return wakes.Load() > seen+3 })
		}
		late := delayed("m", t.stretch(shortWait))
		late.Priority = queue.Lowest
		other.put(late)
		keepsWaking("a delay that ended")
		other.hide(t.stretch(shortWait), other.awaitMessage())
		keepsWaking("a lease that lapsed")
		other.remove(other.awaitMessage())
		q.drop()
		keepsWaking("a queue that was dropped")
	},
}}
