package conformance

import (
	"context"
	"time"

	"github.com/oneq-go/queue"
)

var upkeepRules = []rule{{
	name:      "upkeep/reader_prunes_the_archive",
	statement: "A client that reads a queue removes what has been archived for longer than ArchiveFor, and nothing else.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		keep := t.stretch(shortWait)
		pruned, kept, unset := t.queue(), t.queue(), t.queue()
		reader := t.peer()
		queues := []*fixture{kept.via(reader), unset.via(reader), pruned.via(reader)}
		for _, q := range queues {
			q.put(delayed("archived", 0), delayed("queued", forever))
			q.archive(q.takeOne())
		}
		kept.configure(func(s *queue.Settings) { s.ArchiveFor = forever })
		pruned.waitUntil(pruned.now().Add(keep))
		pruned.configure(func(s *queue.Settings) { s.ArchiveFor = keep })
		t.eventually("the archive to be pruned", func() bool {
			for _, q := range queues {
				q.expectNoneVisible()
			}
			return len(pruned.archived()) == 0
		})
		pruned.expectQueued("queued")
		kept.expectArchived("archived")
		unset.expectArchived("archived")
	},
}, {
	name:      "upkeep/goes_on_while_paused",
	statement: "A waiting Read archives the expired messages of a paused queue, however deep in it they are.",
	needs:     canRecords | canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		t.ok(q.Pause(t.ctx), "Pause")
		q.send(numbered("m", 40)...)
		q.putExpired("expired")
		stop := q.consume(queue.ConsumeOptions{}, func(_ context.Context, m queue.Message) error {
			t.errorf("message %q of a paused queue was delivered", m.Body)
			return nil
		})
		q.expectExpired("expired")
		stop()
		q.expectCounts(counts{Visible: 40, Total: 41})
	},
}, {
	name:      "upkeep/needs_no_reader",
	statement: "Client.Upkeep, in any number of processes, archives expired messages and prunes archives in queues that nobody reads.",
	needs:     canRecords | canNotes,
	setup:     ownStore,
	run: func(t *ruleRun) {
		expiring, pruned := t.queue(), t.populatedQueue()
		expiring.send("live")
		expiring.putExpired(numbered("expired", 30)...)
		pruned.configure(func(s *queue.Settings) { s.ArchiveFor = tick })
		ctx, stop := context.WithCancel(t.ctx)
		defer stop()
		clients := []*queue.Client{t.peer(), t.peer()}
		done := t.spawn(func() { t.concurrently(len(clients), func(i int) { t.ok(clients[i].Upkeep(ctx), "Upkeep") }) })
		expiring.expectExpired(numbered("expired", 30)...)
		t.eventually("the archive to be pruned", func() bool { return len(pruned.archived()) == 0 })
		stop()
		t.await("Upkeep to stop", done)
		t.expectReadCount(expiring.expectReads("live")[0], 1)
		pruned.expectQueued("in flight", "visible", "delayed")
	},
}, {
	name:      "migrations/are_safe_to_repeat",
	statement: "Migrate may run in many processes at once, changes no message, and has nothing to apply the next time. An unknown role is ErrInvalid.",
	setup:     ownStore,
	run: func(t *ruleRun) {
		q := t.populatedQueue()
		held := q.takeOne()
		clients := []*queue.Client{t.c, t.peer(), t.peer()}
		q.unchangedBy("Migrate", func() {
			_, err := t.c.Migrate(t.ctx, queue.MigrateOptions{Grant: uniqueName() + "'\"`; --"})
			t.is(err, queue.ErrInvalid, "Migrate with an unknown role")
			t.concurrently(len(clients), func(i int) {
				_, err := clients[i].Migrate(t.ctx, queue.MigrateOptions{})
				t.ok(err, "Migrate")
			})
		})
		if t.store.Reopens {
			t.restart(q)
		}
		applied, err := t.c.Migrate(t.ctx, queue.MigrateOptions{})
		t.ok(err, "Migrate")
		t.check(len(applied) == 0, "a second Migrate applied %q", applied)
		q.release(held)
		q.failOnce()
		if t.d.Features().Records {
			q.limitRate(1, time.Hour)
		}
		q.sendAndRead("new")
	},
}}
