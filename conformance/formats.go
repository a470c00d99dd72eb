package conformance

import "github.com/oneq-go/queue/driver"

var formatRules = []rule{{
	name:      "formats/first_use_is_safe_from_many",
	statement: "Many processes may open a store for the first time at once, and all then see the same queues.",
	needs:     canShare,
	setup:     unopenedStore,
	run: func(t *ruleRun) {
		const n = 4
		var queues [n]*fixture
		t.concurrently(n, func(i int) {
			c, g := t.connect(t.store)
			if i == 0 {
				t.c, t.d = c, g
			}
			q, err := c.Create(t.ctx, t.name())
			t.ok(err, "the first Create")
			queues[i] = &fixture{q, t}
			queues[i].send("m")
		})
		for _, q := range queues {
			q.via(t.c).expectReads("m")
		}
	},
}, {
	name:      "formats/newer_is_refused",
	statement: "A store in a newer format is refused with ErrFormat, at opening or at first use, every time.",
	setup:     newerStore,
	run: func(t *ruleRun) {
		for range 2 {
			g, err := t.open(t.ctx, t.store)
			if err == nil {
				t.client(g)
				_, err = g.Create(t.ctx, driver.CreateRequest{Queue: uniqueName()})
				t.closeClients()
			}
			t.check(err != nil, "a queue was created in a store of a newer format")
			t.is(err, driver.ErrFormat, "using a store of a newer format")
		}
	},
}}
