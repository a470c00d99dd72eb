package conformance

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"
	_ "time/tzdata" // The rules name zones, also on a machine that has no zone database.

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var scheduleRules = []rule{{
	name:      "schedules/each_tick_is_sent_once",
	statement: "Each tick sends one message and none is early, however many clients read, and also if one loses the answer to its commit.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		const ticks = 2
		q, out := t.queue(), fullMessage("tick")
		first := q.schedule(queue.Schedule{Name: "s", Cron: "@every 1s", Message: out}).Next
		// This client sends each tick twice, as a rival that saw the same record would, and loses the answers.
		rival := t.interceptedClient(interceptor{send: func(ctx context.Context, req driver.SendRequest) (driver.SendResult, error) {
			for range 2 {
				if _, err := t.d.Send(ctx, req); err != nil {
					return driver.SendResult{}, err
				}
			}
			return driver.SendResult{}, nil
		}})
		var mu sync.Mutex
		var got []queue.Message
		for n, readers := range [][]*fixture{{q.via(rival)}, {q, q.via(t.peer()), q.via(t.peer())}} {
			t.concurrently(len(readers), func(i int) {
				t.eventually("a tick", func() bool {
					msgs := readers[i].read(10, forever)
					readers[i].remove(msgs...)
					mu.Lock()
					defer mu.Unlock()
					got = append(got, msgs...)
					return len(got) > n
				})
			})
		}
		got = append(got, q.queued()...)
		slices.SortFunc(got, func(a, b queue.Message) int { return int(a.ID - b.ID) })
		t.check(len(got) >= ticks, "%d ticks were sent, want %d", len(got), ticks)
		for i, m := range got {
			t.sameContent("a tick", m, out)
			due := first.Add(time.Duration(i) * time.Second)
			t.check(!m.EnqueuedAt.Before(due.Add(-tick)), "message %d of a schedule was sent %v before its tick", i+1, due.Sub(m.EnqueuedAt))
		}
	},
}, {
	name:      "schedules/missed_ticks_collapse",
	statement: "The ticks that were missed while no client ran, also across a restart, send one message, and the schedule keeps its phase.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q, s := t.queue(), queue.Schedule{Name: "s", Cron: "@every 1s", Message: plain("tick")[0]}
		first := q.schedule(s).Next
		q.waitUntil(first.Add(time.Second))
		if t.store.Reopens {
			t.restart(q)
		}
		q.schedule(s)
		q.expectQueued()
		before := q.now()
		q.awaitMessage()
		stored, m := q.schedules()[0], q.metrics()
		t.expectBetween("the schedule's Last", stored.Last, before, m.ScrapedAt)
		t.check(stored.Next.After(stored.Last) && stored.Next.Sub(first)%time.Second == 0, "the tick after %v is at %v, and the first was at %v", stored.Last, stored.Next, first)
		most := 1 + int64(m.ScrapedAt.Sub(first)/time.Second-before.Sub(first)/time.Second)
		t.check(m.Total <= most, "missed ticks sent %d messages, want %d", m.Total, most)
	},
}, {
	name:      "schedules/message_has_its_key_and_group",
	statement: "A tick's message joins its group. A tick whose key is held stores nothing, and the schedule goes on.",
	needs:     canKeys | canGroups,
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(inGroup("a1", keyed("k", "")))
		head := q.takeOne()
		q.schedule(queue.Schedule{Name: "keyed", Cron: "@every 1s", Message: keyed("k", "duplicate")})
		q.schedule(queue.Schedule{Name: "ordered", Cron: "@every 1s", Message: inGroup("a2", keyed("own", ""))})
		t.eventually("both schedules to tick", func() bool {
			q.expectNoneVisible()
			return !slices.ContainsFunc(q.schedules(), func(s queue.Schedule) bool { return s.Last.IsZero() })
		})
		q.unschedule("keyed")
		q.unschedule("ordered")
		q.expectDuplicate("after a tick", keyed("own", "x"), q.expectQueued("a1", "a2")[1].ID)
		q.remove(head)
		q.expectOneByOne("a2")
	},
}, {
	name:      "schedules/tick_waits_for_a_locked_key",
	statement: "A tick whose key an open transaction has taken is not lost: it is sent if that rolls back. Reads go on meanwhile.",
	needs:     canKeys | canTx | canNoWait | manyWriters,
	run: func(t *ruleRun) {
		q, tx := t.queue(), t.begin()
		tx.on(q).put(dueLater(keyed("k", "rolled back")))
		q.waitUntil(q.schedule(queue.Schedule{Name: "s", Cron: "@every 1s", Message: keyed("k", "tick")}).Next)
		q.remove(q.sendAndRead("plain"))
		t.check(q.schedules()[0].Last.IsZero(), "a tick counts as sent, though an open transaction has its key")
		tx.rollback()
		// A client that met the lock waits before it tries again, so use another.
		q.via(t.peer()).expectNext("tick", time.Time{})
	},
}, {
	name:      "schedules/need_no_reader",
	statement: "Client.Upkeep sends the ticks of a queue that nobody reads.",
	needs:     canRecords,
	setup:     ownStore,
	run: func(t *ruleRun) {
		q := t.queue()
		q.schedule(queue.Schedule{Name: "s", Cron: "@every 1s", Message: plain("tick")[0]})
		ctx, stop := context.WithCancel(t.ctx)
		stopped := t.spawn(func() { t.ok(t.c.Upkeep(ctx), "Upkeep") })
		t.eventually("a tick", func() bool { return q.metrics().Length > 0 })
		stop()
		t.await("Upkeep to stop", stopped)
		t.sameBodies("Read", q.take(1), []string{"tick"})
	},
}, {
	name:      "schedules/unschedule_stops_the_ticks",
	statement: "Once Unschedule has returned, no client sends a tick, even one that knew the schedule.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		next := q.schedule(queue.Schedule{Name: "s", Cron: "@every 1s"}).Next
		q.waitUntil(next.Add(-shortWait))
		other.read(1, forever)
		q.unschedule("s")
		q.unschedule("s")
		total := q.metrics().Total
		q.waitUntil(next.Add(pollInterval))
		other.read(1, forever)
		t.check(q.metrics().Total == total && len(other.schedules()) == 0, "a schedule went on after Unschedule")
	},
}, {
	name:      "schedules/are_stored_exactly",
	statement: "A schedule is stored with its queue. Declaring it again changes nothing, Create and Purge leave it, and Drop removes it.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q, out := t.queue(), fullMessage("m")
		other := q.via(t.peer())
		out.Delay, out.TTL = time.Minute, time.Hour
		t.ok(q.Pause(t.ctx), "Pause")
		declared := []queue.Schedule{
			{Name: "A", Cron: "@every 24h", Message: plain("A")[0]},
			{Name: "a", Cron: "30 2 29 2 *", Zone: "Europe/Berlin", Message: out},
			{Name: "a_", Cron: "@yearly", Message: queue.Outgoing{Body: randomBytes(180 << 10)}},
		}
		want := each(declared, q.schedule)
		for i, s := range want {
			s.Next = time.Time{}
			t.check(reflect.DeepEqual(s, declared[i]), "the schedule %q came back changed", s.Name)
		}
		t.pause()
		each(declared, other.schedule)
		t.create(q.Name())
		q.purge()
		t.check(reflect.DeepEqual(other.schedules(), want), "declaring schedules again, Create or Purge changed them")
		settings, err := q.Settings(t.ctx)
		t.check(err == nil && settings.Paused, "after Schedule, the settings of a paused queue are %+v (error %v)", settings, err)

		declared[0].Message.Body = []byte("new")
		s := other.schedule(declared[0])
		t.check(string(s.Message.Body) == "new" && s.Next.Equal(want[0].Next), "a new message gave the body %q and moved the tick by %v", s.Message.Body, s.Next.Sub(want[0].Next))
		q.unschedule("a")
		t.sameNames("Schedules", each(other.schedules(), func(s queue.Schedule) string { return s.Name }), []string{"A", "a_"})
		q.drop()
		t.is(other.Schedule(t.ctx, declared[0]), queue.ErrNoQueue, "Schedule on a dropped queue")
		t.create(q.Name())
		t.check(len(other.schedules()) == 0, "a schedule outlived its queue")
	},
}, {
	name:      "schedules/follow_the_zone_and_the_store",
	statement: "A schedule's next tick is the first time after the store's clock that its cron line names in its zone, which is UTC by default.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q := t.queue()
		for zone, offset := range map[string]time.Duration{"": 0, "Asia/Kathmandu": 5*time.Hour + 45*time.Minute} {
			before := q.now()
			next := q.schedule(queue.Schedule{Name: "s", Cron: "30 2 * * *", Zone: zone}).Next
			t.check(next.Add(offset).Format(time.TimeOnly) == "02:30:00", "02:30 in the zone %q is at %v", zone, next)
			t.expectBetween("the next daily tick", next, before, q.now().Add(24*time.Hour))
		}
		before := q.now()
		next := q.schedule(queue.Schedule{Name: "s", Cron: "@every 90m"}).Next
		t.expectBetween("the next tick, less the interval,", next.Add(-90*time.Minute), before, q.now())
	},
}, {
	name:      "schedules/bad_input_is_refused",
	statement: "A bad name, cron line, zone or message is ErrInvalid, and the stored schedule stays.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		q := t.queue()
		want := q.schedule(queue.Schedule{Name: "s", Cron: "@every 24h"})
		for _, bad := range []queue.Schedule{
			{Cron: "@daily"}, {Name: "a b", Cron: "@daily"}, {Name: "s"}, {Name: "s", Cron: "* * * *"}, {Name: "s", Cron: "* * * * * *"},
			{Name: "s", Cron: "60 * * * *"}, {Name: "s", Cron: "0 0 30 2 *"}, {Name: "s", Cron: "@every 1ms"},
			{Name: "s", Cron: "@daily", Zone: "Mars/Olympus"}, {Name: "s", Cron: "@daily", Message: queue.Outgoing{Replace: true}},
		} {
			t.is(q.Schedule(t.ctx, bad), queue.ErrInvalid, fmt.Sprintf("Schedule of %+v", bad))
		}
		got := q.schedules()
		t.check(reflect.DeepEqual(got, []queue.Schedule{want}), "refused calls changed the schedules to %+v", got)
	},
}}

// schedule declares a schedule, and returns it as it is stored.
func (q *fixture) schedule(s queue.Schedule) queue.Schedule {
	q.t.ok(q.Schedule(q.t.ctx, s), "Schedule")
	all := q.schedules()
	i := slices.IndexFunc(all, func(stored queue.Schedule) bool { return stored.Name == s.Name })
	q.t.check(i >= 0, "Schedules lacks %q, which was just stored", s.Name)
	return all[i]
}

func (q *fixture) unschedule(name string) { q.t.ok(q.Unschedule(q.t.ctx, name), "Unschedule") }

func (q *fixture) schedules() []queue.Schedule {
	all, err := q.Schedules(q.t.ctx)
	q.t.ok(err, "Schedules")
	return all
}
