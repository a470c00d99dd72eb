package conformance

import (
	"fmt"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
)

// createAndSetUp makes a queue that does not exist, and mostly gives it settings and a subscription.
func (s *sequence) createAndSetUp(q *modelQueue) {
	mustCall(s, q, "Create", s.t.d.Create, driver.CreateRequest{Queue: q.name})
	*q = modelQueue{
		name: q.name, label: q.label, touched: true, createdAt: s.after(0),
		records: map[string]driver.Record{}, keys: map[string]modelKey{}, holds: map[string]int{},
	}
	if s.features.Groups && s.focus != operations && s.chance(75) {
		s.changeConcurrency(q)
	}
	if s.features.Topics && s.chance(75) {
		s.subscribe(q)
	}
}

func (s *sequence) recreate(q *modelQueue) {
	mustCall(s, q, "Drop", s.t.d.Drop, driver.DropRequest{Queue: q.name})
	s.expectMissing(q)
	s.createAndSetUp(q)
	s.touchAll()
	s.inspectCatalog()
}

// expectMissing makes calls of every kind on a dropped queue. Inspection later shows whether one
// left something behind.
func (s *sequence) expectMissing(q *modelQueue) {
	s.log(q, "calls on the dropped queue")
	d, ctx, f, other := s.t.d, s.t.ctx, s.features, s.otherQueue(q)
	expect := func(what string) func(any, error) {
		return func(_ any, err error) { s.t.is(err, driver.ErrNoQueue, what+" on a dropped queue") }
	}
	expect("Send")(d.Send(ctx, driver.SendRequest{Queue: q.name, Messages: s.randomMessages(2, 0)}))
	expect("Read")(d.Read(ctx, driver.ReadRequest{Queue: q.name, Max: 1, Visibility: forever}))
	expect("Peek")(d.Peek(ctx, driver.PeekRequest{Queue: q.name, Max: 1, Archived: s.chance(50), Exact: f.PeekExact && s.chance(50)}))
	expect("Metrics")(d.Metrics(ctx, driver.MetricsRequest{Queue: q.name, Archived: f.CountArchive && s.chance(50)}))
	expect("PruneArchive")(d.PruneArchive(ctx, driver.PruneArchiveRequest{Queue: q.name, OlderThan: oneOf(s, 0, forever)}))
	if f.Records {
		expect("Send with a Swap")(d.Send(ctx, driver.SendRequest{Queue: q.name, Swap: s.randomSwap(q, "a", "left behind")}))
		expect("Peek of records")(d.Peek(ctx, driver.PeekRequest{Queue: q.name, Max: 1, List: driver.ListRecords}))
	}
	if f.Keys {
		expect("Send with HoldKeys")(d.Send(ctx, driver.SendRequest{Queue: q.name, HoldKeys: []driver.HeldKey{{Name: "a", Remaining: forever}}}))
		expect("Peek of keys")(d.Peek(ctx, driver.PeekRequest{Queue: q.name, Max: 1, List: driver.ListKeys}))
	}
	if f.Groups {
		expect("Peek of groups")(d.Peek(ctx, driver.PeekRequest{Queue: q.name, Max: 1, List: driver.ListGroups}))
	}
	if picked := s.randomLeases(q, canUndo); len(picked) > 0 {
		req := s.settleRequest(q, picked)
		expect("Archive")(d.Archive(ctx, req))
		expect("Unread")(d.Unread(ctx, req))
		expect("SetVisibility")(d.SetVisibility(ctx, driver.SetVisibilityRequest{Queue: q.name, Leases: req.Leases, Note: s.randomNote()}))
		req.HoldGroup = f.Groups && s.chance(50)
		expect("Delete")(d.Delete(ctx, req))
		if f.Move {
			expect("Move from it")(d.Move(ctx, s.moveRequest(q, other, picked)))
		}
	}
	if picked := s.randomLeases(other, anyMessage); f.Move && len(picked) > 0 {
		expect("Move to it")(d.Move(ctx, s.moveRequest(other, q, picked)))
	}
}

// changeNothing makes the calls that must leave an existing queue as it is.
func (s *sequence) changeNothing(q *modelQueue) {
	mustCall(s, q, "Create again", s.t.d.Create, driver.CreateRequest{Queue: q.name, DryRun: s.features.DryRun && s.chance(30)})
	// The default Flush does nothing, and so ignores its context.
	s.log(q, "Flush")
	_, err := s.t.d.Flush(s.t.ctx, driver.FlushRequest{})
	s.t.ok(err, "Flush")
	if s.features.CheckHealth {
		mustCall(s, q, "CheckHealth", s.t.d.CheckHealth, driver.CheckHealthRequest{})
	}
	s.inspectCatalog()
}

func (s *sequence) purge(q *modelQueue) {
	res := mustCall(s, q, "Purge", s.t.d.Purge, driver.PurgeRequest{Queue: q.name})
	expectSame(s, "Removed", res.Removed, int64(len(q.queued)))
	q.queued = nil
	clear(q.keys)
	clear(q.holds)
	s.touchAll()
	s.inspectCatalog()
}

func (s *sequence) prune(q *modelQueue) {
	// What an earlier PruneArchive left depends on the clock, so the number of draws must not depend on that.
	age, pick := oneOf(s, 0, forever), s.rng.Int()
	if s.chance(70) && len(q.archived) > 1 {
		age = max(tick, s.now.Sub(q.archived[pick%len(q.archived)].archivedAt.to).Truncate(tick))
	}
	res := mustCall(s, q, fmt.Sprint("PruneArchive older than ", age), s.t.d.PruneArchive, driver.PruneArchiveRequest{Queue: q.name, OlderThan: age})
	s.readClock()
	left, err := peekAll(s.t, driver.PeekRequest{Queue: q.name, Archived: true, Max: 100})
	s.t.ok(err, "Peek")
	before := len(q.archived)
	// A message that reached the age during the call may stay or go.
	q.archived = where(q.archived, func(m *modelMessage) bool {
		if age == 0 || m.archivedAt.to.Add(age).Before(s.began.Add(-2*tick)) {
			return false
		}
		return m.archivedAt.from.Add(age).After(s.now.Add(2*tick)) || slices.ContainsFunc(left, func(got driver.Message) bool { return got.ID == s.ids[m.serial] })
	})
	expectSame(s, "Removed", res.Removed, int64(before-len(q.archived)))
	s.touchAll()
}

func (s *sequence) subscribe(q *modelQueue) {
	topic := oneOf(s, 0, 0, 0, 1)
	sub := driver.Subscription{Topic: s.topics[topic], Queue: q.name, Selector: oneOf(s, modelSelectors...), ClientID: oneOf(s, "", "a", "b")}
	req := driver.SubscribeRequest{Subscription: sub, Replace: s.chance(60)}
	text := fmt.Sprintf("Subscribe to topic %d with the selector %q and client ID %q, Replace %v", topic, sub.Selector, sub.ClientID, req.Replace)
	res := mustCall(s, q, text, s.t.d.Subscribe, req)
	if req.Replace || q.subscription.Topic == "" {
		q.subscription = sub
	}
	expectSame(s, "the result of Subscribe", res.Subscription, q.subscription)
	s.inspectSubscriptions()
}

func (s *sequence) unsubscribe(q *modelQueue) {
	topic := oneOf(s, 0, 1)
	mustCall(s, q, fmt.Sprint("Unsubscribe from topic ", topic), s.t.d.Unsubscribe, driver.UnsubscribeRequest{Topic: s.topics[topic], Queue: q.name})
	if q.subscription.Topic == s.topics[topic] {
		q.subscription = driver.Subscription{}
	}
	s.inspectSubscriptions()
}

func (s *sequence) runUpkeep(q *modelQueue) {
	s.log(q, "Upkeep")
	upkeep := s.peek(q, driver.PeekRequest{List: driver.ListRecords, Max: 1}).Upkeep
	if upkeep == nil {
		return
	}
	pause, err := callChecked(s.t, "Upkeep", func() (time.Duration, error) { return upkeep(s.t.ctx) })
	s.t.ok(err, "Upkeep")
	hasGroup := slices.ContainsFunc(q.queued, func(m *modelMessage) bool { return m.Group != "" })
	s.t.check(!hasGroup || pause <= 2*time.Second, "Upkeep asks for a pause of %v, though the queue has a group", pause)
}
