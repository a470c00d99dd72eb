package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

const maxNote = 2 << 10

var noteRules = []rule{{
	name:      "notes/are_exact",
	statement: "A note of up to 2 KiB, even an empty one, comes back exactly from Peek, Read and the archive, with the read count at which it was written.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		texts := []string{"", " ", "null", `'"\ %s $1 ?`, "a\r\n\tb ", strings.Repeat("\x01", maxNote), strings.Repeat("😀", maxNote/4)}
		out := append(each(texts, func(string) queue.Outgoing { return fullMessage("m") }), fullMessage("no note"))
		q.put(out...)
		msgs := q.driverRead(len(out))
		for i, text := range texts {
			q.writeNote(text, 0, msgs[i])
		}
		q.driverRelease(msgs[len(texts)])
		expectExact := func(what string, got []driver.Message) []driver.Message {
			t.check(len(got) == len(out), "%s gave %d of %d messages", what, len(got), len(out))
			for i, text := range texts {
				t.expectNote(what, got[i], &driver.Note{Text: text, ReadCount: 1})
			}
			t.expectNote(what, got[len(texts)], nil)
			for i, m := range got {
				t.sameContent(what+" of a message with a note", queue.Message{Body: m.Body, Headers: m.Headers, Priority: m.Priority}, out[i])
			}
			return got
		}
		t.restartIfPossible(q)
		expectExact("Peek", q.driverPeek())
		t.settleAll(q.archiver(), expectExact("Read", q.driverRead(len(out)))...)
		t.restartIfPossible(q)
		// The second Peek shows whether the archive shares its notes with the first result.
		for range 2 {
			archived, err := peekAll(t, driver.PeekRequest{Queue: q.Name(), Archived: true, Max: len(out)})
			t.ok(err, "the driver's Peek")
			for _, m := range expectExact("Peek of the archive", archived) {
				overwriteMessage(m)
			}
		}
	},
}, {
	name:      "notes/stay_until_replaced",
	statement: "A note outlasts reads, renewals, undone reads and a restart, and goes to the archive with its message.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q, first := t.queue(), &driver.Note{Text: "first", ReadCount: 1}
		q.send("m")
		q.writeNote(first.Text, 0, q.driverRead(1)...)
		t.expectHeld("Unread", true)(t.d.Unread(t.ctx, q.settleRequest(q.driverRead(1)...)))
		t.expectNote("Peek after Unread", q.driverPeek()[0], first)
		q.driverRelease(q.driverRead(1)...)
		if t.store.Reopens {
			t.restart(q)
		}
		m := q.driverRead(1)[0]
		t.expectNote("a later Read", m, first)
		q.writeNote("second", forever, m)
		q.writeNote("third", forever, m)
		t.expectHeld("Archive", true)(t.d.Archive(t.ctx, q.settleRequest(m)))
		if t.store.Reopens {
			t.restart(q)
		}
		kept, err := peekAll(t, driver.PeekRequest{Queue: q.Name(), Archived: true, Max: 10})
		t.ok(err, "the driver's Peek")
		t.check(len(kept) == 1, "the archive has %d messages, want 1", len(kept))
		t.expectNote("Peek of the archive", kept[0], &driver.Note{Text: "third", ReadCount: 3})
	},
}, {
	name:      "notes/every_change_keeps_or_replaces_them",
	statement: "SetVisibility and Unread replace a note if they are given one and otherwise keep it: with or without a delay or a transaction, and on a follower too.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		old, features := &driver.Note{Text: "old", ReadCount: 1}, t.d.Features()
		type change struct {
			unread bool
			delay  time.Duration
			note   *driver.Note
		}
		var changes []change
		for _, delay := range []time.Duration{0, forever} {
			changes = append(changes,
				change{false, delay, nil}, change{false, delay, &driver.Note{Text: "new", ReadCount: 2}},
				change{true, delay, nil}, change{true, delay, &driver.Note{Text: "new", ReadCount: 1}})
		}
		expectNotes := func(begin func() (tx driver.Tx, commit func())) {
			q := t.queue()
			q.send(numbered("m", len(changes))...)
			q.writeNote(old.Text, 0, q.driverRead(len(changes))...)
			msgs := q.driverRead(len(changes))
			slices.SortFunc(msgs, func(a, b driver.Message) int { return cmp.Compare(a.ID, b.ID) })
			tx, commit := begin()
			for i, c := range changes {
				if c.unread {
					req := driver.SettleRequest{Queue: q.Name(), Leases: leases(msgs[i]), Delay: c.delay, Note: c.note, Tx: tx}
					t.expectHeld("Unread", true)(t.d.Unread(t.ctx, req))
				} else {
					req := driver.SetVisibilityRequest{Queue: q.Name(), Leases: leases(msgs[i]), Visibility: c.delay, Note: c.note, Tx: tx}
					t.expectHeld("SetVisibility", true)(t.d.SetVisibility(t.ctx, req))
				}
			}
			commit()
			got := q.driverPeek()
			t.check(len(got) == len(changes), "Peek gave %d of %d messages", len(got), len(changes))
			for i, c := range changes {
				call := "SetVisibility"
				if c.unread {
					call = "Unread"
				}
				t.expectNote(fmt.Sprintf("Peek after %s for %v (in a transaction: %v)", call, c.delay, tx != nil), got[i], cmp.Or(c.note, old))
			}
		}
		expectNotes(func() (driver.Tx, func()) { return nil, func() {} })
		if features.Tx {
			expectNotes(func() (driver.Tx, func()) {
				tx := t.begin()
				return tx.Tx.Tx, tx.commit
			})
		}
		if !features.Groups {
			return
		}
		q, want := t.queue(), &driver.Note{Text: "new"}
		q.join("a1", "a2")
		for _, note := range []*driver.Note{want, nil} {
			req := driver.SetVisibilityRequest{Queue: q.Name(), Leases: leases(q.driverPeek()[1]), Note: note, Peeked: true}
			t.expectHeld("SetVisibility of a follower", true)(t.d.SetVisibility(t.ctx, req))
			t.expectNote("Peek after SetVisibility of a follower", q.driverPeek()[1], want)
		}
		q.remove(q.expectReads("a1")...)
		t.expectNote("Read of a promoted message", q.driverRead(1)[0], want)
	},
}, {
	name:      "notes/need_the_lease",
	statement: "In one call, each message whose lease holds gets the note with its own read count, and the others get none. An empty or repeated text replaces a note like any other.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("once", "twice", "stale")
		msgs := q.driverRead(3)
		q.driverRelease(msgs[1:]...)
		msgs[1] = q.driverRead(2)[0]
		expect := func(what, text string, first int) {
			got := q.driverPeek()
			t.expectNote(what, got[0], &driver.Note{Text: text, ReadCount: first})
			t.expectNote(what, got[1], &driver.Note{Text: text, ReadCount: first + 1})
			t.expectNote(what, got[2], nil)
		}
		hide := driver.SetVisibilityRequest{Queue: q.Name(), Leases: leases(msgs...), Visibility: forever, Note: &driver.Note{Text: "a", ReadCount: 9}}
		t.expectHeld("SetVisibility", true, true, false)(t.d.SetVisibility(t.ctx, hide))
		expect("Peek after SetVisibility", "a", 1)
		undo := q.settleRequest(msgs...)
		undo.Note = &driver.Note{Text: "b", ReadCount: 9}
		t.expectHeld("Unread", true, true, false)(t.d.Unread(t.ctx, undo))
		expect("Peek after Unread", "b", 0)
		q.expectReads("once", "twice")
		for _, text := range []string{"b", ""} {
			hide.Note = &driver.Note{Text: text}
			t.expectHeld("SetVisibility", true, true, false)(t.d.SetVisibility(t.ctx, hide))
			expect("Peek after SetVisibility with the same or an empty text", text, 1)
			if text == "" {
				q.writeNote("to be emptied", forever, msgs[:2]...)
			}
			undo.Note = hide.Note
			t.expectHeld("Unread", true, true, false)(t.d.Unread(t.ctx, undo))
			expect("Peek after Unread with the same or an empty text", text, 0)
			q.expectReads("once", "twice")
		}
	},
}, {
	name:      "notes/belong_to_one_copy",
	statement: "A note is on one queue's copy of a message: not on a published twin, a moved copy, or a later message with the same ID.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q, twin, features := t.queue(), t.queue(), t.d.Features()
		if topic := uniqueName(); features.Topics {
			t.subscribe(queue.Subscription{Topic: topic, Queue: q.Name()})
			t.subscribe(queue.Subscription{Topic: topic, Queue: twin.Name()})
			t.ok(t.c.Publish(t.ctx, topic, plain("a", "b")...), "Publish")
		} else {
			q.send("a", "b")
			twin.send("a", "b")
		}
		msgs := q.driverRead(2)
		q.writeNote("mine", forever, msgs...)
		n := 2
		if features.Move {
			t.moveOne(t.d, q, twin, msgs[1])
			n++
		}
		for _, m := range twin.driverRead(n) {
			t.expectNote("Read of another queue", m, nil)
		}
		twin.expectRetrying(0)
		q.drop()
		t.create(q.Name()).send("new")
		t.expectNote("Read of a queue that was created again", q.driverRead(1)[0], nil)
		q.expectRetrying(0)
	},
}, {
	name:      "notes/unread_can_delay",
	statement: "Unread with a delay gives back the read count, and keeps the message hidden for that long from now, even if its lease has lapsed.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("lapsed", "late", "soon")
		msgs := q.driverRead(3)
		q.driverRelease(msgs[0])
		q.waitUntil(q.now().Add(5 * tick))
		for i, delay := range []time.Duration{forever, forever, t.stretch(shortWait)} {
			req, before := q.settleRequest(msgs[i]), q.now()
			req.Delay = delay
			t.expectHeld("Unread", true)(t.d.Unread(t.ctx, req))
			m := q.get(msgs[i].ID)
			t.expectReadCount(m, 0)
			t.expectBetween("VisibleAt less the delay", m.VisibleAt.Add(-delay), before, q.now())
		}
		due := q.get(msgs[2].ID).VisibleAt
		m := q.awaitMessage()
		t.check(m.ID == msgs[2].ID && !m.VisibleAt.Add(tick-forever).Before(due), "message %q was delivered before its delay ended", m.Body)
		t.expectReadCount(m, 1)
		q.expectCounts(counts{Delayed: 2, InFlight: 1, Total: 3})
	},
}, {
	name:      "notes/peeks_lease_settles",
	statement: "With notes, SetVisibility and Archive accept the lease that Peek gives, even for a message that was never read.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(delayed("hidden", 0), delayed("shown", forever), delayed("archived", 0), delayed("archived while delayed", forever))
		msgs := q.driverPeek()
		q.writeNote("later", forever, msgs[0])
		q.driverRelease(msgs[1])
		t.expectHeld("Archive with Peek's leases", true, true)(t.d.Archive(t.ctx, q.settleRequest(msgs[2:]...)))
		t.expectNote("Peek", q.driverPeek()[0], &driver.Note{Text: "later"})
		q.expectCounts(counts{Visible: 1, Delayed: 1, Total: 4})
		q.expectRetrying(0)
		t.expectReadCount(q.expectReads("shown")[0], 1)
		t.expectReadCount(q.expectArchived("archived", "archived while delayed")[0], 0)
	},
}, {
	name:      "notes/read_gives_the_former_visibility",
	statement: "With notes, Read reports in ReadyAt the visibility time that each message had before.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		q.put(delayed("a", 0), delayed("b", 10*tick))
		for range 2 {
			before := q.driverPeek()
			q.waitUntil(before[1].VisibleAt.Add(5 * tick))
			msgs := q.driverRead(2)
			for i, m := range msgs {
				t.sameTime("ReadyAt", m.ReadyAt, before[i].VisibleAt)
			}
			q.driverRelease(msgs...)
		}
	},
}, {
	name:      "notes/follow_the_transaction",
	statement: "A note or an Unread in a transaction takes effect with its commit, and not at all after a rollback.",
	needs:     canNotes | canTx,
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("noted", "undone")
		msgs := q.driverRead(2)
		work := func() *txn {
			tx, note := t.begin(), &driver.Note{Text: "n"}
			hide := driver.SetVisibilityRequest{Queue: q.Name(), Leases: leases(msgs[0]), Visibility: forever, Note: note, Tx: tx.Tx.Tx}
			t.expectHeld("SetVisibility in a transaction", true)(t.d.SetVisibility(t.ctx, hide))
			undo := driver.SettleRequest{Queue: q.Name(), Leases: leases(msgs[1]), Note: note, Tx: tx.Tx.Tx}
			t.expectHeld("Unread in a transaction", true)(t.d.Unread(t.ctx, undo))
			return tx
		}
		q.unchangedBy("a transaction that was rolled back", func() { work().rollback() })
		for _, m := range q.driverPeek() {
			t.expectNote("Peek after a rollback", m, nil)
		}
		work().commit()
		for i, m := range q.driverPeek() {
			t.expectNote("Peek after a commit", m, &driver.Note{Text: "n", ReadCount: 1 - i})
		}
		t.expectReadCount(q.expectReads("undone")[0], 1)
	},
}}

// writeNote hides messages with a note, by calling the driver directly.
func (q *fixture) writeNote(text string, visibility time.Duration, msgs ...driver.Message) {
	req := driver.SetVisibilityRequest{Queue: q.Name(), Leases: leases(msgs...), Visibility: visibility, Note: &driver.Note{Text: text}}
	q.t.expectHeld("SetVisibility with a note", each(msgs, func(driver.Message) bool { return true })...)(q.t.d.SetVisibility(q.t.ctx, req))
}

func (t *ruleRun) expectNote(what string, m driver.Message, want *driver.Note) {
	show := func(n *driver.Note) string {
		if n == nil {
			return "no note"
		}
		return fmt.Sprintf("the note %.30q (%d bytes) at read count %d", n.Text, len(n.Text), n.ReadCount)
	}
	same := m.Note == want || m.Note != nil && want != nil && *m.Note == *want
	t.check(same, "%s gave message %.30q with %s, want %s", what, m.Body, show(m.Note), show(want))
}
