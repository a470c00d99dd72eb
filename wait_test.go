package queue_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// sendElsewhere stores a message as another process would, unseen by the client.
func sendElsewhere(t *testing.T, s *spy, n int) {
	t.Helper()
	_, err := s.Driver.Send(t.Context(), driver.SendRequest{Queue: "jobs", Messages: make([]driver.Outgoing, n)})
	ok(t, err)
}

func servedAfter(t *testing.T, since time.Time, results ...func() ([]queue.Message, error)) time.Duration {
	t.Helper()
	for _, result := range results {
		msgs, err := result()
		ok(t, err)
		equal(t, "messages", len(msgs), 1)
	}
	return time.Since(since)
}

func TestWaitingReadsShareOnePoller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		_, q := open(t, s)
		var results []func() ([]queue.Message, error)
		for range 50 {
			results = append(results, readLater(t.Context(), q, queue.ReadOptions{Wait: time.Hour}))
		}
		before := len(s.seen("Read"))
		time.Sleep(10*time.Second + 50*time.Millisecond)
		equal(t, "polls in ten seconds", len(s.seen("Read"))-before, 40)
		sendElsewhere(t, s, 50)
		equal(t, "time until all are served", servedAfter(t, time.Now(), results...), 200*time.Millisecond)
	})
}

func TestAWaitingReadKeepsPaceWithAFlowAndThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		_, q := open(t, s)
		const gap = 4 * time.Millisecond
		for i := range 10 {
			result := readLater(t.Context(), q, queue.ReadOptions{Wait: time.Hour, Max: 100})
			if i < 2 {
				// The first messages come by the usual poll, and show the pace.
				sendElsewhere(t, s, 63)
				_, err := result()
				ok(t, err)
				continue
			}
			time.Sleep(gap - time.Millisecond)
			sendElsewhere(t, s, 1)
			if late := servedAfter(t, time.Now(), result); late > time.Millisecond {
				t.Errorf("message %d of the flow waited for %v", i, late)
			}
		}
		before := len(s.seen("Read"))
		readLater(t.Context(), q, queue.ReadOptions{Wait: time.Hour})
		time.Sleep(200 * time.Millisecond)
		equal(t, "reads after the flow ended", len(s.seen("Read"))-before, 5)
	})
}

func TestPollingGoesOnWhenThePollerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		_, q := open(t, s)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		readLater(ctx, q, queue.ReadOptions{Wait: time.Hour})
		second := readLater(t.Context(), q, queue.ReadOptions{Wait: time.Hour})
		sendElsewhere(t, s, 1)
		equal(t, "wait", servedAfter(t, time.Now(), second), 250*time.Millisecond)
	})
}

func TestALocalSendWakesAWaitingReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q := open(t, newSpy())
		result := readLater(t.Context(), q, queue.ReadOptions{Max: 10, Wait: time.Hour})
		start := time.Now()
		send(t, q, "a")
		equal(t, "wait", servedAfter(t, start, result), 0)
	})
}

func TestAShortWaitLooksOnceMoreAtItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		_, q := open(t, s)
		result := readLater(t.Context(), q, queue.ReadOptions{Wait: 100 * time.Millisecond})
		sendElsewhere(t, s, 1)
		equal(t, "wait", servedAfter(t, time.Now(), result), 100*time.Millisecond)
	})
}

func TestAWatchWakesReadsAndEndsWhenUnusedOrClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		s.features.Watch = true
		c, q := open(t, s)
		wakeOne := func() {
			result := readLater(t.Context(), q, queue.ReadOptions{Wait: time.Hour})
			sendElsewhere(t, s, 1)
			start := time.Now()
			s.wakes[len(s.wakes)-1]()
			equal(t, "wait", servedAfter(t, start, result), 0)
			_, err := q.Purge(t.Context())
			ok(t, err)
		}
		wakeOne()
		wakeOne()
		equal(t, "watches begun and stopped", s.watches(), [2]int{1, 0})
		time.Sleep(2 * time.Minute)
		equal(t, "after a pause", s.watches(), [2]int{1, 1})
		wakeOne()
		ok(t, c.Close())
		equal(t, "after Close", s.watches(), [2]int{2, 2})
	})
}
