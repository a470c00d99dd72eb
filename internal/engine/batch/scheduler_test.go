package batch

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestYieldWaitsOnlyForTheGoroutinesExpectedBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			s       Scheduler
			resumed atomic.Int64
		)
		s.Yield() // With nobody expected it returns at once, or the bubble would deadlock.
		for _, n := range []int{2, 3} {
			s.Expect(n)
			go func() {
				s.Yield()
				resumed.Add(1)
			}()
			synctest.Wait()
		}
		s.Expect(1)
		for started, want := range []int64{0, 0, 1, 1, 1, 2} {
			if synctest.Wait(); resumed.Load() != want {
				t.Errorf("after %d goroutines started, %d Yields returned, want %d", started, resumed.Load(), want)
			}
			s.Started()
		}
	})
}
