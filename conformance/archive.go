package conformance

import (
	"slices"

	"github.com/oneq-go/queue"
)

var archiveRules = []rule{{
	name:      "archive/keeps_every_field",
	statement: "Archive takes a message out of the queue and keeps it, with all its fields and the time of archiving.",
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(fullMessage("a"), withPriority("stays", queue.Low))
		q.release(q.takeOne())
		m := q.takeOne()
		t.pause()
		before := q.now()
		q.archive(m)
		kept := q.expectArchived(string(m.Body))[0]
		t.sameContent("Peek of the archive", kept, fullMessage("a"))
		t.check(kept.ID == m.ID, "message %d has ID %d in the archive", m.ID, kept.ID)
		t.expectReadCount(kept, 2)
		t.sameTime("EnqueuedAt in the archive", kept.EnqueuedAt, m.EnqueuedAt)
		t.expectBetween("ArchivedAt", kept.ArchivedAt, before, q.now())
		q.expectQueued("stays")
		q.expectCounts(counts{Visible: 1, Total: 2})
	},
}, {
	name:      "archive/is_atomic",
	statement: "A message is in the queue or in the archive, never in both or in neither.",
	run: func(t *ruleRun) {
		q := t.queue()
		other := q.via(t.peer())
		q.send(numbered("m", 15)...)
		msgs := q.take(15)
		t.expectAtomicTransfer(len(msgs), func(i int) { q.archive(msgs[i]) },
			func() int { return len(other.queued()) }, func() int { return len(other.archived()) })
	},
}, {
	name:      "archive/peek_pages_by_id",
	statement: "Peek pages through the queue or the archive by ID, hidden messages included.",
	run: func(t *ruleRun) {
		q := t.queue()
		want := numbered("m", 12)
		out := plain(want...)
		for i := range out {
			out[i].Priority = queue.Lowest + queue.Priority(i%5)
		}
		sent := q.put(append(out, delayed("delayed", forever))...)
		msgs := q.take(5)
		t.sameBodies("Peek, 5 at a time,", q.pages(queue.PeekOptions{Max: 5}), append(slices.Clone(want), "delayed"))
		t.sameBodies("Peek after an ID", q.pages(queue.PeekOptions{After: sent[10], Max: 1}), []string{"m11", "delayed"})
		q.archive(msgs...)
		q.archive(q.take(7)...)
		t.sameBodies("Peek of the archive, 5 at a time,", q.pages(queue.PeekOptions{Archived: true, Max: 5}), want)
		t.sameBodies("Peek after an ID that has left", q.pages(queue.PeekOptions{After: sent[3], Max: 1}), []string{"delayed"})
		t.sameBodies("Peek after the greatest ID", q.page(queue.PeekOptions{After: 1<<63 - 1}), nil)
	},
}, {
	name:      "archive/peek_changes_nothing",
	statement: "Peek hides nothing, raises no read count and spoils no receipt.",
	run: func(t *ruleRun) {
		q := t.queue()
		m := q.sendAndRead("a")
		q.send("b")
		q.unchangedBy("Peek", func() { q.expectQueued("a", "b") })
		t.expectReadCount(q.expectReads("b")[0], 1)
		q.remove(m)
	},
}, {
	name:      "archive/purge_spares_archive_and_total",
	statement: "Purge removes and counts every message, hidden ones too, and leaves the archive and the total alone.",
	run: func(t *ruleRun) {
		q := t.populatedQueue()
		n := q.purge()
		t.check(n == 3, "Purge counted %d messages, want 3", n)
		q.expectQueued()
		q.expectArchived("archived")
		q.expectCounts(counts{Total: 4})
		n = q.purge()
		t.check(n == 0, "Purge of an empty queue counted %d messages", n)
		q.send("new")
		q.expectReads("new")
	},
}, {
	name:      "archive/prune_goes_by_time_of_archiving",
	statement: "PruneArchive removes and counts what was archived at least that long ago, and nothing else.",
	run: func(t *ruleRun) {
		q, gap := t.queue(), t.stretch(2*shortWait)
		q.send("recent", "old", "queued")
		msgs := q.take(2)
		q.archive(msgs[1])
		q.waitUntil(q.now().Add(gap))
		t.check(q.prune(forever) == 0, "PruneArchive removed a message that was too recent")
		before := q.now()
		q.archive(msgs[0])
		n := q.prune(gap)
		// On a slow machine the recent message may also be older than gap by now.
		if q.now().Sub(before) < gap-tick {
			t.check(n == 1, "PruneArchive counted %d messages, want the one that was old", n)
			q.expectArchived("recent")
		}
		t.check(n >= 1, "PruneArchive left a message that was old enough")
		n += q.prune(0)
		t.check(n == 2, "PruneArchive counted %d messages in all, want 2", n)
		q.expectArchived()
		q.expectCounts(counts{Visible: 1, Total: 3})
	},
}, {
	name:      "archive/drop_removes_everything",
	statement: "Drop removes a queue with its messages, archive and total.",
	run: func(t *ruleRun) {
		q := t.populatedQueue()
		q.drop()
		if t.store.Reopens {
			t.restart(q)
		}
		_, listed := t.listed(q.Name())
		t.check(!listed, "List still has a queue that was dropped")
		t.create(q.Name())
		q.expectQueued()
		q.expectArchived()
		q.expectCounts(counts{})
	},
}}

// populatedQueue returns a queue with one archived, one in-flight, one visible and one
// delayed message.
func (t *ruleRun) populatedQueue() *fixture {
	q := t.queue()
	q.put(append(plain("archived", "in flight", "visible"), delayed("delayed", forever))...)
	q.archive(q.take(2)[0])
	return q
}

// expectAtomicTransfer transfers n messages with pass, while it counts the source and
// the target. A message seen in the target must be gone from the source at the next
// count, and a message gone from the source must be in the target.
func (t *ruleRun) expectAtomicTransfer(n int, pass func(i int), source, target func() int) {
	t.observeEach(n, pass, func() {
		arrived, left, arrivedLater := target(), n-source(), target()
		t.check(arrived <= left, "a message was in both places: %d had arrived, and later only %d had left", arrived, left)
		t.check(left <= arrivedLater, "a message was in neither place: %d had left, and later only %d had arrived", left, arrivedLater)
	})
	got := target()
	t.check(got == n, "%d of %d messages arrived", got, n)
}
