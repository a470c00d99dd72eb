package main

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/oneq-go/queue"
)

func TestMoveThroughFourStoresSurvivesAKill(t *testing.T) {
	t.Parallel()
	const delay = 24 * time.Hour
	ctx, n := t.Context(), size(4000, 100_000)
	began := time.Now()
	from, sent := filled(t, sqliteDriver, workload{Seed: *seed, Delay: delay}, n)

	for _, d := range []driverSpec{postgresDriver, mysqlDriver, badgerDriver} {
		to, _ := filled(t, d, workload{}, 0)
		mover := spec{Role: moves, URL: from, To: to}
		if d == mysqlDriver {
			// The pause only keeps a fast mover from finishing first.
			doomed, jitter := mover, time.Duration(rand.New(rand.NewPCG(*seed, 0)).Int64N(int64(50*time.Millisecond)))
			doomed.PauseAt = int64(n * 3 / 4)
			killWhen(t, doomed, jitter, func(e event) bool { return e.Moved >= int64(n/2) })
			if left := len(contents(t, from)); left == 0 || left > n/2 {
				t.Fatalf("the kill left %d of %d messages, so it did not come half way", left, n)
			}
		}
		p, err := startProcess(mover, func(event) {})
		must(t, err)
		must(t, p.wait(ctx))
		if left := len(contents(t, from)); left > 0 {
			t.Fatalf("%d messages were not moved to %s", left, d.name)
		}
		from = to
	}

	// The kill may fall between a copy and its delete, so some may be there twice.
	arrived := contents(t, from)
	first := map[key]queue.Message{}
	for _, m := range arrived {
		k := keyIn(m.Body)
		if earlier, ok := first[k]; !ok {
			first[k] = m
		} else if observe(earlier).Digest != observe(m).Digest {
			t.Fatalf("the copies of message %v differ", k)
		}
	}
	t.Logf("%d messages arrived, %d of them twice", len(first), len(arrived)-len(first))
	if len(first) != n {
		t.Fatalf("%d different messages arrived, want %d", len(first), n)
	}
	lastID := map[queue.Priority]int64{}
	for _, out := range sent {
		k := keyIn(out.Body)
		m := first[k]
		switch {
		case observe(m).Digest != digest(out.Body, out.Headers, out.Priority):
			t.Fatalf("message %v is lost or changed", k)
		case m.VisibleAt.Before(began.Add(out.Delay-time.Millisecond)) || time.Until(m.VisibleAt) > out.Delay+time.Second:
			t.Fatalf("message %v, sent with a delay of %v, is visible at %v", k, out.Delay, m.VisibleAt)
		case out.Delay > 0:
		case m.ID <= lastID[m.Priority]:
			t.Fatalf("message %v passed an earlier one of its priority", k)
		default:
			lastID[m.Priority] = m.ID
		}
	}
}

func contents(t *testing.T, url string) (all []queue.Message) {
	t.Helper()
	must(t, withClient(t.Context(), url, func(c *queue.Client) error {
		return peekAll(t.Context(), c.Queue(directQueue), false, func(m queue.Message) { all = append(all, m) })
	}))
	return all
}
