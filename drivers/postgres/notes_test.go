package postgres_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
)

func (f *fixture) get(id int64) driver.Message {
	f.Helper()
	res, err := f.driver.Peek(f.ctx, driver.PeekRequest{Queue: "jobs", After: id - 1, Max: 1, Exact: true})
	f.check(err)
	if len(res.Messages) != 1 {
		f.Fatalf("the queue jobs has no message %d", id)
	}
	return res.Messages[0]
}

func TestANoteKeepsTheHeadersThatAnotherProgramWrote(t *testing.T) {
	f := setUp(t)
	f.create("jobs")
	for i, c := range []struct{ headers, kept string }{
		{`NULL`, `{}`},
		{`'null'`, `{}`},
		{`'{"a": [1, {"b": 2}], "c": "d"}'`, `{"a": [1, {"b": 2}], "c": "d"}`},
		{`'{"oneq-note": {"x": 1}}'`, `{}`},
		{`'[1, 2]'`, `{"oneq-headers": [1, 2]}`},
		{`'"text"'`, `{"oneq-headers": "text"}`},
	} {
		id := int64(i + 1)
		f.exec("INSERT INTO pgmq.q_jobs (vt, message, headers) VALUES (now(), '1', " + c.headers + ")")
		read, err := f.driver.Read(f.ctx, driver.ReadRequest{Queue: "jobs", Max: 1, Visibility: time.Hour})
		f.check(err)
		before := read.Messages[0]
		leases := []driver.Lease{before.Lease}
		for _, text := range []string{"first", `it's: "\`} {
			_, err := f.driver.SetVisibility(f.ctx, driver.SetVisibilityRequest{Queue: "jobs", Leases: leases, Visibility: time.Hour, Note: &driver.Note{Text: text}})
			f.check(err)
			got, want := f.get(id), &driver.Note{Text: text, ReadCount: 1}
			if before.Note != nil || !reflect.DeepEqual(got.Note, want) || !reflect.DeepEqual(got.Headers, before.Headers) {
				t.Errorf("headers %s: %+v became %+v with note %+v", c.headers, before, got, got.Note)
			}
		}
		f.want("the other headers", c.kept, "SELECT (headers - 'oneq-note')::text FROM pgmq.q_jobs WHERE msg_id = $1", id)
	}

	f.exec("INSERT INTO pgmq.q_jobs (read_ct, vt, message, headers) SELECT read_ct, vt, message, headers FROM pgmq.q_jobs WHERE msg_id = 1")
	if forwarded := f.get(7); forwarded.Note != nil {
		t.Errorf("a message with another's headers has the note %+v", forwarded.Note)
	}
	m, err := f.driver.Metrics(f.ctx, driver.MetricsRequest{Queue: "jobs"})
	if f.check(err); m.InFlight != 7 || m.Retrying != 6 {
		t.Errorf("%d in flight and %d retrying, want 7 and 6", m.InFlight, m.Retrying)
	}
}
