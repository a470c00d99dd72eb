package conformance

import (
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
)

func (s *sequence) send(q *modelQueue) {
	s.sendRequest(q, driver.SendRequest{Messages: s.randomMessages(oneOf(s, 1, 1, 2, 3, 5), 12), Copies: s.chance(10)})
}

func (s *sequence) sendRequest(q *modelQueue, req driver.SendRequest) {
	req.Queue, req.Tx, req.NoWait = q.name, s.tx, hasKey(req.Messages) && s.randomNoWait()
	text, swap := "Send "+outgoingText(req.Messages...), req.Swap
	if swap != nil {
		text += fmt.Sprintf(" with a Swap of %q from version %d to %q", swap.Record.Name, swap.Old, swap.Record.Value)
	}
	msgs := req.Messages
	lent, takeBack := s.lend(msgs)
	req.Messages = lent
	res := mustCall(s, q, text, s.t.d.Send, req)
	takeBack()
	swapped := swap != nil && swap.Old == q.records[swap.Record.Name].Version
	expectSame(s, "Swapped", res.Swapped, swapped)
	switch {
	case swap == nil:
	case !swapped:
		expectSame(s, "the number of IDs after a failed Swap", len(res.IDs), 0)
		return
	case len(swap.Record.Value) == 0:
		delete(q.records, swap.Record.Name)
	default:
		q.records[swap.Record.Name] = swap.Record
	}
	s.t.check(len(res.Duplicate) == 0 || len(res.Duplicate) == len(res.IDs), "Duplicate has %d entries for %d messages", len(res.Duplicate), len(res.IDs))
	for i, out := range msgs {
		serial, duplicate := s.add(q, out)
		expectSame(s, fmt.Sprintf("Duplicate, for %q,", out.Body), len(res.Duplicate) > 0 && res.Duplicate[i], duplicate)
		if _, known := s.ids[serial]; !duplicate {
			s.expectID(q, serial, res.IDs[i])
		} else if known || serial == 0 {
			expectSame(s, fmt.Sprintf("the ID of the duplicate %q", out.Body), res.IDs[i], s.ids[serial])
		}
	}
}

// expectID checks a message's ID, or learns it if the driver tells it for the first time.
func (s *sequence) expectID(q *modelQueue, serial int, id int64) {
	if want, known := s.ids[serial]; known {
		expectSame(s, "the ID of a message", id, want)
		return
	}
	s.t.check(id > q.lastID, "ID %d came after %d", id, q.lastID)
	// Within a transaction, the IDs that Publish gave out stay unknown, and are lower than later ones.
	if s.ids[serial] = id; !slices.ContainsFunc(q.queued, func(m *modelMessage) bool { return m.serial < serial && s.ids[m.serial] == 0 }) {
		q.lastID = id
	}
}

var modelSelectors = []string{"", "", "even = 1", "even = 0", "1 = 0"}

// selectedBy returns the indexes among n messages that one of modelSelectors picks.
func selectedBy(selector string, n int) (indexes []int) {
	for i := range n {
		if selector == "" || selector == fmt.Sprint("even = ", 1-i%2) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (s *sequence) publish(q *modelQueue) {
	topic, msgs := oneOf(s, 0, 0, 0, 1), s.randomMessages(oneOf(s, 1, 2, 3, 4), 0)
	lent, takeBack := s.lend(msgs)
	shares := map[string][]int{}
	for _, selector := range modelSelectors {
		shares[selector] = selectedBy(selector, len(msgs))
	}
	res := mustCall(s, q, fmt.Sprintf("Publish to topic %d %s", topic, outgoingText(msgs...)), s.t.d.Publish, driver.PublishRequest{
		Topic: s.topics[topic], Messages: lent, Tx: s.tx, NoWait: hasKey(msgs) && s.randomNoWait(),
		Select: func(selector string) []int { return shares[selector] },
	})
	takeBack()
	for selector, share := range shares {
		s.t.check(slices.Equal(share, selectedBy(selector, len(msgs))), "Publish changed the slice that Select gave for %q to %v", selector, share)
	}
	var reached []string
	for _, q := range s.queues {
		if q.subscription.Topic != s.topics[topic] {
			continue
		}
		before := q.total
		for _, i := range selectedBy(q.subscription.Selector, len(msgs)) {
			s.add(q, msgs[i])
		}
		if q.total > before {
			reached = append(reached, q.name)
		}
	}
	s.touchAll()
	s.t.sameNames("Publish", slices.Sorted(slices.Values(res.Queues)), reached)
}

func (s *sequence) holdKeys(q *modelQueue) {
	var keys []driver.HeldKey
	for _, i := range s.rng.Perm(len(modelNames))[:oneOf(s, 1, 2, 3)] {
		keys = append(keys, driver.HeldKey{Name: modelNames[i], Remaining: oneOf(s, forever, s.randomDuration(), s.brief(tick))})
	}
	mustCall(s, q, fmt.Sprintf("Send with HoldKeys %+v", keys), s.t.d.Send, driver.SendRequest{Queue: q.name, HoldKeys: keys})
	for _, k := range keys {
		if _, held := q.heldKey(k.Name); !held {
			q.keys[k.Name] = modelKey{until: s.after(k.Remaining)}
		}
	}
}

// randomSwap returns a swap of the named record, which at times expects the wrong version.
func (s *sequence) randomSwap(q *modelQueue, name, value string) *driver.Swap {
	swap := &driver.Swap{Old: q.records[name].Version, Record: driver.Record{Name: name, Value: []byte(value), Version: 1 + s.rng.Int64N(1<<62)}}
	if s.chance(25) {
		swap.Old = oneOf(s, 0, swap.Old+1)
	}
	return swap
}

func (s *sequence) swap(q *modelQueue) {
	// Only the record of the settings has an effect on the concurrency.
	name, value := oneOf(s, "a", "a ", "Settings"), oneOf(s, "", fmt.Sprint("\x00\xff", s.stepNumber), concurrencySetting(4))
	s.sendRequest(q, driver.SendRequest{Swap: s.randomSwap(q, name, value), Messages: s.randomMessages(oneOf(s, 0, 1, 3), 0)})
}

func concurrencySetting(n int) string { return fmt.Sprintf(`{"group_concurrency":%d}`, n) }

func (s *sequence) changeConcurrency(q *modelQueue) {
	before, value := q.concurrency(), oneOf(s, "", "{}", concurrencySetting(1), concurrencySetting(2), concurrencySetting(2), concurrencySetting(3), concurrencySetting(4))
	s.sendRequest(q, driver.SendRequest{Swap: s.randomSwap(q, driver.SettingsRecord, value)})
	if q.concurrency() > before {
		s.promotions = promoteEventually
	}
}
