package datastore_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore"
)

// scriptRun is one run of the script.
type scriptRun struct {
	*fixture
	// held are the messages that the last Read returned.
	held []driver.Message
	// lastID is the greatest ID that a Send to "a" has returned.
	lastID int64
}

type step struct {
	name string
	// durable marks a step that is durable in buffered mode too. Each such step that
	// changes the head follows a checkpoint, so that it has only one possible result.
	durable bool
	run     func(*scriptRun) error
}

func errOf[T any](_ T, err error) error { return err }

func checkpointStep() step {
	return step{"checkpoint", true, func(p *scriptRun) error { return datastore.Checkpoint(p.ctx, p.Driver) }}
}

func createStep(name string) step {
	return step{"create", true, func(p *scriptRun) error { return errOf(p.Create(p.ctx, driver.CreateRequest{Queue: name})) }}
}

func readStep(n int) step {
	return step{"read", false, func(p *scriptRun) (err error) {
		p.held, err = p.tryRead(n)
		return err
	}}
}

// withEachScript runs a test on each script in both modes. states[i] is the state before step i,
// and writes counts the writes of a run with no fault.
func withEachScript(t *testing.T, test func(t *testing.T, opts datastore.Options, steps []step, states []string, writes int64)) {
	for name, steps := range map[string][]step{"messages": messageScript(), "groups": groupScript()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inBothModes(t, func(t *testing.T, opts datastore.Options) {
				t.Parallel()
				states, writes, compacted := runWithoutFaults(t, steps, opts)
				equal(t, "the script of messages compacts", compacted || name != "messages", true)
				t.Logf("%d steps make %d writes", len(steps), writes)
				test(t, opts, steps, states, writes)
			})
		})
	}
}

func messageScript() []step {
	checkpoint, create, read := checkpointStep(), createStep, readStep
	subscribe := func(name string) step {
		return step{"subscribe", true, func(p *scriptRun) error {
			return errOf(p.Subscribe(p.ctx, driver.SubscribeRequest{Subscription: driver.Subscription{Topic: "t", Queue: name}}))
		}}
	}
	send := func(bodies ...string) step {
		return step{"send", false, func(p *scriptRun) error {
			ids, err := p.trySend(bodies...)
			p.lastID = slices.Max(append(ids, p.lastID))
			return err
		}}
	}
	remove := func(from, to int) step {
		return step{"delete", false, func(p *scriptRun) error { return errOf(p.Delete(p.ctx, p.leases(p.held[from:to]))) }}
	}
	archive := func(from, to int) step {
		return step{"archive", false, func(p *scriptRun) error { return errOf(p.Archive(p.ctx, p.leases(p.held[from:to]))) }}
	}
	publish := step{"publish", false, func(p *scriptRun) error {
		return errOf(p.Publish(p.ctx, driver.PublishRequest{Topic: "t", Messages: outgoing("p1", "p2"), Select: func(string) []int { return []int{0, 1} }}))
	}}
	return []step{
		create("a"), create("b"), subscribe("a"), subscribe("b"),
		// Three segments, each too small to take in the one before. The lone message joins the last.
		send(numbered(5, 8000)...), checkpoint, send(numbered(5, 3500)...), checkpoint, send(numbered(5, 100)...), checkpoint,
		send("lone"), checkpoint,
		// One survivor in each of two segments, for a checkpoint to compact.
		read(12), remove(1, 5), archive(6, 8), remove(8, 10), publish, checkpoint,
		{"move", false, func(p *scriptRun) error {
			return errOf(p.Move(p.ctx, driver.MoveRequest{Queue: "a", Leases: p.leases(p.held[:1]).Leases, To: "b", Messages: outgoing("moved")}))
		}},
		{"release", false, func(p *scriptRun) error {
			return errOf(p.SetVisibility(p.ctx, driver.SetVisibilityRequest{Queue: "a", Leases: p.leases(p.held[5:6]).Leases}))
		}},
		archive(10, 11), checkpoint,
		{"prune", true, func(p *scriptRun) error { return errOf(p.PruneArchive(p.ctx, driver.PruneArchiveRequest{Queue: "a"})) }},
		{"unsubscribe", true, func(p *scriptRun) error {
			return errOf(p.Unsubscribe(p.ctx, driver.UnsubscribeRequest{Topic: "t", Queue: "b"}))
		}},
		{"drop", true, func(p *scriptRun) error { return errOf(p.Drop(p.ctx, driver.DropRequest{Queue: "b"})) }},
		create("b"), publish,
		// With the archiving before it, this is a checkpoint in buffered mode.
		archive(11, 12),
		{"purge", true, func(p *scriptRun) error { return errOf(p.Purge(p.ctx, driver.PurgeRequest{Queue: "a"})) }},
		send("after", "purge"), read(1), checkpoint,
		// Too large for one log record.
		send(strings.Repeat("w", 2<<20+100), "x"+strings.Repeat("y", 2<<20)), remove(0, 1),
	}
}

// observe describes all that a user can see of the store.
func observe(f *fixture) string {
	f.t.Helper()
	list, err := f.List(f.ctx, driver.ListRequest{})
	ok(f.t, err)
	subs, err := f.Subscriptions(f.ctx, driver.SubscriptionsRequest{})
	ok(f.t, err)
	var lines []string
	for _, s := range subs.Subscriptions {
		lines = append(lines, fmt.Sprint("subscription ", s))
	}
	for _, q := range list.Queues {
		lines = append(lines, observeLists(f.on(q.Name)))
		for _, archived := range []bool{false, true} {
			for _, m := range f.on(q.Name).peek(archived) {
				lines = append(lines, fmt.Sprintf("%s archived=%t id=%d reads=%d hidden=%t body=%x note=%v blocked=%t",
					q.Name, archived, m.ID, m.ReadCount, time.Until(m.VisibleAt) > time.Minute, crc32.ChecksumIEEE(m.Body), m.Note, m.Blocked))
			}
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// runWithoutFaults plays the script with no fault.
func runWithoutFaults(t *testing.T, steps []step, opts datastore.Options) (states []string, writes int64, compacted bool) {
	store := newStrictStore()
	p := &scriptRun{fixture: attach(t, store, opts).on("a")}
	n := count(store, "put", "delete", "sync")
	for _, s := range steps {
		states = append(states, observe(p.fixture))
		_, before := store.keys("/segment/")
		ok(t, s.run(p))
		_, after := store.keys("/segment/")
		compacted = compacted || s.name == "checkpoint" && after < before/2
	}
	states = append(states, observe(p.fixture))
	equal(t, "messages left in the queue", len(p.peek(false)), 3)
	ok(t, p.Close())
	return states, n.Load(), compacted
}

// failWrites fails the store's writes from the first to the last given, either
// before they take effect or after.
func failWrites(store *strictStore, first, last int64, after bool) {
	var n atomic.Int64
	fail := func(_ context.Context, op, _ string) error {
		if op == "get" || op == "query" {
			return nil
		}
		if i := n.Add(1); i >= first && i <= last {
			return errStore
		}
		return nil
	}
	if after {
		store.setHooks(nil, fail)
	} else {
		store.setHooks(fail, nil)
	}
}

// checkRecovery opens what a crash left, which must be in one of the allowed states.
func checkRecovery(t *testing.T, store *strictStore, opts datastore.Options, allowed []string, lastID int64) {
	t.Helper()
	f := attach(t, store, opts)
	got := observe(f)
	if !slices.Contains(allowed, got) {
		t.Fatalf("recovered\n%s\nwant a state from\n%s\nto\n%s", got, allowed[0], allowed[len(allowed)-1])
	}
	ok(t, f.Close())
	equal(t, "log of the recovery", f.log.String(), "")

	f = attach(t, store, opts)
	equal(t, "state after a second opening", observe(f), got)
	if id := f.create("a").send("next")[0]; id <= lastID {
		t.Fatalf("ID %d is given out after %d", id, lastID)
	}
	for _, name := range []string{"a", "b"} {
		ok(t, errOf(f.create(name).Drop(f.ctx, driver.DropRequest{Queue: name})))
	}
	ok(t, f.Close())
	if keys, _ := store.keys(""); len(keys) != 2 {
		t.Fatalf("with every queue dropped, more than the heads is left: %v", keys)
	}
}

func TestCrashAtEveryWriteLosesNothingPromised(t *testing.T) {
	withEachScript(t, func(t *testing.T, opts datastore.Options, steps []step, states []string, writes int64) {
		for write := range writes {
			t.Run(fmt.Sprint(write+1), func(t *testing.T) {
				store := newStrictStore()
				p := &scriptRun{fixture: attach(t, store, opts).on("a")}
				failWrites(store, write+1, writes*10, false)
				floor, reached := 0, 0
				for _, s := range steps {
					reached++
					if s.run(p) != nil {
						break
					}
					if s.durable || !opts.Buffered {
						floor = reached
					}
				}
				_ = p.Close() // It fails too, unless the crash comes later still.
				random := rand.New(rand.NewPCG(uint64(write), 0))
				some := func() bool { return random.IntN(2) == 0 }
				for _, survive := range []func() bool{none, some, func() bool { return true }} {
					checkRecovery(t, store.crash(survive), opts, states[floor:reached+1], p.lastID)
				}
			})
		}
	})
}

func TestFailedWriteFailsOneCallAndChangesNothing(t *testing.T) {
	withEachScript(t, func(t *testing.T, opts datastore.Options, steps []step, states []string, writes int64) {
		for write := range writes {
			t.Run(fmt.Sprint(write+1), func(t *testing.T) {
				store := newStrictStore()
				p := &scriptRun{fixture: attach(t, store, opts).on("a")}
				// The write takes effect, which is the harder case: the store says that it did not.
				failWrites(store, write+1, write+1, true)
				floor, reached, end := 0, 0, len(steps)
				for ; reached < end; reached++ {
					s := steps[reached]
					if err := s.run(p); err != nil {
						equal(t, s.name+" fails with the store's error", errors.Is(err, errStore), true)
						equal(t, "state after a failed "+s.name, observe(p.fixture), states[reached])
						ok(t, s.run(p))
						end = min(end, reached+2)
					} else if p.log.String() != "" {
						end = min(end, reached+3)
					}
					if s.durable || !opts.Buffered {
						floor = reached + 1
					}
				}
				equal(t, "state at the end", observe(p.fixture), states[reached])
				checkRecovery(t, store.crash(func() bool { return true }), opts, states[floor:reached+1], p.lastID)
			})
		}
	})
}
