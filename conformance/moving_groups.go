package conformance

import (
	"reflect"
	"time"

	"github.com/oneq-go/queue"
)

// These checks share one rule, because each rule with two stores has to create them.
var groupMoveRules = []rule{{
	name: "moving/carries_keys_groups_and_schedules",
	statement: "A move to another store carries groups in order and keys that are held, drops no message as a duplicate, " +
		"leaves a group whose head is in flight, and takes schedules away from the source.",
	needs: canKeys | canGroups,
	setup: twoStores,
	run: func(t *ruleRun) {
		target, _ := t.connect(t.second)
		move := func(q *fixture) *fixture {
			for range 2 {
				_, err := t.c.Move(t.ctx, target, queue.MoveOptions{Queues: []string{q.Name()}})
				t.ok(err, "Move")
			}
			return q.via(target)
		}

		q := t.queue()
		_, err := target.Create(t.ctx, q.Name())
		t.ok(err, "Create in the second store")
		twin := q.via(target).expectStored("in the second store", keyed("twin", "resident"))
		q.put(windowed("gone", "gone", forever), keyed("freed", "freed"))
		q.remove(q.take(2)...)
		q.put(keyed("twin", "twin"), keyed("queued", "queued"), windowed("window", "window", forever), replacing("replace", "x"))
		moved := move(q)
		moved.put(replacing("replace", "replace"), keyed("freed", "freed"))
		msgs := moved.expectReads("resident", "twin", "queued", "window", "replace", "freed")
		moved.remove(msgs[1], msgs[3])
		moved.expectDuplicate("after a move", keyed("twin", "x"), twin)
		moved.expectDuplicate("after a move", keyed("queued", "x"), msgs[2].ID)
		moved.expectDuplicate("after a move", keyed("window", "x"), msgs[3].ID)
		moved.expectDuplicate("after a move", keyed("gone", "x"), 0)

		q = t.queue()
		q.join("a1", "a2")
		running := q.takeOne()
		q.join(numbered("b", 1050)...)
		last := q.put(inGroup("b9999", delayed("", forever)), grouped("a3")[0])[0]
		due := q.get(last).VisibleAt
		s := q.schedule(queue.Schedule{Name: "s", Cron: "@every 24h", Message: fullMessage("tick")})
		moved = move(q)
		q.remove(running)
		q.expectOneByOne("a2", "a3")
		q.expectQueued()
		msgs = moved.expectQueued(append(numbered("b", 1050), "b9999")...)
		t.check(msgs[1050].VisibleAt.Sub(due).Abs() < time.Hour, "a follower that was due at %v is due at %v after a move", due, msgs[1050].VisibleAt)
		for _, body := range numbered("b", 3) {
			moved.remove(moved.expectReads(body)...)
		}
		t.check(len(q.schedules()) == 0 && reflect.DeepEqual(moved.schedules(), []queue.Schedule{s}), "a schedule did not move whole")
	},
}}
