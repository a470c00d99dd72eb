package conformance

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// entranceRules give every call that stores messages the input that other rules give only to Send.
var entranceRules = []rule{{
	name:      "entrances/odd_fields_are_exact",
	statement: "Odd and long bodies, headers, keys and groups are exact whichever call stored them, in a head, a follower and the archive, and after a restart.",
	run: func(t *ruleRun) {
		features, names := t.d.Features(), similarNames()
		heads, followers := oddMessages(features.Keys, features.Groups), oddMessages(false, features.Groups)
		out, entrances := slices.Concat(heads, followers), t.entrances()
		queues := each(entrances, func(e entrance) *fixture {
			q := t.queue()
			e.prepare(q, t.d, out)()
			return q
		})
		t.restartIfPossible(queues...)
		for i, q := range queues {
			after := ", after " + entrances[i].method + ","
			t.sameStored("Peek"+after, q.driverPeek(), out)
			if features.Keys {
				// Send must find the keys that the other call took.
				q.expectKeys(maxBatchLen, names...)
				q.driverSend(heads...)
			}
			if features.Groups {
				q.expectGroups(maxBatchLen, names...)
			}
			var read []driver.Message
			for range 2 {
				msgs := q.driverRead(len(names))
				t.settleAll(q.archiver(), msgs...)
				read = append(read, msgs...)
			}
			q.expectQueued()
			slices.SortFunc(read, func(a, b driver.Message) int { return int(a.ID - b.ID) })
			t.sameStored("Read"+after, read, out)
			archived, err := peekAll(t, driver.PeekRequest{Queue: q.Name(), Archived: true, Max: len(out)})
			t.ok(err, "the driver's Peek")
			t.sameStored("Peek of the archive"+after, archived, out)
		}
		if features.Keys {
			q := queues[0]
			q.holdKeys(forever, names...)
			q.expectKeys(maxBatchLen, names...)
			q.driverSend(heads...)
			q.expectQueued()
		}
	},
}, {
	name:      "entrances/long_calls_keep_each_field",
	statement: "Whichever call stores over 1,000 messages, each keeps its own priority, delay, group and window, also if some of the keys are held.",
	run: func(t *ruleRun) {
		features := t.d.Features()
		var out []driver.Outgoing
		var held []string
		for i, name := range numbered("m", overThousand) {
			m := driver.Outgoing{Body: []byte(name), Headers: map[string]string{}, Priority: driver.Lowest + driver.Priority(i%5), Delay: distinctDuration(i)}
			// Most keys and groups come late, where a driver that works in chunks has begun its second.
			if marked := i%20 == 0 || i > overThousand-60; marked && features.Keys {
				m.Key, m.Headers[driver.KeyHeader] = &driver.Key{Name: name, Window: 2 * m.Delay}, name
				if i%7 == 3 {
					held = append(held, name)
				}
			}
			if features.Groups && i%10 == 0 {
				m.Group = fmt.Sprint("g", i%3)
				m.Headers[driver.GroupHeader] = m.Group
			}
			out = append(out, m)
		}
		for _, e := range t.entrances() {
			q := t.queue()
			if features.Keys {
				q.holdKeys(forever, held...)
			}
			store, before := e.prepare(q, t.d, out), q.now()
			store()
			q.expectOwnFields(e.method, e.stored(out, held), before)
		}
	},
}, {
	name:      "entrances/held_keys_keep_each_window",
	statement: "A HoldKeys of over 1,000 keys gives each free key its own window, leaves the held ones alone, and does not change its request.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q := t.queue()
		var keys []driver.HeldKey
		var held []string
		for i, name := range numbered("k", overThousand) {
			if keys = append(keys, driver.HeldKey{Name: name, Remaining: distinctDuration(i)}); i%7 == 3 {
				held = append(held, name)
			}
		}
		holders, before, given := q.put(keyedByBody(held...)...), q.now(), slices.Clone(keys)
		_, err := t.d.Send(t.ctx, driver.SendRequest{Queue: q.Name(), HoldKeys: given})
		t.ok(err, "the driver's Send with HoldKeys")
		t.check(slices.Equal(given, keys), "Send changed the HoldKeys of its request")
		clear(given)
		listed, elapsed := q.heldKeys(), q.now().Sub(before)
		for _, want := range keys {
			if i := slices.Index(held, want.Name); i >= 0 {
				want.ID, want.Remaining = holders[i], 0
			}
			t.expectHeldKey("HoldKeys", listed[want.Name], want, elapsed)
		}
	},
}}

// entrance is a call of the driver that stores messages.
type entrance struct {
	method string
	// prepare does all that must come first, and returns the call itself, which d makes.
	prepare func(q *fixture, d driver.Driver, out []driver.Outgoing) func()
}

// entrances returns Send, and those of Publish, Move and a Send with a swap that the driver has.
func (t *ruleRun) entrances() []entrance {
	features := t.d.Features()
	all := []entrance{{"Send", func(q *fixture, d driver.Driver, out []driver.Outgoing) func() {
		return t.sendCall(d, driver.SendRequest{Queue: q.Name(), Messages: out})
	}}}
	if features.Topics {
		topics := map[string]string{}
		all = append(all, entrance{"Publish", func(q *fixture, d driver.Driver, out []driver.Outgoing) func() {
			if topics[q.Name()] == "" {
				topics[q.Name()] = q.ownTopic()
			}
			req := publishToAll(topics[q.Name()], make([]string, len(out))...)
			req.Messages = out
			return func() { t.ok(called("Publish")(d.Publish(t.ctx, req)).err, "the driver's Publish") }
		}})
	}
	if features.Move {
		from := t.queue()
		all = append(all, entrance{"Move", func(q *fixture, d driver.Driver, out []driver.Outgoing) func() {
			from.send(numbered(uniqueName(), len(out))...)
			req := driver.MoveRequest{Queue: from.Name(), Leases: leases(from.driverRead(len(out))...), To: q.Name(), Messages: each(out, withOptionalKey)}
			return func() { t.expectHeld("Move", slices.Repeat([]bool{true}, len(out))...)(d.Move(t.ctx, req)) }
		}})
	}
	if features.Records {
		all = append(all, entrance{"a Send with a swap", func(q *fixture, d driver.Driver, out []driver.Outgoing) func() {
			return t.sendCall(d, driver.SendRequest{Queue: q.Name(), Messages: out, Swap: &driver.Swap{Record: newRecord(uniqueName(), "v", 1)}})
		}})
	}
	return all
}

func (t *ruleRun) sendCall(d driver.Driver, req driver.SendRequest) func() {
	return func() { t.ok(called("Send")(d.Send(t.ctx, req)).err, "the driver's Send") }
}

func withOptionalKey(m driver.Outgoing) driver.Outgoing {
	if m.Key != nil {
		m.Key = new(*m.Key)
		m.Key.Optional = true
	}
	return m
}

// stored returns what the call stores of these messages while the named keys are held.
func (e entrance) stored(out []driver.Outgoing, held []string) (want []driver.Outgoing) {
	for _, m := range out {
		if m.Key != nil && slices.Contains(held, m.Key.Name) {
			if e.method != "Move" {
				continue
			}
			m.Key, m.Headers = nil, maps.Clone(m.Headers)
			delete(m.Headers, driver.KeyHeader)
		}
		want = append(want, m)
	}
	return want
}

// distinctDuration returns durations that outlast the run, lie far apart, and are seldom whole seconds.
func distinctDuration(i int) time.Duration { return forever + time.Duration(i)*(time.Hour+tick) }

// oddMessages returns a message for each of similarNames, which may also be its key and its group.
func oddMessages(withKeys, withGroups bool) (out []driver.Outgoing) {
	odd := []string{"", "a\x00b\x00", "\xed\xa0\x80", " padded \t\r\n ", `\x00ff`, `{"b":1, "a":1.0}`, `{"nul":"\u0000"}`, `"\ud800"`, "null", `'; -- \' ? $1 %s`}
	for i, name := range similarNames() {
		m := driver.Outgoing{Body: []byte(odd[i%len(odd)]), Headers: map[string]string{name: name, "$.empty": ""}, Priority: driver.Lowest + driver.Priority(i%5)}
		if i == 0 {
			m.Headers = fullHeaders()
			m.Headers["oneq-conformance"] = strings.Repeat("\x02", maxCoreHeader-64)
		}
		if withKeys {
			m.Key, m.Headers[driver.KeyHeader] = &driver.Key{Name: name}, name
		}
		if withGroups {
			m.Group, m.Headers[driver.GroupHeader] = name, name
		}
		out = append(out, m)
	}
	return out
}

func (t *ruleRun) sameStored(what string, got []driver.Message, want []driver.Outgoing) {
	t.sameContents(what, contents(got), each(want, func(m driver.Outgoing) queue.Outgoing {
		return queue.Outgoing{Body: m.Body, Headers: m.Headers, Priority: m.Priority}
	}))
}

// expectOwnFields checks every field of the queue's messages, which one call stored since the given time.
func (q *fixture) expectOwnFields(method string, want []driver.Outgoing, since time.Time) {
	t, got := q.t, q.driverPeek()
	t.sameStored("Peek, after "+method+",", got, want)
	var keys map[string]driver.HeldKey
	if t.d.Features().Keys {
		keys = q.heldKeys()
	}
	now, hasHead := q.now(), map[string]bool{}
	for i, m := range want {
		t.expectBetween(fmt.Sprintf("after %s, VisibleAt of %q less its delay", method, m.Body), got[i].VisibleAt.Add(-m.Delay), since, now)
		t.check(got[i].Blocked == hasHead[m.Group], "after %s, message %q of the group %q has Blocked = %v", method, m.Body, m.Group, got[i].Blocked)
		hasHead[m.Group] = m.Group != ""
		if m.Key != nil {
			t.expectHeldKey(method, keys[m.Key.Name], driver.HeldKey{Name: m.Key.Name, ID: got[i].ID, Remaining: m.Key.Window}, now.Sub(since))
		}
	}
}

// heldKeys returns the driver's listing of the queue's keys, by name.
func (q *fixture) heldKeys() map[string]driver.HeldKey {
	keys := map[string]driver.HeldKey{}
	for req := (driver.PeekRequest{Queue: q.Name(), List: driver.ListKeys, Max: maxBatchLen}); ; {
		res, err := q.t.d.Peek(q.t.ctx, req)
		q.t.ok(err, "the driver's Peek of keys")
		for _, k := range res.Keys {
			keys[k.Name] = k
		}
		if res.Next == "" {
			return keys
		}
		q.t.check(res.Next > req.AfterName, "the keys after %.40q go on after %.40q", req.AfterName, res.Next)
		req.AfterName = res.Next
	}
}

// expectHeldKey compares two keys, of whose window up to elapsed may have passed.
func (t *ruleRun) expectHeldKey(method string, got, want driver.HeldKey, elapsed time.Duration) {
	spent := want.Remaining - got.Remaining
	t.check(got.Name == want.Name && got.ID == want.ID && spent >= -2*tick && spent <= elapsed+2*tick,
		"within %v of %s, a key was listed as %+v, want %+v", elapsed, method, got, want)
}
