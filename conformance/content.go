package conformance

import (
	"bytes"
	"maps"
	"strings"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

var contentRules = []rule{{
	name:      "content/body_is_exact",
	statement: "A body comes back byte for byte, be it empty, binary or bad UTF-8.",
	run: func(t *ruleRun) {
		every := make([]byte, 256)
		for i := range every {
			every[i] = byte(i)
		}
		t.roundTrip(append(plain(
			"", "\x00", "a\x00b\x00", "\xff\xfe", "\xed\xa0\x80", "\xef\xbb\xbfmark", string(every),
			" padded \t\r\n ", "😀 é e\u0301", `'; DROP TABLE t; -- \' ? $1 %s`, `\x00ff`, "aGVsbG8=",
			strings.Repeat("over 64 KiB \xf0", 6000),
		), queue.Outgoing{}))
	},
}, {
	name:      "content/json_keeps_its_spelling",
	statement: "A JSON body comes back in the spelling in which it was sent.",
	run: func(t *ruleRun) {
		t.roundTrip(plain(
			`{"b":1,"a":2}`, `{"a": 2, "b": 1}`, "{ \"a\" :\t[ 1 , 2 ] }\n", `{"a":1,"a":2}`, `[1.0,1e2,-0,1E+2,0.10]`,
			`123456789012345678901234567890`, `1e999999`, `null`, `true`, `""`, `"text"`, `[]`, `{}`, `["a\/b","\u00e9","<&>"]`,
			`{"nul":"\u0000"}`, `"\ud800"`, `"\ud83d\ude00"`, "\"\xff\"", `{"cut":`, `{"body":"aGk=","oneq":1}`,
			strings.Repeat("[", 200)+strings.Repeat("]", 200),
		))
	},
}, {
	name:      "content/headers_are_exact",
	statement: "Headers come back exactly, and their keys are case-sensitive.",
	run: func(t *ruleRun) {
		t.roundTrip(each([]map[string]string{
			nil,
			{},
			{"key": "lower", "Key": "title", "KEY": "upper", "key" + " ": "padded"},
			{"empty": "", "space": " ", "lines": "a\r\nb\t\x01\x7f\u2028"},
			{"é": "composed", "e\u0301": "decomposed", "e": "bare", "😀": "\U0010ffff\ufffd"},
			{"n": "007", "f": "1.0", "t": "true", "null": "null", "json": `{"a": 1}`, "0": "[]"},
			{`"`: `\`, `'; --`: `\u0000`, "a=b&c": "%00", "$.a": "a/b", "a,b": "{x}"},
			{"priority": "critical", "id": "1", "body": "b", "oneq": "not reserved", "x-oneq-y": "nor this"},
		}, func(h map[string]string) queue.Outgoing { return queue.Outgoing{Body: []byte("h"), Headers: h} }))
	},
}, {
	name:      "content/fields_are_kept",
	statement: "A message keeps its ID, priority and enqueue time from one Read to the next.",
	run: func(t *ruleRun) {
		q := t.queue()
		before := q.now()
		id := q.put(fullMessage("a"))[0]
		stored, after := q.queued(), q.now()
		t.sameContents("Peek", stored, []queue.Outgoing{fullMessage("a")})
		t.expectBetween("EnqueuedAt", stored[0].EnqueuedAt, before, after)
		t.expectBetween("VisibleAt of a message with no delay", stored[0].VisibleAt, before, after)
		for range 2 {
			t.pause()
			m := q.takeOne()
			t.sameContent("Read", m, fullMessage("a"))
			t.sameTime("EnqueuedAt after a Read", m.EnqueuedAt, stored[0].EnqueuedAt)
			t.check(m.ID == id, "Send gave ID %d, and Read %d", id, m.ID)
			t.check(m.ArchivedAt.IsZero() && m.Failure == nil, "a queued message has ArchivedAt %v and Failure %v", m.ArchivedAt, m.Failure)
			q.release(m)
		}
	},
}, {
	name:      "content/requests_are_not_shared",
	statement: "The store neither changes nor keeps a slice or map that it was given.",
	run: func(t *ruleRun) {
		q, want := t.queue(), fullMessage("a")
		out := []driver.Outgoing{{Body: bytes.Clone(want.Body), Headers: maps.Clone(want.Headers), Priority: want.Priority}}
		_, err := t.d.Send(t.ctx, driver.SendRequest{Queue: q.Name(), Messages: out})
		t.ok(err, "the driver's Send")
		t.check(bytes.Equal(out[0].Body, want.Body) && maps.Equal(out[0].Headers, want.Headers),
			"Send changed its request to %q and %q", out[0].Body, out[0].Headers)
		overwrite(out[0].Body, out[0].Headers)
		out[0] = driver.Outgoing{}
		t.sameContent("Read, after the sender reused its buffers,", q.takeOne(), want)
	},
}, {
	name:      "content/results_are_not_shared",
	statement: "The caller may write and append to what it was given, and no other message changes.",
	run: func(t *ruleRun) {
		q, sent := t.queue(), []queue.Outgoing{fullMessage("a"), fullMessage("b"), fullMessage("c")}
		q.put(fullMessage("a"), fullMessage("b"), fullMessage("c"))
		checkAndOverwrite := func(what string, msgs []driver.Message) {
			t.check(len(msgs) == len(sent), "%s gave %d messages, want %d", what, len(msgs), len(sent))
			for i, m := range msgs {
				t.sameContent(what+", after the caller wrote to earlier results,", queue.Message{Body: m.Body, Headers: m.Headers, Priority: m.Priority}, sent[i])
				overwrite(m.Body[:cap(m.Body)], m.Headers)
			}
		}
		checkAndOverwrite("Peek", q.driverPeek())
		claimed := q.driverRead(len(sent))
		checkAndOverwrite("Read", claimed)
		checkAndOverwrite("Peek", q.driverPeek())
		t.expectHeld("Archive", true, true, true)(t.d.Archive(t.ctx, q.settleRequest(claimed...)))
		for range 2 {
			msgs, err := peekAll(t, driver.PeekRequest{Queue: q.Name(), Archived: true, Max: 10})
			t.ok(err, "the driver's Peek")
			checkAndOverwrite("Peek of the archive", msgs)
		}
	},
}}

// roundTrip checks that the messages come back unchanged from Peek, Read and the
// archive. It sends them both as one batch and one by one, because a driver may have
// separate code for each case.
func (t *ruleRun) roundTrip(out []queue.Outgoing) {
	q := t.queue()
	q.put(out...)
	for _, o := range out {
		_, err := q.Send(t.ctx, o)
		t.ok(err, "Send")
	}
	out = append(out, out...)
	if t.store.Reopens {
		t.restart(q)
	}
	t.sameContents("Peek", q.queued(), out)
	msgs := q.take(len(out))
	t.sameContents("Read", msgs, out)
	q.archive(msgs...)
	t.sameContents("Peek of the archive", q.archived(), out)
}

func overwrite(body []byte, headers map[string]string) {
	for i := range body {
		body[i] = '#'
	}
	for key := range headers {
		headers[key] = "scribbled"
	}
}
