package conformance

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// These repeat the core's limits instead of importing them, so that an accidental
// change to a limit fails a rule.
const (
	maxName       = 47
	maxBody       = 8 << 20
	maxHeaders    = 64 << 10
	maxCoreHeader = 16 << 10
	maxBatchLen   = 10_000
	maxBatchBytes = 64 << 20
	tenYears      = 3652 * 24 * time.Hour
)

var limitRules = []rule{{
	name:      "limits/largest_batch_fits",
	statement: "A batch of 64 MiB is stored and comes back exactly, and a Read, or a Peek of the queue or its archive, ends once its bodies reach that size, whatever their priorities. It never passes over a large body to take a smaller one. A Read that ends so sets More, whatever the priority of the next message.",
	run: func(t *ruleRun) {
		const n = maxBatchBytes / maxBody
		q, data := t.queue(), randomBytes(maxBody+n)
		out := make([]queue.Outgoing, n+1)
		for i := range out {
			out[i].Body = data[i : i+maxBody]
		}
		// The limit is on the whole result, and no single priority reaches it.
		for i := range 3 {
			out[i].Priority = queue.High
		}
		// A result that starts after the first message reaches the limit exactly. One that starts
		// with it has no room for the eighth large body, but has room for the last two messages.
		q.put(withPriority("first", queue.High))
		first := q.takeOne()
		sent := slices.Concat([]int64{first.ID}, q.put(out[:n]...), q.put(out[n]), q.put(withPriority("small", queue.Normal), withPriority("last", queue.Low)))
		peeked := len(q.page(queue.PeekOptions{After: first.ID, Max: n + 1}))
		t.check(peeked > 0 && peeked <= n, "one Peek gave %d bodies of 8 MiB, want 1 to %d", peeked, n)
		msgs := q.read(n+1, forever)
		t.check(len(msgs) <= n, "one Read gave %d bodies of 8 MiB, want at most %d", len(msgs), n)
		msgs = append(msgs, q.take(n+1-len(msgs))...)
		t.sameContents("Read", msgs, out)
		q.expectPageWithoutGap(false, sent)
		for _, batch := range [][]queue.Message{{first}, msgs, q.take(2)} {
			q.release(batch...)
			t.pause()
		}
		// driverRead checks More. This result ends between two messages of one priority.
		all := q.driverRead(len(sent))
		got := each(all, func(m driver.Message) int64 { return m.ID })
		t.check(slices.Equal(got[n+2:], sent[n+2:]), "Read passed over a large body: it gave the IDs %v, want %v", got, sent)
		// This one reaches the limit exactly, with the last message of a priority, and leaves one small message.
		q.driverRelease(slices.Concat(all[1:n+1], all[n+3:])...)
		all = slices.Concat(all[:1], all[n+1:n+3], q.driverRead(n+1))
		t.expectHeld("Archive", slices.Repeat([]bool{true}, len(all))...)(t.d.Archive(t.ctx, q.settleRequest(all...)))
		q.expectPageWithoutGap(true, sent)
		res, err := t.d.Peek(t.ctx, driver.PeekRequest{Queue: q.Name(), Archived: true, After: first.ID, Max: n + 1})
		t.ok(err, "the driver's Peek")
		peeked = len(res.Messages)
		t.check(peeked > 0 && peeked <= n, "one Peek of the archive gave %d bodies of 8 MiB, want 1 to %d", peeked, n)
	},
}, {
	name:      "limits/every_body_is_counted",
	statement: "A body counts toward the 64 MiB of a Read or Peek also if its message has a key, a group or a note, is blocked, was read before, or is read in a transaction.",
	run: func(t *ruleRun) {
		// A result may have all but one of these messages, so one uncounted body shows.
		const n = maxBatchBytes/maxBody + 1
		q, features, body := t.queue(), t.d.Features(), randomBytes(maxBody)
		var heads, large []queue.Outgoing
		for _, name := range numbered("m", n) {
			m := queue.Outgoing{Body: body}
			if features.Keys {
				m.Key = name
			}
			if features.Groups {
				m.Group = name
				heads = append(heads, queue.Outgoing{Group: name})
			}
			large = append(large, m)
		}
		q.put(append(heads, large[0])...)
		q.put(large[1:]...)
		if features.Groups {
			q.expectLimitedPeek("blocked messages", false)
			q.remove(q.take(n)...)
		}
		msgs := q.expectLimitedRead("new messages", nil, n)
		msgs = append(msgs, q.driverRead(n-len(msgs))...)
		release := driver.SetVisibilityRequest{Queue: q.Name(), Leases: leases(msgs...)}
		if features.Notes {
			release.Note = &driver.Note{Text: "failed"}
		}
		allHeld := slices.Repeat([]bool{true}, n)
		t.expectHeld("SetVisibility", allHeld...)(t.d.SetVisibility(t.ctx, release))
		q.expectLimitedPeek("messages that were read before", false)
		if features.Tx {
			tx := t.begin()
			q.expectLimitedRead("messages in a transaction", tx.Tx.Tx, n)
			tx.rollback()
		}
		msgs = q.expectLimitedRead("messages that were read before", nil, n)
		msgs = append(msgs, q.driverRead(n-len(msgs))...)
		t.expectHeld("Archive", allHeld...)(t.d.Archive(t.ctx, q.settleRequest(msgs...)))
		q.expectLimitedPeek("archived messages", true)
	},
}, {
	name:      "limits/longest_batch_fits",
	statement: "10,000 messages can be sent, read, hidden, archived or deleted in one call.",
	run: func(t *ruleRun) {
		q, want := t.queue(), numbered("m", maxBatchLen)
		t.expectIncreasing("Send", q.send(want...)...)
		msgs := q.take(maxBatchLen)
		t.sameBodies("Read", msgs, want)
		q.release(msgs...)
		q.expectCounts(counts{Visible: maxBatchLen, Total: maxBatchLen})
		q.archive(msgs[1:]...)
		t.is(q.Delete(t.ctx, receipts(msgs)...), queue.ErrStaleReceipt, "Delete of one queued and many archived messages")
		q.expectQueued()
		n := q.prune(0)
		t.check(n == maxBatchLen-1, "the archive had %d messages, want %d", n, maxBatchLen-1)
	},
}, {
	name:      "limits/largest_message_fits",
	statement: "A body of 8 MiB with 64 KiB of headers is stored, read and archived exactly.",
	run: func(t *ruleRun) {
		q := t.queue()
		out := []queue.Outgoing{{Body: randomBytes(maxBody), Headers: fullHeaders()}}
		q.put(out...)
		msgs := q.take(1)
		t.sameContents("Read", msgs, out)
		q.archive(msgs...)
		t.sameContents("Peek of the archive", q.archived(), out)
	},
}, {
	name:      "limits/headers_fit_in_any_shape",
	statement: "64 KiB of headers fit as one long key, one long value or thousands of pairs, with 16 KiB of the core's on top.",
	run: func(t *ruleRun) {
		many := map[string]string{}
		for i := range maxHeaders / 16 {
			many[fmt.Sprintf("%08d", i)] = "\x01\"\\é<>&"
		}
		const coreKey = "oneq-conformance"
		topped := fullHeaders()
		topped[coreKey] = strings.Repeat("\x02", maxCoreHeader-len(coreKey))
		q := t.queue()
		for _, h := range []map[string]string{{strings.Repeat("k", maxHeaders): ""}, many, topped} {
			_, err := t.d.Send(t.ctx, driver.SendRequest{Queue: q.Name(), Messages: []driver.Outgoing{{Headers: h}}})
			t.ok(err, "the driver's Send")
			t.sameContent("Read", queue.Message{Headers: q.driverRead(1)[0].Headers}, queue.Outgoing{Headers: h})
		}
	},
}, {
	name:      "limits/ten_years_fit",
	statement: "A delay or visibility time of ten years is kept to the millisecond.",
	run: func(t *ruleRun) {
		q := t.queue()
		before := q.now()
		q.put(append(plain("leased", "extended"), delayed("delayed", tenYears))...)
		q.lease(1, tenYears)
		q.hide(tenYears, q.takeOne())
		if t.store.Reopens {
			t.restart(q)
		}
		q.expectNoneVisible()
		after := q.now()
		for _, m := range q.expectQueued("leased", "extended", "delayed") {
			t.expectBetween("VisibleAt of "+string(m.Body)+", less ten years,", m.VisibleAt.Add(-tenYears), before, after)
		}
	},
}, {
	name:      "limits/excess_is_refused_whole",
	statement: "Input over a limit gives ErrTooLarge, and bad input ErrInvalid, and nothing of its batch is stored.",
	run: func(t *ruleRun) {
		q, big := t.queue(), make([]byte, maxBody+1)
		refused := func(what string, want error, out ...queue.Outgoing) {
			_, err := q.SendBatch(t.ctx, append(plain("good"), out...))
			t.is(err, want, "Send of "+what)
		}
		refused("a body over 8 MiB", queue.ErrTooLarge, queue.Outgoing{Body: big})
		refused("headers over 64 KiB", queue.ErrTooLarge, queue.Outgoing{Headers: map[string]string{"k": strings.Repeat("v", maxHeaders)}})
		refused("10,001 messages", queue.ErrTooLarge, make([]queue.Outgoing, maxBatchLen)...)
		refused("a batch over 64 MiB", queue.ErrTooLarge, slices.Repeat([]queue.Outgoing{{Body: big[:maxBody]}}, maxBatchBytes/maxBody)...)
		for _, h := range []map[string]string{{"": "v"}, {"k\x00": "v"}, {"k": "\x00"}, {"\xff": "v"}, {"k": "\xed\xa0\x80"}, {"oneq-k": "v"}} {
			refused(fmt.Sprintf("the headers %q", h), queue.ErrInvalid, queue.Outgoing{Headers: h})
		}
		refused("a sixth priority", queue.ErrInvalid, withPriority("m", queue.Critical+1))
		const tooLong = tenYears + 7*24*time.Hour
		_, sendErr := q.Send(t.ctx, delayed("m", tooLong))
		_, readErr := q.Read(t.ctx, queue.ReadOptions{Visibility: tooLong})
		t.check(isRefusal(sendErr) && isRefusal(readErr), "a delay and a visibility time over ten years gave the errors %v and %v", sendErr, readErr)
		q.expectCounts(counts{})
	},
}}

// expectPageWithoutGap checks that one Peek of the driver gives the first of these IDs, however few.
func (q *fixture) expectPageWithoutGap(archived bool, ids []int64) {
	res, err := q.t.d.Peek(q.t.ctx, driver.PeekRequest{Queue: q.Name(), Archived: archived, Max: len(ids)})
	q.t.ok(err, "the driver's Peek")
	got := each(res.Messages, func(m driver.Message) int64 { return m.ID })
	q.t.check(len(got) > 0 && slices.Equal(got, ids[:len(got)]), "one Peek with Archived = %v gave the IDs %v, want the start of %v", archived, got, ids)
}

// expectLimitedRead makes one Read of n visible messages, whose bodies are too large for one result.
func (q *fixture) expectLimitedRead(what string, tx driver.Tx, n int) []driver.Message {
	res, err := q.t.d.Read(q.t.ctx, driver.ReadRequest{Queue: q.Name(), Max: n, Visibility: forever, Tx: tx})
	q.t.ok(err, "the driver's Read")
	q.t.expectWithinResultLimit("Read of "+what, res.Messages)
	q.t.check(res.More, "one Read of %s gave %d of %d, and did not set More", what, len(res.Messages), n)
	return res.Messages
}

// expectLimitedPeek makes one Peek of messages whose bodies are too large for one result.
func (q *fixture) expectLimitedPeek(what string, archived bool) {
	res, err := q.t.d.Peek(q.t.ctx, driver.PeekRequest{Queue: q.Name(), Archived: archived, Max: maxBatchLen})
	q.t.ok(err, "the driver's Peek")
	q.t.expectWithinResultLimit("Peek of "+what, res.Messages)
}

// expectWithinResultLimit checks that a result has a message, and none after the body that reaches the limit.
func (t *ruleRun) expectWithinResultLimit(what string, msgs []driver.Message) {
	t.check(len(msgs) > 0, "one %s gave none", what)
	var size int
	for _, m := range msgs[:len(msgs)-1] {
		size += len(m.Body)
	}
	t.check(size < maxBatchBytes, "one %s went on after %d MiB of bodies", what, size>>20)
}
