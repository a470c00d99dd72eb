package wrongclock

import (
	"testing"
	"time"
)

func TestOnlyTheWallClockIsWrong(t *testing.T) {
	began := time.Now()
	for _, wrongBy := range []time.Duration{5 * time.Hour, -30 * time.Hour, 0} {
		if err := Set(wrongBy); err != nil {
			t.Fatal(err)
		}
		if got := time.Now().Round(0).Sub(began).Round(time.Hour); got != wrongBy {
			t.Errorf("time.Now is wrong by %v, want %v", got, wrongBy)
		}
		if monotonic, truth := time.Since(began), True().Sub(began); monotonic.Round(time.Hour) != 0 || truth.Round(time.Hour) != 0 {
			t.Errorf("the monotonic clock moved by %v, and the true time by %v", monotonic, truth)
		}
	}
}
