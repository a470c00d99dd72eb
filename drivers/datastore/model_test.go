package datastore_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
	"github.com/oneq-go/queue/drivers/memory"
)

// The conformance rules seldom fill a page. This spreads delays, priorities and
// leases over many, with checkpoints, compaction and crashes in between.
func TestAgreesWithTheMemoryDriverAcrossPages(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts datastore.Options) {
		for seed := range uint64(2) {
			synctest.Test(t, func(t *testing.T) {
				m := newModel(t, seed, opts)
				for range 250 {
					m.step()
					time.Sleep(time.Duration(m.random.IntN(20)) * time.Millisecond)
				}
				m.agreeOnAll()
			})
		}
	})
}

type model struct {
	random *rand.Rand
	store  *strictStore
	opts   datastore.Options
	sides  [2]*fixture
	// held are the messages that each side has read, some of them since stale.
	held [2][]driver.Message
	// failWrites lets change make the store fail.
	failWrites bool
}

func newModel(t *testing.T, seed uint64, opts datastore.Options) *model {
	if opts.Buffered {
		opts.BufferSize = new(600)
	}
	m := &model{random: rand.New(rand.NewPCG(seed, 0)), store: newStrictStore(), opts: opts}
	m.sides[0] = open(t, m.store, opts)
	m.sides[1] = (&fixture{Driver: memory.New(), t: t, ctx: t.Context()}).create("q")
	return m
}

func describe(msgs []driver.Message) string {
	var b []byte
	for _, m := range msgs {
		b = fmt.Appendln(b, m.ID, m.ReadCount, int(m.Priority), m.EnqueuedAt.UnixMilli(), m.VisibleAt.UnixMilli(), m.ArchivedAt.UnixMilli(), string(m.Body),
			m.ReadyAt.UnixMilli(), m.Note, m.Blocked, m.Headers)
	}
	return string(b)
}

func (m *model) agree(what string, call func(f *fixture, side int) string) {
	t := m.sides[0].t
	t.Helper()
	if got, want := call(m.sides[0], 0), call(m.sides[1], 1); got != want {
		t.Fatalf("%s differs:\n%.2000s\nmemory has\n%.2000s", what, got, want)
	}
}

func (m *model) duration() time.Duration {
	return time.Duration(1+m.random.IntN(1500)) * time.Millisecond
}

func (m *model) step() {
	r, t := m.random, m.sides[0].t
	switch n := r.IntN(100); {
	case n < 22:
		msgs := outgoing(numbered(1+r.IntN(300), r.IntN(60))...)
		for i := range msgs {
			if n < 11 {
				msgs[i].Priority = driver.Lowest + driver.Priority(r.IntN(5))
				msgs[i].Delay = m.duration() * time.Duration(r.IntN(2))
			}
		}
		m.agree("Send", func(f *fixture, _ int) string {
			return fmt.Sprint(f.Send(f.ctx, driver.SendRequest{Queue: "q", Messages: msgs}))
		})
	case n < 47:
		req := driver.ReadRequest{Queue: "q", Max: 1 + r.IntN(400), Visibility: m.duration()}
		m.agree("Read", func(f *fixture, side int) string {
			res, err := f.Read(f.ctx, req)
			ok(t, err)
			m.held[side] = append(m.held[side], res.Messages...)
			return describe(res.Messages)
		})
	case n < 80:
		m.settle(n)
	case n < 90:
		m.agree("Metrics", func(f *fixture, _ int) string {
			res, err := f.Metrics(f.ctx, driver.MetricsRequest{Queue: "q"})
			return fmt.Sprint(res.Visible, res.Delayed, res.InFlight, res.Total, res.Oldest.UnixMilli(), res.Newest.UnixMilli(), res.OldestVisible.UnixMilli(),
				res.Retrying, res.Blocked, res.OldestBlocked.UnixMilli(), err)
		})
	case n < 92:
		req := driver.PruneArchiveRequest{Queue: "q", OlderThan: m.duration()}
		m.agree("PruneArchive", func(f *fixture, _ int) string { return fmt.Sprint(f.PruneArchive(f.ctx, req)) })
	case n < 97:
		m.sides[0].checkpoint()
	default:
		if m.opts.Buffered {
			ok(t, m.sides[0].Close())
		}
		crashed := m.sides[0]
		m.store = m.store.crash(none)
		ok(t, crashed.Close())
		m.sides[0] = attach(t, m.store, m.opts)
	}
}

func (m *model) settle(n int) {
	var picks []int
	seen := map[int64]bool{}
	for i, msg := range slices.Backward(m.held[0]) {
		if len(picks) < 300 && !seen[msg.ID] && m.random.IntN(10) > 0 {
			picks, seen[msg.ID] = append(picks, i), true
		}
	}
	if len(picks) == 0 {
		return
	}
	visibility := m.duration()
	m.agree("settling", func(f *fixture, side int) string {
		req := driver.SettleRequest{Queue: "q"}
		for _, i := range picks {
			req.Leases = append(req.Leases, m.held[side][i].Lease)
			m.held[side] = slices.Delete(m.held[side], i, i+1)
		}
		switch {
		case n < 66:
			return fmt.Sprint(f.Delete(f.ctx, req))
		case n < 75:
			return fmt.Sprint(f.Archive(f.ctx, req))
		default:
			return fmt.Sprint(f.SetVisibility(f.ctx, driver.SetVisibilityRequest{Queue: "q", Leases: req.Leases, Visibility: visibility}))
		}
	})
}
