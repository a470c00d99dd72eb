package datastore_test

import (
	"fmt"
	"time"

	"github.com/oneq-go/queue/driver"
)

func grouped(group string, bodies ...string) []driver.Outgoing {
	msgs := outgoing(bodies...)
	for i := range msgs {
		msgs[i].Group = group
	}
	return msgs
}

func keyed(body string, key driver.Key) driver.Outgoing {
	return driver.Outgoing{Body: []byte(body), Key: &key}
}

func setRecord(name, value string, old int64) *driver.Swap {
	return &driver.Swap{Record: driver.Record{Name: name, Value: []byte(value), Version: old + 1}, Old: old}
}

// groupScript is the script for records, notes, keys and groups. Each step changes several of
// them, so a commit that is torn gives a state that no step leads to.
func groupScript() []step {
	request := func(req driver.SendRequest) step {
		req.Queue = "a"
		return step{"send", false, func(p *scriptRun) error { return errOf(p.Send(p.ctx, req)) }}
	}
	send := func(msgs ...driver.Outgoing) step { return request(driver.SendRequest{Messages: msgs}) }
	fail := func(i int, text string) step {
		return step{"fail", false, func(p *scriptRun) error {
			leases := p.leases(p.held[i : i+1]).Leases
			return errOf(p.SetVisibility(p.ctx, driver.SetVisibilityRequest{Queue: "a", Leases: leases, Visibility: time.Hour, Note: &driver.Note{Text: text}}))
		}}
	}
	settle := func(name string, i int, call func(*scriptRun, driver.SettleRequest) error) step {
		return step{name, false, func(p *scriptRun) error { return call(p, p.leases(p.held[i:i+1])) }}
	}
	archive := func(i int) step {
		return settle("archive", i, func(p *scriptRun, req driver.SettleRequest) error { return errOf(p.Archive(p.ctx, req)) })
	}
	window := keyed("window", driver.Key{Name: "w", Window: time.Hour})
	return []step{
		createStep("a"), createStep("b"),
		// Notes, while the store has format 1.
		send(outgoing("one", "two")...), readStep(2), fail(0, "refused"), checkpointStep(), fail(1, "timeout"), archive(0),
		// A schedule's tick, which is the first use of format 2.
		request(driver.SendRequest{Swap: setRecord("tick", "1", 0), Messages: []driver.Outgoing{{Body: []byte("tick"), Delay: time.Hour}}}),
		send(append(grouped("g", "g1", "g2", "g3", "g4"), grouped("h", "h1", "h2", "h3")...)...),
		send(window, keyed("plain", driver.Key{Name: "k"}), keyed("old", driver.Key{Name: "r", Replace: true})), checkpointStep(),
		send(window, keyed("new", driver.Key{Name: "r", Replace: true})),
		// This reads g1, h1, window, plain and new.
		readStep(5), fail(0, "failed"), archive(0),
		settle("cancel", 1, func(p *scriptRun, req driver.SettleRequest) error {
			req.HoldGroup = true
			return errOf(p.Delete(p.ctx, req))
		}),
		send(keyed("newer", driver.Key{Name: "r", Replace: true})),
		request(driver.SendRequest{HoldKeys: []driver.HeldKey{{Name: "moved", Remaining: time.Hour}}}), checkpointStep(),
		archive(2),
		settle("snooze", 4, func(p *scriptRun, req driver.SettleRequest) error {
			req.Delay, req.Note = time.Hour, &driver.Note{}
			return errOf(p.Unread(p.ctx, req))
		}),
		settle("move", 3, func(p *scriptRun, req driver.SettleRequest) error {
			msgs := []driver.Outgoing{{Body: []byte("moved"), Group: "g", Key: &driver.Key{Name: "k", Optional: true}}}
			return errOf(p.Move(p.ctx, driver.MoveRequest{Queue: "a", Leases: req.Leases, To: "b", Messages: msgs}))
		}),
		// The hold leaves room for only one head in h.
		request(driver.SendRequest{Swap: setRecord(driver.SettingsRecord, `{"group_concurrency":2}`, 0)}),
		request(driver.SendRequest{Swap: setRecord("tick", "", 1)}), checkpointStep(),
		send(keyed("purged", driver.Key{Name: "p", Window: time.Hour})), fail(4, "stale"),
		{"purge", true, func(p *scriptRun) error { return errOf(p.Purge(p.ctx, driver.PurgeRequest{Queue: "a"})) }},
		send(append(grouped("h", "h4", "h5"), window)...),
	}
}

// observeLists describes a queue's records, keys and groups.
func observeLists(f *fixture) string {
	keys := f.list(driver.ListKeys).Keys
	for i := range keys {
		keys[i].Remaining = keys[i].Remaining.Round(time.Hour)
	}
	return fmt.Sprint(f.name, " lists ", f.records(), keys, f.list(driver.ListGroups).Groups)
}
