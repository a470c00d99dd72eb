package postgres_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// awkward returns messages that could break the line-based encoding of a batch, or be
// taken for array syntax. Some have no headers, including the first and the last.
func awkward() []queue.Outgoing {
	texts := []string{
		`1`, "\n", "", "\n\n", "a\r\nb\n", `NULL`, `null`, `\N`, `\`, `{"a","b"}`, `'; --$1`, "\x01\x1f\x7f", "é\u0085\u2028😀\uffff",
		"{\n\t\"zebra\": \"é, a run worth copying: \\n\",\r\n\t\"é\": [1E+2, -0.0, 1.10e-3],\n\t\"a\": \"\\u00e9\\ud83d\\ude00\\/\"\n}\n",
		`{"k":"the first of two equal keys","\u006b":"the last of two equal keys"}`,
		`{"oneq-body": "text:0:"}`, `"\u0000"`, `"\ud800"`, strings.Repeat("[\n", 256) + strings.Repeat("]", 256),
	}
	var msgs []queue.Outgoing
	for _, text := range texts {
		body := []byte(text)
		msgs = append(msgs, queue.Outgoing{Body: body}, queue.Outgoing{Body: body, Headers: map[string]string{"k" + text: text}})
	}
	return append(msgs, queue.Outgoing{Body: []byte("\x00\n\xff")}, queue.Outgoing{Body: []byte(`2`)})
}

func (f *fixture) wantMessages(what string, got []queue.Message, want []queue.Outgoing) {
	f.Helper()
	if len(got) != len(want) {
		f.Fatalf("%s: got %d messages, want %d", what, len(got), len(want))
	}
	for i, m := range got {
		if !bytes.Equal(m.Body, want[i].Body) || !maps.Equal(m.Headers, want[i].Headers) {
			f.Errorf("%s: %.80q with %.80q came back as %.80q with %.80q", what, want[i].Body, want[i].Headers, m.Body, m.Headers)
		}
	}
}

// encodedURL makes a database that has the encoding, beside the fixture's.
func (f *fixture) encodedURL(encoding string) string {
	f.Helper()
	u, err := url.Parse(f.url)
	f.check(err)
	u.Path += "_encoded"
	f.exec(fmt.Sprintf("CREATE DATABASE %q TEMPLATE template0 LOCALE 'C' ENCODING '%s'", u.Path[1:], encoding))
	f.Cleanup(func() { f.exec(fmt.Sprintf("DROP DATABASE %q WITH (FORCE)", u.Path[1:])) })
	return u.String()
}

func TestNoMessageShiftsOrAltersItsBatch(t *testing.T) {
	for _, c := range []struct{ encoding, mode string }{{"UTF8", "simple_protocol"}, {"SQL_ASCII", "cache_statement"}} {
		t.Run(c.encoding, func(t *testing.T) {
			f := newFixture(t, withOption(setUp(t).encodedURL(c.encoding), "default_query_exec_mode="+c.mode))
			q, dead, msgs := f.create("jobs"), f.create("dead"), awkward()
			_, err := f.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: "dead"})
			f.check(err)

			_, err = q.SendBatch(f.ctx, msgs)
			f.check(err)
			f.wantMessages("sent", f.read(q, 1000), msgs)

			tx, err := testserver.DB(t, f.url).BeginTx(f.ctx, nil)
			f.check(err)
			_, err = q.With(queue.SQLTx(tx)).SendBatch(f.ctx, msgs)
			f.check(err)
			f.wantMessages("in a transaction", f.read(q.With(queue.SQLTx(tx)), 1000), msgs)
			f.check(tx.Rollback())

			f.check(f.client.Publish(f.ctx, "news", msgs...))
			_, err = q.Redrive(f.ctx, queue.RedriveOptions{DeadLetter: "dead"})
			f.check(err)
			f.wantMessages("published and moved", f.read(q, 1000), msgs)
			f.wantRead(dead, 1)
		})
	}
}
