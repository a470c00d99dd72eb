package dashboard

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
)

func TestFiftyViewersCostTheStoreWhatOneDoes(t *testing.T) {
	targets := []string{"", "messages?queue=q", "messages?queue=q&state=archived", "message?queue=q&id=3", "failures?queue=q", "groups?queue=q", "schedules", "topics"}
	cost := func(viewers int) (reads int64) {
		synctest.Test(t, func(t *testing.T) {
			f := furnished(t, Options{})
			time.Sleep(time.Minute)
			start := f.store.reads.Load()
			var all sync.WaitGroup
			for i := range viewers {
				all.Go(func() {
					// Half come at the same instant, and the others are spread out.
					time.Sleep(time.Duration(i%2*i) * maxAge / time.Duration(viewers))
					for range 3 {
						for _, target := range targets {
							if res := f.get(target); res.Code != http.StatusOK {
								t.Errorf("%s gave status %d", target, res.Code)
							}
						}
						time.Sleep(maxAge)
					}
				})
			}
			all.Wait()
			reads = f.store.reads.Load() - start
			if time.Sleep(time.Hour); f.store.reads.Load()-start != reads {
				t.Error("the store is read while nobody looks")
			}
		})
		return reads
	}
	if one, fifty := cost(1), cost(50); one == 0 || fifty != one {
		t.Errorf("one viewer made %d reads, and fifty made %d", one, fifty)
	}
}

func TestPagesDoNotWaitForASlowCountAndSpaceItOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		f.fill("q", 123, queue.Outgoing{Body: []byte("payload")})
		f.store.countTime.Store(int64(5 * time.Second))
		start := time.Now()
		f.get("").is(http.StatusOK, "Counting…")
		f.get("messages?queue=q").is(http.StatusOK, "Counting…", "payload")
		if waited := time.Since(start); waited > 200*time.Millisecond {
			t.Errorf("the pages took %v", waited)
		}
		start = time.Now()
		for range 90 {
			time.Sleep(time.Second)
			f.get("")
		}
		if waited := time.Since(start) - 90*time.Second; waited > 0 {
			t.Errorf("pages waited %v for a count that was known to be slow", waited)
		}
		f.get("").is(http.StatusOK, ">123<", "counted <time")
		if n := f.store.counts.Load(); n != 2 {
			t.Errorf("%d counts of 5 s in 90 s, want 2", n)
		}
	})
}

func TestCloseCancelsACount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		f.fill("q", 1, queue.Outgoing{})
		f.store.countTime.Store(int64(time.Minute))
		f.get("")
		start := time.Now()
		if f.handler.Close(); time.Since(start) > 0 || f.log.String() != "" {
			t.Errorf("Close took %v, and logged %q", time.Since(start), &f.log)
		}
	})
}

func TestAnOutageIsShownAndLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		f.fill("q", 123, queue.Outgoing{})
		f.get("").is(http.StatusOK).lacks("last answers")
		f.store.down.Store(true)
		var logged int
		for i := range 3 {
			time.Sleep(maxAge)
			f.get("").is(http.StatusOK, "last answers", ">123<", "Unknown").lacks("db.internal")
			f.get("messages?queue=q").is(http.StatusServiceUnavailable, `data-refresh="all"`).lacks("db.internal")
			n := strings.Count(f.log.String(), "db.internal")
			if n == 0 || i > 0 && n != logged {
				t.Fatalf("the log is %s", &f.log)
			}
			logged = n
		}
		f.store.down.Store(false)
		time.Sleep(maxAge)
		f.get("messages?queue=q").is(http.StatusOK).lacks("last answers", "Unknown")
	})
}

func TestACountThatFailedSlowlyIsSoonTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		f.fill("q", 0, queue.Outgoing{})
		f.store.countTime.Store(int64(time.Minute))
		f.get("")
		f.store.down.Store(true)
		time.Sleep(time.Minute)
		f.store.countTime.Store(0)
		f.store.down.Store(false)
		f.get("").is(http.StatusOK, "Unknown")
		// One page starts the count, and the next shows it.
		time.Sleep(maxAge)
		f.get("")
		time.Sleep(maxAge)
		f.get("").is(http.StatusOK, "Idle").lacks("Unknown")
	})
}

func TestAPageThatLoadsForLongSaysThatTheStoreIsNotAnswering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		f.fill("q", 0, queue.Outgoing{})
		f.store.listTime.Store(int64(time.Minute))
		f.get("").is(http.StatusAccepted, "Loading")
		time.Sleep(longestLoading)
		f.get("").is(http.StatusServiceUnavailable, "The store is not answering", `data-refresh="all"`).lacks("Loading")
		f.post("pause?queue=q").is(http.StatusServiceUnavailable, "nothing was changed")
		f.store.listTime.Store(0)
		time.Sleep(time.Minute)
		f.get("").is(http.StatusOK, "Idle")
	})
}

func TestTheListShowsRatesAndPutsTroubleFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{})
		f.fill("z_unread", 1, queue.Outgoing{})
		time.Sleep(longWait)
		q := f.fill("busy", 0, queue.Outgoing{})
		f.get("")
		f.fill("busy", 14, queue.Outgoing{})
		_, err := q.Cancel(t.Context(), 1, 2, 3, 4, 5, 6)
		f.ok(err)
		time.Sleep(2 * time.Second)
		page := f.get("").is(http.StatusOK, "1 of 2 queues needs", `"In/s">7<`, `"Out/s">3<`, "1m 2s", "<polyline").Body.String()
		if stalled := strings.Index(page, "Stalled"); stalled < 0 || stalled > strings.Index(page, "Healthy") {
			t.Error("the stalled queue is not first")
		}
	})
}
