package conformance

import (
	"errors"
	"slices"

	"github.com/oneq-go/queue/driver"
)

// raceRules race the less common calls that check something and then write.
var raceRules = []rule{{
	name:      "races/lease_has_one_winner",
	statement: "When a Move or Unread races another call for the same messages, each message goes to exactly one of them.",
	run: func(t *ruleRun) {
		const n = 10
		q, to, drivers := t.queue(), t.queue(), []driver.Driver{t.d, t.peerDriver()}
		pairs := [][2]string{{"Unread", "Unread"}, {"Unread", "Delete"}, {"Unread", "Archive"}}
		if t.d.Features().Move {
			pairs = append(pairs, [][2]string{{"Move", "Move"}, {"Move", "Unread"}, {"Move", "Delete"}, {"Move", "Archive"}, {"Move", "Read"}}...)
		}
		wins := map[string]int{}
		for round := range 2 * len(pairs) {
			pair := pairs[round/2]
			q.send(numbered(uniqueName(), n)...)
			msgs := q.driverRead(n)
			q.driverRelease(msgs...)
			var won [2][]bool
			contend := func(i int) func() { return func() { won[i] = q.contend(drivers[i], pair[i], msgs, to) } }
			t.race(round, contend(0), contend(1))
			for i := range n {
				t.check(won[0][i] != won[1][i], "in a race of %s and %s, the outcomes for one message were %v and %v", pair[0], pair[1], won[0][i], won[1][i])
			}
			wins[pair[0]] += countTrue(won[0])
			wins[pair[1]] += countTrue(won[1])
			left := q.driverPeek()
			t.check(len(left) == wins["Unread"]+wins["Read"], "a race of %s and %s left %d messages, after the outcomes %v", pair[0], pair[1], len(left), won)
			t.settleAll(q.deleter(), left...)
			wins["Unread"], wins["Read"] = 0, 0
		}
		q.expectArchiveSize(wins["Archive"])
		moved := len(to.queued())
		t.check(moved == wins["Move"], "Move won %d messages, and %d arrived", wins["Move"], moved)
	},
}, {
	name:      "races/key_has_one_winner",
	statement: "When Send, Publish, Move, a swap or HoldKeys race for the same keys, each key gets one holder, and no other message has it.",
	needs:     canKeys,
	run: func(t *ruleRun) {
		q, other := t.queue(), t.peerDriver()
		all := append(t.entrances(), entrance{"HoldKeys", func(q *fixture, d driver.Driver, out []driver.Outgoing) func() {
			keys := each(out, func(m driver.Outgoing) driver.HeldKey { return driver.HeldKey{Name: m.Key.Name, Remaining: forever} })
			return t.sendCall(d, driver.SendRequest{Queue: q.Name(), HoldKeys: keys})
		}})
		for _, e := range all[1:] {
			for round, rival := range []entrance{e, all[0], all[0]} {
				out := each(numbered(uniqueName(), 5), func(name string) driver.Outgoing {
					return driver.Outgoing{Body: []byte(name), Headers: map[string]string{driver.KeyHeader: name}, Key: &driver.Key{Name: name}}
				})
				t.race(round, e.prepare(q, t.d, out), rival.prepare(q, other, out))
				keys, msgs := q.heldKeys(), q.driverPeek()
				for _, m := range out {
					key, held := keys[m.Key.Name]
					having := where(msgs, func(s driver.Message) bool { return s.Headers[driver.KeyHeader] == m.Key.Name })
					got := each(having, func(s driver.Message) int64 { return s.ID })
					t.check(held && (key.ID == 0 && len(got) == 0 || slices.Equal(got, []int64{key.ID})),
						"after a race of %s and %s, the messages %v have a key that is listed as %+v", e.method, rival.method, got, key)
				}
			}
		}
	},
}, {
	name:      "races/drop_takes_all_or_nothing",
	statement: "An Archive, Publish or Move that races a Drop leaves nothing for a new queue of the same name, and a Move that fails keeps its message.",
	run: func(t *ruleRun) {
		q, from, other, features := t.queue(), t.queue(), t.peerDriver(), t.d.Features()
		races := []func(round int){func(round int) {
			q.send("archived")
			req := q.settleRequest(q.driverRead(1)...)
			t.race(round, q.drop, func() {
				if _, err := other.Archive(t.ctx, req); !errors.Is(err, driver.ErrNoQueue) {
					t.ok(err, "an Archive that raced a Drop")
				}
			})
		}}
		if features.Topics {
			races = append(races, func(round int) {
				req := publishToAll(q.ownTopic(), "published")
				t.race(round, q.drop, func() { t.ok(called("Publish")(other.Publish(t.ctx, req)).err, "a Publish that raced a Drop") })
			})
		}
		if features.Move {
			races = append(races, func(round int) {
				body := uniqueName()
				from.send(body)
				req := driver.MoveRequest{Queue: from.Name(), Leases: leases(from.driverRead(1)...), To: q.Name(), Messages: driverMessages(body)}
				var err error
				t.race(round, q.drop, func() { _, err = other.Move(t.ctx, req) })
				if errors.Is(err, driver.ErrNoQueue) {
					t.check(from.purge() == 1, "a Move that raced a Drop of its destination failed, and its message is gone")
					return
				}
				t.ok(err, "a Move that raced a Drop")
				from.expectQueued()
			})
		}
		for round := range 2 * len(races) {
			races[round/2](round)
			t.create(q.Name()).expectCounts(counts{})
			q.expectArchived()
		}
	},
}}

// contend has d make the named call on the messages, and reports which of them it got. A Move goes to the queue to.
func (q *fixture) contend(d driver.Driver, method string, msgs []driver.Message, to *fixture) []bool {
	t, req := q.t, q.settleRequest(msgs...)
	var res driver.SettleResult
	var err error
	switch method {
	case "Unread":
		res, err = d.Unread(t.ctx, req)
	case "Delete":
		res, err = d.Delete(t.ctx, req)
	case "Archive":
		res, err = d.Archive(t.ctx, req)
	case "SetVisibility":
		res, err = d.SetVisibility(t.ctx, driver.SetVisibilityRequest{Queue: req.Queue, Leases: req.Leases})
	case "Move":
		res, err = d.Move(t.ctx, driver.MoveRequest{Queue: req.Queue, Leases: req.Leases, To: to.Name(), Messages: driverMessages(numbered(uniqueName(), len(msgs))...)})
	case "Read":
		var read driver.ReadResult
		read, err = d.Read(t.ctx, driver.ReadRequest{Queue: req.Queue, Max: len(msgs), Visibility: forever})
		res.Held = each(msgs, func(m driver.Message) bool {
			return slices.ContainsFunc(read.Messages, func(r driver.Message) bool { return r.ID == m.ID })
		})
	}
	t.ok(err, "the driver's "+method)
	return res.Held
}
