package workload

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/internal/wait"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// faulty is a queue that passes its hundredth message through a fault.
type faulty struct {
	fault func(stored [][]byte, body []byte) [][]byte

	mu     sync.Mutex
	sent   int
	stored [][]byte
	groups []uint64
}

func (q *faulty) Send(_ context.Context, bodies [][]byte) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, body := range bodies {
		if q.sent++; q.sent == 100 {
			q.stored = q.fault(q.stored, body)
		} else {
			q.stored = append(q.stored, body)
		}
	}
	return nil
}

func (q *faulty) SendToGroup(ctx context.Context, group uint64, body []byte) error {
	q.mu.Lock()
	q.groups = append(q.groups, group)
	q.mu.Unlock()
	return q.Send(ctx, [][]byte{body})
}

func (q *faulty) Take(_ context.Context, limit int, got func([]byte)) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(limit, len(q.stored))
	for _, body := range q.stored[:n] {
		got(body)
	}
	q.stored = q.stored[n:]
	return n, nil
}

func (q *faulty) List(_ context.Context, got func([]byte)) error {
	for _, body := range q.stored {
		got(body)
	}
	return nil
}

func (q *faulty) Consume(ctx context.Context, _ int, got func([]byte)) error {
	for wait.For(ctx, 100*time.Millisecond) == nil {
		if _, err := q.Take(ctx, 500, got); err != nil {
			return err
		}
	}
	return nil
}

var shortSteady = Steady{Callers: 4, Periods: 2, Period: 100 * time.Millisecond, Groups: true}

func noFault(stored [][]byte, body []byte) [][]byte { return append(stored, body) }

func TestRunsFailUnlessEveryMessageArrivesOnce(t *testing.T) {
	shape := Shape{Callers: 4, Batch: 7}
	workloads := map[string]Workload{
		"send": shape.Send, "take": shape.Take, "consume": shape.Consume,
		"steady": func(ctx context.Context, s *Session, _ int) (Sample, error) {
			return Sample{}, shortSteady.Run(ctx, s, func(float64) error { return nil })
		},
	}
	other := make([][]byte, 1)
	Body{Size: 256}.Make(other, 1)
	faults := map[string]func([][]byte, []byte) [][]byte{
		"none":      noFault,
		"loss":      func(stored [][]byte, _ []byte) [][]byte { return stored },
		"duplicate": func(stored [][]byte, body []byte) [][]byte { return append(stored, body, body) },
		"swap":      func(stored [][]byte, _ []byte) [][]byte { return append(stored, other[0]) },
	}
	for name, run := range workloads {
		for faultName, fault := range faults {
			t.Run(name+"/"+faultName, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := &Session{Ledger: Ledger{Body: Body{Size: 256}}, Queue: &faulty{fault: fault}}
					_, err := run(t.Context(), s, 300)
					if err == nil {
						err = s.Audit(t.Context())
					}
					if (err == nil) != (faultName == "none") {
						t.Errorf("got the error %v", err)
					}
				})
			})
		}
	}
}

func TestASteadyRunPutsHalfOfItsMessagesInShortGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &faulty{fault: noFault}
		s := &Session{Ledger: Ledger{Body: Body{Size: 256}}, Queue: q}
		if err := shortSteady.Run(t.Context(), s, func(float64) error { return nil }); err != nil {
			t.Fatal(err)
		}
		if plain := q.sent - len(q.groups); max(plain-len(q.groups), len(q.groups)-plain) > shortSteady.Callers {
			t.Errorf("%d of %d messages had a group", len(q.groups), q.sent)
		}
		lengths := map[uint64]int{}
		for _, group := range q.groups {
			lengths[group]++
		}
		if longest := slices.Max(slices.Collect(maps.Values(lengths))); longest != groupLength {
			t.Errorf("the longest group has %d messages", longest)
		}
	})
}

func TestASteadyRunFailsIfAGroupIsOutOfOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reverse := func(stored [][]byte, body []byte) [][]byte {
			slices.Reverse(stored)
			return append(stored, body)
		}
		s := &Session{Ledger: Ledger{Body: Body{Size: 256}}, Queue: &faulty{fault: reverse}}
		if err := shortSteady.Run(t.Context(), s, func(float64) error { return nil }); err == nil || !strings.Contains(err.Error(), "in its group") {
			t.Errorf("got the error %v", err)
		}
	})
}

// stalled is a queue in which no Send but the first returns until n have begun.
type stalled struct {
	faulty
	begun   atomic.Int64
	n       int64
	resumed chan struct{}
}

func (q *stalled) Send(ctx context.Context, bodies [][]byte) error {
	switch q.begun.Add(1) {
	case 1:
	case q.n:
		close(q.resumed)
	default:
		<-q.resumed
	}
	return q.faulty.Send(ctx, bodies)
}

func TestAnOpenLoopKeepsSendingThroughAStallAndCountsIt(t *testing.T) {
	load := OpenLoop{Rate: 1000, WarmUp: 10 * time.Millisecond, Length: 50 * time.Millisecond, Workers: 1}
	s := &Session{Ledger: Ledger{Body: Body{Size: 256}}, Queue: &stalled{faulty: faulty{fault: noFault}, n: 61, resumed: make(chan struct{})}}
	latencies, err := load.Run(t.Context(), s)
	if err = errors.Join(err, s.Audit(t.Context())); err != nil || len(latencies) != 50 {
		t.Fatalf("got %d latencies, error %v", len(latencies), err)
	}
	// No message can arrive before the last is due.
	for i, latency := range latencies {
		if least := time.Duration(48-i) * time.Millisecond; latency < least {
			t.Errorf("message %d took %v, want at least %v", i, latency, least)
		}
	}
}

func TestBodiesAreDistinctJSONOfTheGivenSize(t *testing.T) {
	for _, body := range []Body{{Size: 256}, {Size: 256, Array: true}, {Size: 1 << 20}} {
		bodies := make([][]byte, 9)
		body.Make(bodies, 1)
		for i, b := range bodies {
			if len(b) != body.Size || !json.Valid(b) || (b[0] == '[') != body.Array || i > 0 && slices.Equal(b, bodies[0]) {
				t.Errorf("%+v made %.300s", body, b)
			}
		}
	}
}
