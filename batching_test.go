package queue_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oneq-go/queue"
)

// sendLater starts a Send and lets it get as far as it can.
func sendLater(ctx context.Context, q *queue.Queue, msg queue.Outgoing) func() (int64, error) {
	defer synctest.Wait()
	return later(func() (int64, error) { return q.Send(ctx, msg) })
}

func readLater(ctx context.Context, q *queue.Queue, opts queue.ReadOptions) func() ([]queue.Message, error) {
	defer synctest.Wait()
	return later(func() ([]queue.Message, error) { return q.Read(ctx, opts) })
}

// heldSpy returns a queue on which one method blocks until release is called.
func heldSpy(t *testing.T, method string) (s *spy, q *queue.Queue, release func()) {
	s = newSpy()
	_, q = open(t, s)
	hook, release := hold()
	s.on(method, hook)
	return s, q, release
}

func TestSendsThatArriveDuringOneGoTogetherAsTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, q, release := heldSpy(t, "Send")
		start := time.Now()
		var results []func() (int64, error)
		for i := range 10 {
			results = append(results, sendLater(t.Context(), q, text(fmt.Sprint(i))))
		}
		release()
		for i, result := range results {
			id, err := result()
			ok(t, err)
			equal(t, "ID", id, int64(i+1))
		}
		same(t, "batches", s.seen("Send"), 1, 9)
		equal(t, "time spent waiting for other callers", time.Since(start), 0)
	})
}

func TestManySmallSendsFormTwoBatchesIfTheDriverGainsFromThat(t *testing.T) {
	for name, c := range map[string]struct {
		parallel bool
		group    string
		batches  []int
	}{
		"declared":     {true, "", []int{1, 1, 49, 49}},
		"not declared": {false, "", []int{1, 99}},
		"with groups":  {true, "g", []int{1, 99}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSpy()
				s.features.ParallelSends, s.features.Records, s.features.Notes, s.features.Groups = c.parallel, true, true, true
				_, q := open(t, s)
				hook, release := hold()
				s.on("Send", hook)
				for range 100 {
					sendLater(t.Context(), q, queue.Outgoing{Group: c.group})
				}
				release()
				synctest.Wait()
				same(t, "batches", slices.Sorted(slices.Values(s.seen("Send"))), c.batches...)
			})
		})
	}
}

func TestBulkSendsRunSideBySideAndThenFormBatchesWithinTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, q, release := heldSpy(t, "Send")
		for range 8 + 17 {
			later(func() ([]int64, error) { return q.SendBatch(t.Context(), make([]queue.Outgoing, 4000)) })
			synctest.Wait()
		}
		equal(t, "calls under way", len(s.seen("Send")), 8)
		release()
		synctest.Wait()
		same(t, "batches", slices.Sorted(slices.Values(s.seen("Send"))), append(slices.Repeat([]int{4000}, 9), slices.Repeat([]int{8000}, 8)...)...)
	})
}

func TestARefusedMessageFailsOnlyItsSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, q, release := heldSpy(t, "Send")
		var results []func() (int64, error)
		for _, body := range []string{"a", "b", "refuse me", "c", "d"} {
			results = append(results, sendLater(t.Context(), q, text(body)))
		}
		release()
		for i, result := range results {
			if _, err := result(); errors.Is(err, queue.ErrTooLarge) != (i == 2) {
				t.Errorf("sender %d got %v", i, err)
			}
		}
		same(t, "stored", bodies(peek(t, q)), "a", "b", "c", "d")
	})
}

func TestASenderWhoLeavesFailsNobodyAndMayReuseItsBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, q, releaseFirst := heldSpy(t, "Send")
		sendLater(t.Context(), q, text("first"))
		early, leaveEarly := context.WithCancel(t.Context())
		late, leaveLate := context.WithCancel(t.Context())
		reused := text("late")
		leftEarly, leftLate := sendLater(early, q, text("early")), sendLater(late, q, reused)
		stayed := sendLater(t.Context(), q, text("stayed"))

		leaveEarly()
		_, err := leftEarly()
		is(t, err, context.Canceled)
		hook, releaseSecond := hold()
		s.on("Send", hook)
		releaseFirst()
		synctest.Wait()
		leaveLate()
		_, err = leftLate()
		is(t, err, context.Canceled)
		copy(reused.Body, "XXXX")
		releaseSecond()
		_, err = stayed()
		ok(t, err)
		same(t, "stored", bodies(peek(t, q)), "first", "late", "stayed")
	})
}

func TestOnlyASendThatStoredNothingIsRetried(t *testing.T) {
	for _, tc := range []struct {
		fault error
		tries int
	}{{queue.ErrNotStored, 3}, {errOutage, 1}} {
		synctest.Test(t, func(t *testing.T) {
			s := newSpy()
			_, q := open(t, s)
			s.on("Send", failWith(tc.fault))
			_, err := q.Send(t.Context(), text("a"))
			is(t, err, tc.fault)
			equal(t, "tries", len(s.seen("Send")), tc.tries)
			s.on("Send", nil)
			send(t, q, "b")
		})
	}
}

func TestAStalledBatchHoldsUpOthersForOnlyASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, q, release := heldSpy(t, "Send")
		defer release()
		sendLater(t.Context(), q, text("stalled"))
		s.on("Send", nil)
		start := time.Now()
		send(t, q, "a", "b")
		equal(t, "wait", time.Since(start), time.Second)
	})
}

func TestAStalledStoreGetsABoundedNumberOfCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, q, release := heldSpy(t, "Send")
		for range 20 {
			sendLater(t.Context(), q, text("a"))
			time.Sleep(2 * time.Second)
		}
		equal(t, "calls under way", len(s.seen("Send")), 4)
		release()
		synctest.Wait()
		equal(t, "stored", len(peek(t, q)), 20)
	})
}

func TestBulkReadsRunSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, q, release := heldSpy(t, "Read")
		defer release()
		for range 10 {
			readLater(t.Context(), q, queue.ReadOptions{Max: 100})
		}
		equal(t, "calls under way", len(s.seen("Read")), 8)
	})
}

func TestAReadWhoseCallerLeftCostsNothing(t *testing.T) {
	// Small and bulk Reads take different lanes.
	for _, most := range [][2]int{{2, 3}, {2, 100}, {100, 3}, {100, 100}} {
		synctest.Test(t, func(t *testing.T) {
			s := newSpy()
			_, q := open(t, s)
			send(t, q, "a", "b", "c")
			hook, release := hold()
			s.onceDone("Read", hook)
			ctx, leave := context.WithCancel(t.Context())
			left := readLater(ctx, q, queue.ReadOptions{Max: most[0]})
			leave()
			_, err := left()
			is(t, err, context.Canceled)
			next := readLater(t.Context(), q, queue.ReadOptions{Max: most[1]})
			release()
			msgs, err := next()
			ok(t, err)
			same(t, fmt.Sprint("order after Reads of ", most), bodies(msgs), "a", "b", "c")
			for _, m := range msgs {
				equal(t, "read count", m.ReadCount, 1)
			}
		})
	}
}

func TestReadersWhomAShortBatchMissedAreStillServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, q, release := heldSpy(t, "Read")
		s.readCap = 1
		send(t, q, "a", "b", "c", "d")
		var results []func() ([]queue.Message, error)
		for range 4 {
			results = append(results, readLater(t.Context(), q, queue.ReadOptions{}))
		}
		release()
		for _, result := range results {
			msgs, err := result()
			ok(t, err)
			equal(t, "messages", len(msgs), 1)
		}
	})
}

func TestReceiptsForOneMessageActAsIfInTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		_, q := open(t, s)
		send(t, q, "a")
		old := read(t, q, 1)[0].Receipt
		ok(t, q.SetVisibility(t.Context(), 0, old, old))
		current := read(t, q, 1)[0].Receipt
		stale, isStale := errors.AsType[*queue.StaleError](q.Delete(t.Context(), old, current, current))
		if !isStale {
			t.Fatal("no StaleError")
		}
		same(t, "stale receipts", stale.Receipts, old, current)
		same(t, "requests", s.seen("Delete"), 1, 1)
		same(t, "left", bodies(peek(t, q)))
	})
}

func TestCloseFinishesAcceptedCallsAndRefusesNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSpy()
		c, q := open(t, s)
		idle, err := c.Create(t.Context(), "idle")
		ok(t, err)
		waiting := readLater(t.Context(), idle, queue.ReadOptions{Wait: time.Hour})
		hook, release := hold()
		s.on("Send", hook)
		running, queued := sendLater(t.Context(), q, text("a")), sendLater(t.Context(), q, text("b"))
		closed := later(func() (int, error) {
			err := c.Close()
			return len(s.seen("Send")), err
		})
		_, err = waiting()
		is(t, err, queue.ErrClosed)
		_, err = q.Send(t.Context(), text("c"))
		is(t, err, queue.ErrClosed)
		release()
		for _, result := range []func() (int64, error){running, queued} {
			_, err = result()
			ok(t, err)
		}
		sends, err := closed()
		ok(t, err)
		equal(t, "sends made before Close returned", sends, 2)
	})
}

type valueKey string

func TestABatchHasOnlyTheValuesThatItsCallersShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, q, release := heldSpy(t, "Send")
		var seen []string
		s.onceDone("Send", func(ctx context.Context) error {
			seen = append(seen, fmt.Sprint(ctx.Value(valueKey("tenant")), " ", ctx.Value(valueKey("region")), " ", ctx.Value(valueKey("tags")), " ", ctx.Value(valueKey("own"))))
			return nil
		})
		common := context.WithValue(context.WithValue(t.Context(), valueKey("region"), "eu"), valueKey("tags"), []string{"x"})
		var results []func() (int64, error)
		for i := range 20 {
			ctx := context.WithValue(context.WithValue(common, valueKey("tenant"), i), valueKey("own"), struct{ m map[int]int }{})
			results = append(results, sendLater(ctx, q, text("a")))
		}
		release()
		for _, result := range results {
			_, err := result()
			ok(t, err)
		}
		same(t, "values", seen, "0 eu [x] {map[]}", "<nil> eu [x] <nil>")
	})
}
