package conformance

import (
	"context"

	"github.com/oneq-go/queue/driver"
)

var optionalCallRules = []rule{{
	name:      "errors/optional_calls_fail_like_the_others",
	statement: "A call on records, keys, groups, one ID or the archive's size honours an ended context, and reports a missing queue.",
	run: func(t *ruleRun) {
		q, missing, features := t.queue(), t.name(), t.d.Features()
		ended, cancel := context.WithCancel(t.ctx)
		cancel()
		for _, c := range optionalCalls(ended, t.d, q.Name()) {
			t.is(c.err, context.Canceled, c.method+" with an ended context")
		}
		for _, c := range optionalCalls(t.ctx, t.d, missing) {
			t.is(c.err, driver.ErrNoQueue, c.method+" on a missing queue")
		}
		for _, unchanged := range []*fixture{q, t.create(missing)} {
			unchanged.expectCounts(counts{})
			if features.Records {
				unchanged.records().expect()
			}
			if features.Keys {
				unchanged.expectKeys(10)
			}
			if features.Groups {
				unchanged.expectGroups(10)
			}
		}
	},
}}

// optionalCalls makes each call on a queue that one of the driver's features adds to Send, Peek or Metrics.
func optionalCalls(ctx context.Context, d driver.Driver, name string) (calls []call) {
	features := d.Features()
	send := func(what string, req driver.SendRequest) {
		req.Queue = name
		calls = append(calls, called(what)(d.Send(ctx, req)))
	}
	peek := func(what string, req driver.PeekRequest) {
		req.Queue, req.Max = name, 1
		calls = append(calls, called(what)(d.Peek(ctx, req)))
	}
	if features.Records {
		send("a swap", driver.SendRequest{Swap: &driver.Swap{Record: newRecord("r", "v", 1)}})
		peek("a listing of records", driver.PeekRequest{List: driver.ListRecords})
	}
	if features.Keys {
		key := &driver.Key{Name: "k", Window: forever}
		send("Send with a key", driver.SendRequest{Messages: []driver.Outgoing{{Key: key, Headers: map[string]string{driver.KeyHeader: "k"}}}})
		send("Send with HoldKeys", driver.SendRequest{HoldKeys: []driver.HeldKey{{Name: "bare", Remaining: forever}}})
		peek("a listing of keys", driver.PeekRequest{List: driver.ListKeys})
	}
	if features.Groups {
		send("Send with a group", driver.SendRequest{Messages: []driver.Outgoing{{Group: "g", Headers: map[string]string{driver.GroupHeader: "g"}}}})
		peek("a listing of groups", driver.PeekRequest{List: driver.ListGroups})
	}
	if features.PeekExact {
		peek("an exact Peek", driver.PeekRequest{Exact: true})
		peek("an exact Peek of the archive", driver.PeekRequest{Exact: true, Archived: true})
	}
	if features.CountArchive {
		calls = append(calls, called("Metrics of the archive")(d.Metrics(ctx, driver.MetricsRequest{Queue: name, Archived: true})))
	}
	return calls
}
