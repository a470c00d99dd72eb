package chunk

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

var errTimeout, errOther = errors.New("timeout"), errors.New("other")

func timedOut(err error) bool { return errors.Is(err, errTimeout) }

func TestRunRemovesEverythingInFewStepsWhateverARowAndARoundTripCost(t *testing.T) {
	const rows = 300_000
	for _, tc := range []struct {
		row, roundTrip, timeout time.Duration
		maxSteps                int
	}{
		{time.Microsecond, time.Millisecond, time.Hour, 50},
		{time.Microsecond, 200 * time.Millisecond, time.Hour, 50},
		{10 * time.Microsecond, time.Millisecond, 20 * time.Millisecond, 500},
		{10 * time.Millisecond, time.Millisecond, 200 * time.Millisecond, rows / 5},
	} {
		synctest.Test(t, func(t *testing.T) {
			left, steps := rows, 0
			total, err := Run(t.Context(), timedOut, func(limit int) (int64, bool, error) {
				steps++
				n := min(limit, left)
				cost := time.Duration(n) * tc.row
				if time.Sleep(tc.roundTrip + min(cost, tc.timeout)); cost > tc.timeout {
					return 0, false, errTimeout
				}
				left -= n
				return int64(n), left == 0, nil
			})
			if err != nil || total != rows || steps > tc.maxSteps {
				t.Errorf("%+v: removed %d in %d steps, with the error %v", tc, total, steps, err)
			}
		})
	}
}

func TestRunGivesUpOnOtherErrorsAndWhenOneRowTimesOut(t *testing.T) {
	for _, fault := range []error{errTimeout, errOther} {
		first := true
		total, err := Run(t.Context(), timedOut, func(int) (int64, bool, error) {
			if first {
				first = false
				return 7, false, nil
			}
			return 0, false, fault
		})
		if total != 7 || !errors.Is(err, fault) {
			t.Errorf("got %d and %v, want 7 and %v", total, err, fault)
		}
	}
}
