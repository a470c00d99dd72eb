package mysql_test

import (
	"maps"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
)

// The server itself edits a note into the stored headers, so its character set and SQL mode
// could change the result. Friendica's jobs are outside the conformance suite.
func TestNotesOnBothTablesUnderUnusualSessions(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "friendica=true")
	d := e.driverAt(withOptions(e.url, "character_set_connection=utf16&sql_mode=ANSI&sql_safe_updates=1"))
	for _, name := range []string{"jobs", "Notifier"} {
		e.queue(name)
		headers := map[string]string{"a": "", "z": "é"}
		_, err := d.Send(e.ctx(), driver.SendRequest{Queue: name, Messages: []driver.Outgoing{{Body: []byte("[]"), Headers: headers}}})
		e.ok(err)
		read := func() []driver.Lease {
			res, err := d.Read(e.ctx(), driver.ReadRequest{Queue: name, Max: 1, Visibility: time.Hour})
			if e.ok(err); len(res.Messages) != 1 {
				t.Fatalf("read %d messages of %s", len(res.Messages), name)
			}
			return []driver.Lease{res.Messages[0].Lease}
		}
		hide := func(leases []driver.Lease, visibility time.Duration, note *driver.Note) {
			_, err := d.SetVisibility(e.ctx(), driver.SetVisibilityRequest{Queue: name, Leases: leases, Visibility: visibility, Note: note, NoWait: true})
			e.ok(err)
		}
		first := read()
		want := func(step string, note driver.Note, retrying int64) {
			t.Helper()
			page, err := d.Peek(e.ctx(), driver.PeekRequest{Queue: name, After: first[0].ID - 1, Max: 1, Exact: true})
			e.ok(err)
			m, err := d.Metrics(e.ctx(), driver.MetricsRequest{Queue: name})
			e.ok(err)
			if got := page.Messages[0]; got.Note == nil || *got.Note != note || !maps.Equal(got.Headers, headers) || m.Retrying != retrying {
				t.Fatalf("%s, %s: note %+v, headers %q and %d retrying, want %+v, %q and %d", name, step, got.Note, got.Headers, m.Retrying, note, headers, retrying)
			}
		}
		hide(first, time.Hour, &driver.Note{Text: "it's 1 ✓"})
		want("after a failure", driver.Note{Text: "it's 1 ✓", ReadCount: 1}, 1)
		hide(first, 0, nil)
		second := read()
		want("while it runs again", driver.Note{Text: "it's 1 ✓", ReadCount: 1}, 0)
		_, err = d.Unread(e.ctx(), driver.SettleRequest{Queue: name, Leases: second, Delay: time.Hour})
		e.ok(err)
		want("after that Read is undone", driver.Note{Text: "it's 1 ✓", ReadCount: 1}, 1)
		_, err = d.Unread(e.ctx(), driver.SettleRequest{Queue: name, Leases: first, Delay: time.Hour, Note: &driver.Note{}})
		e.ok(err)
		want("after a snooze", driver.Note{}, 0)
		if m := e.metrics(e.queue(name)); m.Delayed != 1 {
			t.Errorf("%s has %d delayed messages, want 1", name, m.Delayed)
		}
	}
}

func TestMetricsCountsANoteWhoseReadCountIsReachedAgain(t *testing.T) {
	t.Parallel()
	e := newEnv(t, "")
	d := e.driverAt(e.url)
	e.queue("jobs")
	_, err := d.Send(e.ctx(), driver.SendRequest{Queue: "jobs", Messages: []driver.Outgoing{{Body: []byte("a")}}})
	e.ok(err)
	read := driver.ReadRequest{Queue: "jobs", Max: 1, Visibility: time.Hour}
	res, err := d.Read(e.ctx(), read)
	if e.ok(err); len(res.Messages) != 1 {
		t.Fatalf("read %d messages", len(res.Messages))
	}
	leases := []driver.Lease{res.Messages[0].Lease}
	_, err = d.SetVisibility(e.ctx(), driver.SetVisibilityRequest{Queue: "jobs", Leases: leases, Visibility: time.Hour, Note: &driver.Note{Text: "failed"}})
	e.ok(err)
	_, err = d.Unread(e.ctx(), driver.SettleRequest{Queue: "jobs", Leases: leases})
	e.ok(err)
	_, err = d.Read(e.ctx(), read)
	e.ok(err)
	m, err := d.Metrics(e.ctx(), driver.MetricsRequest{Queue: "jobs"})
	if e.ok(err); m.Retrying != 1 {
		t.Errorf("%d messages are retrying, want 1", m.Retrying)
	}
}
