package conformance

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

func expectSame[T comparable](s *sequence, what string, got, want T) {
	if got != want {
		s.t.fatalf("%s is %+v, and in the model %+v", what, got, want)
	}
}

func expectSameList[T comparable](s *sequence, what string, got, want []T) {
	if !slices.Equal(got, want) {
		s.t.fatalf("%s gave %+v, and the model %+v", what, got, want)
	}
}

// inspect compares all that the driver shows of a queue with the model. The groups come last,
// because listing them may make a promotion that the driver had left out.
func (s *sequence) inspect(q *modelQueue) {
	q.touched = false
	s.inspectMessages(q, false)
	s.inspectMessages(q, true)
	s.inspectOne(q)
	s.inspectMetrics(q)
	if s.focus == operations {
		return
	}
	if s.features.Records {
		s.inspectRecords(q)
	}
	if s.features.Keys {
		s.inspectKeys(q)
	}
	if s.features.Groups {
		s.inspectGroups(q)
	}
}

func (s *sequence) peek(q *modelQueue, req driver.PeekRequest) driver.PeekResult {
	req.Queue = q.name
	res, err := s.t.d.Peek(s.t.ctx, req)
	s.t.ok(err, "Peek")
	if len(res.Messages)+len(res.Records) > 0 && req.MaxAge == 0 {
		s.expectTime("Now of Peek", res.Now, &span{from: s.now})
	}
	return res
}

func (q *modelQueue) part(archived bool) (name string, msgs []*modelMessage) {
	if archived {
		return "the archive of " + q.label, q.archived
	}
	return q.label, q.queued
}

func (s *sequence) inspectMessages(q *modelQueue, archived bool) {
	name, want := q.part(archived)
	var got []driver.Message
	for req := (driver.PeekRequest{Archived: archived, Max: oneOf(s, 3, 100, 100, 100)}); ; req.After = got[len(got)-1].ID {
		page := s.peek(q, req).Messages
		if got = append(got, page...); len(page) == 0 {
			break
		}
	}
	if len(got) != len(want) {
		s.t.fatalf("Peek of %s gave %q, and the model %q", name,
			each(got, func(m driver.Message) []byte { return m.Body }), each(want, func(m *modelMessage) []byte { return m.Body }))
	}
	for i, m := range want {
		if s.expectMessage("Peek of "+name, q, got[i], m); !archived && (m.lease.ID == 0 || s.chance(10)) {
			s.learnLease(m, got[i].Lease)
		}
	}
}

// inspectOne peeks at one ID, which may be that of a message that is gone or yet to come.
func (s *sequence) inspectOne(q *modelQueue) {
	id := max(1, q.lastID+1-s.rng.Int64N(crowded))
	req := driver.PeekRequest{After: id - 1, Max: 1, Archived: s.chance(30), Tx: s.tx, Exact: s.features.PeekExact && (s.tx != nil || s.chance(70))}
	name, msgs := q.part(req.Archived)
	if s.tx != nil && (id > q.lastID || s.withID(q.followers(), id) != nil) {
		// Inside a transaction, the model lacks the IDs from Publish and the times of promotions.
		return
	}
	want := where(msgs, func(m *modelMessage) bool { return s.ids[m.serial] == id || !req.Exact && s.ids[m.serial] > id })
	got, what := s.peek(q, req).Messages, fmt.Sprintf("Peek of %s after ID %d, Exact %v,", name, req.After, req.Exact)
	if expectSame(s, "the length of "+what, len(got), min(1, len(want))); len(got) > 0 {
		s.expectMessage(what, q, got[0], want[0])
		if !req.Archived {
			s.learnLease(want[0], got[0].Lease)
		}
	}
}

func noteText(n *driver.Note) string {
	if n == nil {
		return ""
	}
	return fmt.Sprintf(", note %q at read count %d", n.Text, n.ReadCount)
}

func messageText(m driver.Message) string {
	return fmt.Sprintf("{%q, %q, %v, read %d times, Blocked %v%s}", m.Body, m.Headers, m.Priority, m.ReadCount, m.Blocked, noteText(m.Note))
}

func (s *sequence) expectMessage(what string, q *modelQueue, got driver.Message, m *modelMessage) {
	want := driver.Message{Lease: driver.Lease{ReadCount: m.reads}, Body: m.Body, Headers: m.Headers, Priority: m.Priority, Blocked: m.blocked, Note: m.note}
	what = fmt.Sprintf("message %d in %s", got.ID, what)
	if !bytes.Equal(got.Body, m.Body) || !maps.Equal(got.Headers, m.Headers) || got.Priority != m.Priority ||
		got.ReadCount != m.reads || got.Blocked != m.blocked || noteText(got.Note) != noteText(m.note) {
		s.t.fatalf("%s is %s, and in the model %s", what, messageText(got), messageText(want))
	}
	overwriteMessage(got)
	s.expectID(q, m.serial, got.ID)
	s.expectTime("EnqueuedAt of "+what, got.EnqueuedAt, &m.enqueuedAt)
	s.expectTime("VisibleAt of "+what, got.VisibleAt, &m.visibleAt)
	if slices.Contains(q.archived, m) {
		s.expectTime("ArchivedAt of "+what, got.ArchivedAt, &m.archivedAt)
	} else {
		s.t.check(got.ArchivedAt.IsZero(), "%s has an ArchivedAt, though it is not archived", what)
	}
}

func (s *sequence) metrics(q *modelQueue, archived bool) driver.MetricsResult {
	res, err := s.t.d.Metrics(s.t.ctx, driver.MetricsRequest{Queue: q.name, Archived: archived})
	s.t.ok(err, "Metrics")
	return res
}

func (s *sequence) inspectMetrics(q *modelQueue) {
	count := func(counted func(*modelMessage) bool) int64 { return int64(len(where(q.queued, counted))) }
	got, of := s.metrics(q, false), " in the Metrics of "+q.label
	expectSame(s, "Visible"+of, got.Visible, int64(len(q.visible())))
	expectSame(s, "Delayed"+of, got.Delayed, count(func(m *modelMessage) bool { return m.hidden() && m.reads == 0 }))
	expectSame(s, "InFlight"+of, got.InFlight, count(func(m *modelMessage) bool { return m.hidden() && m.reads > 0 }))
	expectSame(s, "Retrying"+of, got.Retrying, count((*modelMessage).retrying))
	expectSame(s, "Blocked"+of, got.Blocked, int64(len(q.followers())))
	if !q.rolledBack || got.Total < q.total {
		expectSame(s, "Total"+of, got.Total, q.total)
	}

	// Peek has just narrowed each span to an instant.
	enqueued := func(m *modelMessage) time.Time { return m.enqueuedAt.from }
	expect := func(field string, got time.Time, pick func([]time.Time, func(a, b time.Time) int) time.Time, times []time.Time) {
		var want time.Time
		if len(times) > 0 {
			want = pick(times, time.Time.Compare)
		}
		s.t.sameTime(field+of, got, want)
	}
	expect("Oldest", got.Oldest, slices.MinFunc, each(q.queued, enqueued))
	expect("Newest", got.Newest, slices.MaxFunc, each(q.queued, enqueued))
	expect("OldestBlocked", got.OldestBlocked, slices.MinFunc, each(q.followers(), enqueued))
	expect("OldestVisible", got.OldestVisible, slices.MinFunc, each(q.visible(), func(m *modelMessage) time.Time { return m.visibleAt.from }))
	s.expectTime("Now"+of, got.Now, &span{from: s.now})
	s.now = got.Now
	if s.features.CountArchive {
		expectSame(s, "Archived"+of, s.metrics(q, true).Archived, int64(len(q.archived)))
	}
}

func (s *sequence) inspectRecords(q *modelQueue) {
	req := driver.PeekRequest{List: driver.ListRecords, Max: 1, Name: oneOf(s, "", "", "", "a", driver.SettingsRecord), MaxAge: oneOf(s, 0, time.Second)}
	text := func(r driver.Record) string { return fmt.Sprintf("%q = %q at version %d", r.Name, r.Value, r.Version) }
	want := where(slices.Collect(maps.Values(q.records)), func(r driver.Record) bool { return req.Name == "" || r.Name == req.Name })
	expectSameList(s, fmt.Sprintf("Peek of the records of %s with the Name %q and MaxAge %v", q.label, req.Name, req.MaxAge),
		slices.Sorted(slices.Values(each(s.peek(q, req).Records, text))), slices.Sorted(slices.Values(each(want, text))))
}

// listFrom follows the pages of keys or groups from a name to their end.
func listFrom[Item any](s *sequence, q *modelQueue, list driver.Listing, from string, limit int, items func(driver.PeekResult) []Item) []Item {
	return listAll(s.t, "a listing of keys or groups", limit, func(_ context.Context, after string, limit int) ([]Item, string, error) {
		res := s.peek(q, driver.PeekRequest{List: list, AfterName: max(from, after), Max: limit})
		return items(res), res.Next, nil
	})
}

// randomListing returns where a listing starts, the length of its pages, and the names that it may have.
func (s *sequence) randomListing() (after string, limit int, names []string) {
	after = oneOf(s, "", "", "", "", "a", "aa")
	return after, oneOf(s, 1, 2, 100, 100), where(slices.Sorted(slices.Values(modelNames)), func(name string) bool { return name > after })
}

func (s *sequence) inspectKeys(q *modelQueue) {
	after, limit, names := s.randomListing()
	what := fmt.Sprintf("Peek of the keys of %s after %q in pages of %d", q.label, after, limit)
	got := listFrom(s, q, driver.ListKeys, after, limit, func(res driver.PeekResult) []driver.HeldKey { return res.Keys })
	s.t.sameNames(what, each(got, func(k driver.HeldKey) string { return k.Name }), where(names, func(name string) bool {
		_, held := q.heldKey(name)
		return held
	}))
	before := s.now
	if slices.ContainsFunc(got, func(k driver.HeldKey) bool { return k.Remaining > 0 }) {
		s.readClock()
	}
	for _, k := range got {
		want, of := q.keys[k.Name], fmt.Sprintf(" of the key %q in %s", k.Name, q.label)
		if expectSame(s, "the ID"+of, k.ID, s.ids[want.holder]); want.until.offset == 0 {
			expectSame(s, "Remaining"+of, k.Remaining, 0)
			continue
		}
		least, most := want.until.from.Sub(s.now)-3*tick, want.until.to.Sub(before)+4*tick
		s.t.check(k.Remaining >= least && k.Remaining <= most, "Remaining%s is %v, want from %v to %v", of, k.Remaining, least, most)
	}
}

func (s *sequence) listGroups(q *modelQueue, after string, limit int) []driver.Group {
	return listFrom(s, q, driver.ListGroups, after, limit, func(res driver.PeekResult) []driver.Group { return res.Groups })
}

func (s *sequence) inspectGroups(q *modelQueue) {
	after, limit, names := s.randomListing()
	got := s.listGroups(q, after, limit)
	var want []driver.Group
	for _, name := range names {
		members := where(q.queued, func(m *modelMessage) bool { return m.Group == name })
		if len(members) == 0 {
			continue
		}
		g := driver.Group{Name: name, Length: int64(len(members))}
		if first := members[0]; !first.blocked {
			// Just after a transaction, the model may lack the ID from a Publish.
			if g.HeadID = s.ids[first.serial]; g.HeadID == 0 && len(got) > len(want) {
				g.HeadID = max(1, got[len(want)].HeadID)
			}
		}
		want = append(want, g)
	}
	expectSameList(s, fmt.Sprintf("Peek of the groups of %s after %q in pages of %d", q.label, after, limit), got, want)
}

// inspectCatalog compares the queues and subscriptions, leaving out those of other rules.
func (s *sequence) inspectCatalog() {
	res, err := s.t.d.List(s.t.ctx, driver.ListRequest{})
	s.t.ok(err, "List")
	for _, q := range s.queues {
		listed := where(res.Queues, func(info driver.QueueInfo) bool { return info.Name == q.name })
		expectSame(s, "the number of times that List has "+q.label, len(listed), 1)
		s.expectTime("CreatedAt of "+q.label, listed[0].CreatedAt, &q.createdAt)
	}
	if s.features.Topics {
		s.inspectSubscriptions()
	}
}

func (s *sequence) inspectSubscriptions() {
	for _, topic := range []string{"", s.topics[0], s.topics[1]} {
		res, err := s.t.d.Subscriptions(s.t.ctx, driver.SubscriptionsRequest{Topic: topic})
		s.t.ok(err, "Subscriptions")
		got := where(res.Subscriptions, func(sub driver.Subscription) bool {
			return topic != "" || strings.HasPrefix(sub.Queue, s.queues[0].name)
		})
		slices.SortFunc(got, func(a, b driver.Subscription) int { return strings.Compare(a.Queue, b.Queue) })
		all := each(s.queues, func(q *modelQueue) driver.Subscription { return q.subscription })
		expectSameList(s, fmt.Sprintf("Subscriptions of %q", topic), got, where(all, func(sub driver.Subscription) bool {
			return sub.Topic != "" && (topic == "" || sub.Topic == topic)
		}))
	}
}
