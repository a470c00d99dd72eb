package conformance

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// ownershipRules find content that is changed, or shared with the caller, only at some sizes or in some calls.
var ownershipRules = []rule{{
	name:      "ownership/messages_of_every_size_are_copied",
	statement: "Bodies and headers of every size are exact and shared with nobody, through Send, Publish, Move, Read, Peek and the archive.",
	run: func(t *ruleRun) {
		q, features, want := t.queue(), t.d.Features(), messagesOfEverySize()
		t.lend("Send", want, func(out []driver.Outgoing) { q.driverSend(out...) })
		msgs := q.expectOwnCopies(want)
		if features.Move {
			to := t.queue()
			t.lend("Move", want, func(out []driver.Outgoing) { t.settleAll(q.mover(to, out...), msgs...) })
			q, msgs = to, to.expectOwnCopies(want)
		}
		t.settleAll(q.archiver(), msgs...)
		t.restartIfPossible(q)
		for range 2 {
			msgs, err := peekAll(t, driver.PeekRequest{Queue: q.Name(), Archived: true, Max: 7})
			t.ok(err, "the driver's Peek")
			t.checkAndOverwrite("Peek of the archive", msgs, want)
		}
		if features.Topics {
			topic, subs := t.topic("", "")
			t.lend("Publish", want, func(out []driver.Outgoing) { t.driverPublish(topic, out...) })
			// A store may keep one copy of a large body, which must outlast the first queue.
			subs[0].expectOwnCopies(want)
			subs[0].drop()
			t.checkAndOverwrite("Read", subs[1].driverRead(len(want)), want)
		}
	},
}, {
	name:      "ownership/notes_are_copied",
	statement: "A note of any size is exact, and shared with no request, result or other message.",
	needs:     canNotes,
	run: func(t *ruleRun) {
		q := t.queue()
		q.send("a", "b")
		msgs := q.driverRead(2)
		for i, size := range []int{1, 255, 256, 257, 1023, 1025, maxNote - 1, maxNote} {
			text := strings.Repeat("n", size-1) + " "
			given := &driver.Note{Text: text}
			t.settleAll([]leaseCall{q.hider(0, given), q.unreader(0, given)}[i%2], msgs...)
			t.check(*given == driver.Note{Text: text}, "the note of a request was changed, to the read count %d", given.ReadCount)
			*given = driver.Note{Text: "scribbled"}
			want := &driver.Note{Text: text, ReadCount: msgs[0].ReadCount - i%2}
			checkAndOverwrite := func(what string, got []driver.Message) []driver.Message {
				for _, m := range got {
					t.expectNote(what+", after the caller wrote to earlier notes,", m, want)
					*m.Note = driver.Note{Text: "scribbled"}
				}
				return got
			}
			checkAndOverwrite("Peek", q.driverPeek())
			msgs = checkAndOverwrite("Read", q.driverRead(2))
			checkAndOverwrite("Peek", q.driverPeek())
		}
	},
}, {
	name:      "ownership/records_are_copied",
	statement: "A record of any size is exact, and shared with no request or listing, cached or not.",
	needs:     canRecords,
	run: func(t *ruleRun) {
		r := t.queue().records()
		var want []driver.Record
		for _, size := range []int{1, 255, 256, 4097, 1<<16 - 1, 1 << 16, maxRecordValue} {
			rec := driver.Record{Name: fmt.Sprint("r", size), Value: randomBytes(size), Version: int64(size) << 32}
			want = append(want, rec)
			rec.Value = bytes.Clone(rec.Value)
			r.expectSwap(true, rec, 0)
			clear(rec.Value)
		}
		for _, req := range []driver.PeekRequest{{}, {MaxAge: forever}, {MaxAge: forever}, {}} {
			got := r.list(req).Records
			t.sameRecords("a listing, after the caller wrote to earlier ones,", got, want...)
			for _, rec := range got {
				overwrite(rec.Value[:cap(rec.Value)], nil)
			}
			clear(got)
		}
	},
}, {
	name:      "ownership/keys_are_copied",
	statement: "A driver neither keeps a request's key, nor removes the key's header from the caller's map.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		withKey := func(body string, key driver.Key) driver.Outgoing {
			headers := map[string]string{driver.KeyHeader: key.Name, driver.KeyHeader + "s": "kept"}
			return driver.Outgoing{Body: []byte(body), Headers: headers, Key: &key}
		}
		// The duplicate comes first, so that filtering the request in place shows.
		t.lend("Send", []driver.Outgoing{withKey("holder", driver.Key{Name: "k"})}, func(out []driver.Outgoing) { q.driverSend(out...) })
		t.lend("Send", []driver.Outgoing{withKey("duplicate", driver.Key{Name: "k", Replace: true}), withKey("optional", driver.Key{Name: "k", Optional: true})},
			func(out []driver.Outgoing) { q.driverSend(out...) })
		q.expectKeys(10, "k")
		headers := q.expectDriverReads("holder", "optional")[1].Headers
		t.check(maps.Equal(headers, map[string]string{driver.KeyHeader + "s": "kept"}), "a message whose optional key was held has the headers %q", headers)
	},
}, {
	name:      "ownership/parts_of_a_result_are_apart",
	statement: "No two bodies, header maps, notes or record values of one result share memory or spare capacity, even if they are equal or empty.",
	run: func(t *ruleRun) {
		q, features := t.queue(), t.d.Features()
		var out []driver.Outgoing
		// Rising priorities make Read's order the reverse of the IDs.
		for i, body := range []string{"same", "same", "", "", "other"} {
			priority := driver.Lowest + driver.Priority(i)
			out = append(out,
				driver.Outgoing{Body: []byte(body), Priority: priority, Headers: map[string]string{"h": "same"}},
				driver.Outgoing{Body: []byte(body + body), Priority: priority})
		}
		q.driverSend(out...)
		if features.Notes {
			t.settleAll(q.hider(0, &driver.Note{Text: "same"}), q.driverRead(len(out))...)
		}
		t.expectMessagesApart("Peek", q.driverPeek())
		msgs := q.driverRead(len(out))
		t.expectMessagesApart("Read", msgs)
		t.settleAll(q.archiver(), msgs...)
		msgs, err := peekAll(t, driver.PeekRequest{Queue: q.Name(), Archived: true, Max: len(out)})
		t.ok(err, "the driver's Peek")
		t.expectMessagesApart("Peek of the archive", msgs)
		if !features.Records {
			return
		}
		r := q.records()
		for i, value := range []string{"same", "same", "other"} {
			r.expectSwap(true, newRecord(fmt.Sprint("r", i), value, 1), 0)
		}
		for _, req := range []driver.PeekRequest{{}, {MaxAge: forever}, {MaxAge: forever}} {
			t.expectBytesApart("a listing of records", each(r.list(req).Records, func(rec driver.Record) []byte { return rec.Value }))
		}
	},
}, {
	name:      "ownership/results_outlast_later_calls",
	statement: "A later call changes no earlier result, and writing to a result changes no later one.",
	run: func(t *ruleRun) {
		q, features := t.queue(), t.d.Features()
		first := q.driverSend(driverMessages("a", "b")...).IDs
		kept := slices.Clone(first)
		q.driverSend(driverMessages("c", "d")...)
		t.check(slices.Equal(first, kept), "a later Send changed the IDs of an earlier result from %v to %v", kept, first)
		msgs := q.driverRead(2)
		q.driverRead(2)
		q.driverPeek()
		t.sameBodies("an earlier Read, after later calls,", contents(msgs), []string{"a", "b"})
		held := t.expectOutcomes(q.deleter(), leases(msgs...), func(int) bool { return true }).Held
		t.expectOutcomes(q.deleter(), leases(msgs...), func(int) bool { return false })
		t.check(!slices.Contains(held, false), "a later Delete changed an earlier result to %v", held)

		expectFreshList(t, "List", func() ([]string, func()) {
			res, err := t.d.List(t.ctx, driver.ListRequest{})
			t.ok(err, "the driver's List")
			return each(res.Queues, func(i driver.QueueInfo) string { return i.Name }), func() { clear(res.Queues) }
		}, q.Name())
		if features.Topics {
			topic := q.ownTopic()
			expectFreshList(t, "Subscriptions", func() ([]string, func()) {
				res, err := t.d.Subscriptions(t.ctx, driver.SubscriptionsRequest{Topic: topic})
				t.ok(err, "the driver's Subscriptions")
				return each(res.Subscriptions, func(s driver.Subscription) string { return s.Queue }), func() { clear(res.Subscriptions) }
			}, q.Name())
			expectFreshList(t, "Publish", func() ([]string, func()) {
				queues := t.driverPublish(topic, driverMessages(uniqueName())...).Queues
				return queues, func() { clear(queues) }
			}, q.Name())
		}
	},
}}

// expectBytesApart fills each slice to its capacity with a byte of its own, and then checks that
// each still has only that byte. So it finds an overlap whichever slice lies first in memory.
func (t *ruleRun) expectBytesApart(what string, parts [][]byte) {
	own := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, cap(parts[i])) }
	for i, p := range parts {
		copy(p[:cap(p)], own(i))
	}
	for i, p := range parts {
		t.check(bytes.Equal(p[:cap(p)], own(i)), "in %s, the bytes of item %d, or their spare capacity, are shared with another item", what, i)
	}
}

// expectMessagesApart is expectBytesApart for bodies, headers and notes.
func (t *ruleRun) expectMessagesApart(what string, msgs []driver.Message) {
	t.expectBytesApart(what, each(msgs, func(m driver.Message) []byte { return m.Body }))
	for _, m := range msgs {
		if m.Headers != nil {
			m.Headers["owner"] = fmt.Sprint(m.ID)
		}
		if m.Note != nil {
			m.Note.Text = fmt.Sprint(m.ID)
		}
	}
	for _, m := range msgs {
		t.check(m.Headers == nil || m.Headers["owner"] == fmt.Sprint(m.ID), "in %s, message %d shares its headers with another", what, m.ID)
		t.check(m.Note == nil || m.Note.Text == fmt.Sprint(m.ID), "in %s, message %d shares its note with another", what, m.ID)
	}
}

// expectFreshList checks that a listing still has a name after the caller erased the listing before it.
func expectFreshList(t *ruleRun, method string, list func() (names []string, erase func()), want string) {
	for range 2 {
		names, erase := list()
		t.check(slices.Contains(names, want), "%s, after the caller wrote to an earlier result, gave %q, want %q", method, names, want)
		erase()
	}
}

// messagesOfEverySize returns messages on both sides of the sizes at which a driver is likely
// to change how it stores a body or headers.
func messagesOfEverySize() []driver.Outgoing {
	data := randomBytes(1<<20 + 64)
	var out []driver.Outgoing
	add := func(size int, headers map[string]string) {
		// The first byte keeps a short body from being JSON, which a store may respell.
		body := append([]byte{0xff}, data[len(out):][:size-1]...)
		out = append(out, driver.Outgoing{Body: body, Headers: headers})
	}
	for _, size := range []int{1 << 7, 1 << 8, 1 << 10, 1 << 12, 1 << 14, 1 << 15, 1 << 16} {
		add(size-1, nil)
		add(size, map[string]string{"h": strings.Repeat("v", size-2) + " "})
		add(size+1, map[string]string{strings.Repeat("k", size/2): "v"})
	}
	add(1<<20+1, nil)
	for _, pairs := range []int{9, 65, overEightBits, overThousand} {
		headers := map[string]string{}
		for _, key := range numbered("h", pairs) {
			headers[key] = key
		}
		add(1, headers)
	}
	// A store that compresses must shrink the first, and not take the others for its own work.
	return append(out, driverMessages(strings.Repeat("\x00", 1<<17), "\x1f\x8b\x08\x00gzip", "\x28\xb5\x2f\xfdzstd", "\x78\x9czlib")...)
}

// lend gives call a copy of the messages, checks that call leaves the copy unchanged, and then overwrites it.
func (t *ruleRun) lend(method string, msgs []driver.Outgoing, call func([]driver.Outgoing)) {
	out := each(msgs, func(m driver.Outgoing) driver.Outgoing {
		m.Body, m.Headers = bytes.Clone(m.Body), maps.Clone(m.Headers)
		if m.Key != nil {
			m.Key = new(*m.Key)
		}
		return m
	})
	call(out)
	for i, m := range out {
		t.check(reflect.DeepEqual(m, msgs[i]), "%s changed message %d of its request", method, i)
		overwrite(m.Body, m.Headers)
		if m.Key != nil {
			*m.Key = driver.Key{Name: "scribbled", Replace: true}
		}
	}
	clear(out)
}

// expectOwnCopies peeks at and reads the queue's messages, and overwrites each result.
func (q *fixture) expectOwnCopies(want []driver.Outgoing) []driver.Message {
	q.t.checkAndOverwrite("Peek", q.driverPeek(), want)
	msgs := q.driverRead(len(want))
	q.t.checkAndOverwrite("Read", msgs, want)
	q.t.checkAndOverwrite("Peek", q.driverPeek(), want)
	return msgs
}

func (t *ruleRun) checkAndOverwrite(what string, msgs []driver.Message, want []driver.Outgoing) {
	t.check(len(msgs) == len(want), "%s gave %d messages, want %d", what, len(msgs), len(want))
	for i, m := range contents(msgs) {
		t.sameContent(what+", after the caller wrote to its requests and earlier results,", m, queue.Outgoing{Body: want[i].Body, Headers: want[i].Headers})
		clear(m.Body[:cap(m.Body)])
		if clear(m.Headers); m.Headers != nil {
			m.Headers["scribbled"] = "over"
		}
	}
}
