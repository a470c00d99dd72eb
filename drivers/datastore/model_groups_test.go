package datastore_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
)

// This adds records, notes, keys and groups to the steps of
// TestAgreesWithTheMemoryDriverAcrossPages, and writes that fail and are rolled back.
func TestRecordsNotesKeysAndGroupsAgreeWithTheMemoryDriver(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		t.Parallel()
		for seed := range uint64(3) {
			synctest.Test(t, func(t *testing.T) {
				m := newModel(t, seed, opts)
				m.failWrites = !opts.Buffered
				for _, f := range m.sides {
					f.create("source")
					ok(t, errOf(f.Subscribe(f.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: "t", Queue: "q"}})))
				}
				for i := range 500 {
					m.endHolds()
					if m.random.IntN(2) == 0 {
						m.step()
					} else {
						m.groupStep()
					}
					if i%25 == 0 {
						m.agreeOnAll()
					}
					// No two calls share an instant, because the memory driver orders such ties by call and not by ID.
					time.Sleep(time.Duration(1 + m.random.Int64N(int64(40*time.Millisecond))))
				}
				m.endHolds()
				m.agreeOnAll()
			})
		}
	})
}

// endHolds makes a call that changes nothing itself. The memory driver ends holds in every
// call, and this driver in none that only looks.
func (m *model) endHolds() {
	for _, f := range m.sides {
		ok(f.t, errOf(f.Delete(f.ctx, driver.SettleRequest{Queue: "q", Leases: []driver.Lease{{ID: -1}}})))
	}
	time.Sleep(time.Nanosecond)
}

func (m *model) agreeOnAll() {
	m.agree("the queue", func(f *fixture, _ int) string { return describe(f.peek(false)) })
	m.agree("the archive", func(f *fixture, _ int) string { return describe(f.peek(true)) })
	m.agree("the lists", func(f *fixture, _ int) string {
		archive, err := f.Metrics(f.ctx, driver.MetricsRequest{Queue: "q", Archived: true})
		ok(f.t, err)
		return fmt.Sprint(f.records(), f.list(driver.ListKeys).Keys, f.list(driver.ListGroups).Groups, archive.Archived)
	})
}

func (f *fixture) list(what driver.Listing) driver.PeekResult {
	f.t.Helper()
	res, err := f.Peek(f.ctx, driver.PeekRequest{Queue: f.name, List: what, Max: 10_000})
	ok(f.t, err)
	return res
}

func (f *fixture) records() []driver.Record {
	f.t.Helper()
	return slices.SortedFunc(slices.Values(f.list(driver.ListRecords).Records), func(a, b driver.Record) int { return cmp.Compare(a.Name, b.Name) })
}

func (m *model) keyName() string { return fmt.Sprint("k", m.random.IntN(60)) }

// keyedAndGrouped returns up to n messages. Only the first may replace another, which keeps
// ties out of the order of promotions.
func (m *model) keyedAndGrouped(n int) []driver.Outgoing {
	r := m.random
	msgs := outgoing(numbered(1+r.IntN(n), r.IntN(60))...)
	for i := range msgs {
		out := &msgs[i]
		out.Priority = driver.Critical
		if r.IntN(8) == 0 {
			out.Delay, out.Priority = m.duration(), driver.Lowest+driver.Priority(r.IntN(5))
		}
		if r.IntN(4) > 0 {
			out.Group = fmt.Sprint("g", r.IntN(1+r.IntN(40)))
		}
		switch kind := r.IntN(6); {
		case i == 0 && kind < 4:
			out.Key = &driver.Key{Name: fmt.Sprint("r", r.IntN(3)), Replace: kind > 0}
		case kind == 0:
			out.Key = &driver.Key{Name: m.keyName()}
		case kind == 1:
			out.Key = &driver.Key{Name: m.keyName(), Window: 3 * m.duration()}
		}
		if out.Key != nil {
			out.Headers = map[string]string{driver.KeyHeader: out.Key.Name}
		}
	}
	return msgs
}

func (m *model) send(req driver.SendRequest) {
	req.Queue = "q"
	m.change("Send", func(f *fixture, _ int) (string, error) {
		res, err := f.Send(f.ctx, req)
		return fmt.Sprint(res.IDs, res.Duplicate, res.Swapped), err
	})
}

func (m *model) groupStep() {
	switch r, n := m.random, m.random.IntN(100); {
	case n < 30:
		m.send(driver.SendRequest{Messages: m.keyedAndGrouped(1 + n*n/10)})
	case n < 35:
		req := driver.PublishRequest{Topic: "t", Messages: m.keyedAndGrouped(1), Select: func(string) []int { return []int{0} }}
		m.change("Publish", func(f *fixture, _ int) (string, error) {
			res, err := f.Publish(f.ctx, req)
			return fmt.Sprint(res), err
		})
	case n < 40:
		m.move()
	case n < 44:
		m.send(driver.SendRequest{HoldKeys: []driver.HeldKey{{Name: m.keyName(), Remaining: m.duration()}, {Name: "r0", Remaining: m.duration()}}})
	case n < 54:
		m.swap()
	case n < 99:
		m.settlePeeked(r.IntN(5))
	default:
		m.agree("Purge", func(f *fixture, _ int) string { return fmt.Sprint(f.Purge(f.ctx, driver.PurgeRequest{Queue: "q"})) })
	}
}

func (m *model) move() {
	msgs := m.keyedAndGrouped(10)
	for _, out := range msgs {
		if out.Key != nil {
			out.Key.Optional = true
		}
	}
	var leases [2][]driver.Lease
	for side, f := range m.sides {
		source := f.on("source")
		source.send(numbered(len(msgs), 1)...)
		leases[side] = source.leases(source.read(len(msgs))).Leases
	}
	m.change("Move", func(f *fixture, side int) (string, error) {
		res, err := f.Move(f.ctx, driver.MoveRequest{Queue: "source", Leases: leases[side], To: "q", Messages: msgs})
		return fmt.Sprint(res), err
	})
}

func (m *model) swap() {
	r := m.random
	swap := &driver.Swap{Record: driver.Record{Name: []string{driver.SettingsRecord, "other"}[r.IntN(2)], Version: 1 + r.Int64N(1<<62)}}
	if r.IntN(5) > 0 {
		swap.Record.Value = fmt.Appendf(nil, `{"group_concurrency":%d}`, 1+r.IntN(3))
	}
	for _, old := range m.sides[1].records() {
		if old.Name == swap.Record.Name && r.IntN(5) > 0 {
			swap.Old = old.Version
		}
	}
	// The delay keeps the message from becoming visible at the same instant as promoted ones.
	m.send(driver.SendRequest{Swap: swap, Messages: []driver.Outgoing{{Body: []byte("tick"), Delay: m.duration()}}[:r.IntN(2)]})
}

// settlePeeked settles messages in any state, followers too, with leases from Peek.
func (m *model) settlePeeked(kind int) {
	var ids []int64
	for _, msg := range m.sides[1].peek(false) {
		if m.random.IntN(30) == 0 || msg.ReadCount > 0 && m.random.IntN(3) == 0 {
			ids = append(ids, msg.ID)
		}
	}
	if len(ids) == 0 {
		return
	}
	var leases [2][]driver.Lease
	m.agree("Peek by ID", func(f *fixture, side int) string {
		var found []driver.Message
		for _, id := range ids {
			found = append(found, f.exact(id, false)...)
		}
		leases[side] = f.leases(found).Leases
		return describe(slices.Concat(found, f.exact(ids[0]-1, false), f.exact(ids[0]-1, true)))
	})
	note, delay := &driver.Note{Text: []string{"", "timeout", "refused"}[m.random.IntN(3)]}, m.duration()
	m.change("settling", func(f *fixture, side int) (_ string, err error) {
		var res driver.SettleResult
		switch req := (driver.SettleRequest{Queue: "q", Leases: leases[side]}); kind {
		case 0:
			req.HoldGroup = true
			res, err = f.Delete(f.ctx, req)
		case 1:
			res, err = f.Archive(f.ctx, req)
		case 2:
			req.Note, req.Delay = note, delay
			res, err = f.Unread(f.ctx, req)
		default:
			res, err = f.SetVisibility(f.ctx, driver.SetVisibilityRequest{Queue: "q", Leases: req.Leases, Visibility: delay, Note: note, Peeked: true})
		}
		return fmt.Sprint(res), err
	})
}

func (f *fixture) exact(id int64, archived bool) []driver.Message {
	f.t.Helper()
	res, err := f.Peek(f.ctx, driver.PeekRequest{Queue: f.name, Archived: archived, After: max(id-1, 0), Max: 1, Exact: true})
	ok(f.t, err)
	return res.Messages
}

// change is agree for a call that may write. Now and then the call is first made while the
// store fails, which must leave no trace.
func (m *model) change(what string, call func(f *fixture, side int) (string, error)) {
	m.agree(what, func(f *fixture, side int) string {
		if side == 0 && m.failWrites && m.random.IntN(4) == 0 {
			failAll(m.store, "put")
			res, err := call(f, side)
			m.store.setHooks(nil, nil)
			if err == nil {
				return res // It had nothing to write.
			}
		}
		res, err := call(f, side)
		ok(f.t, err)
		return res
	})
}
