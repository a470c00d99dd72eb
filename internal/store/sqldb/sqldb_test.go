package sqldb

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/oneq-go/queue/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConsecutiveEndsARunAtAGapOrARepeat(t *testing.T) {
	got := slices.Collect(Consecutive([]int64{1, 2, 3, 5, 7, 8, 8, 9}))
	if want := "[[1 2 3] [5] [7 8] [8 9]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
	if got := slices.Collect(Consecutive(nil)); got != nil {
		t.Errorf("no IDs gave %v", got)
	}
}

func TestSplitKeepsWithinBothLimits(t *testing.T) {
	got := Split([]int{20, 1, 1, 1, 1, 9, 1, 20}, Limit{Params: 7, Bytes: 10}, 2, func(n int) int { return n })
	if want := "[[20] [1 1 1] [1 9] [1] [20]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestLists(t *testing.T) {
	got := Numbered(Repeat("(?,?)", 2)) + Repeat("?", 0) + " " + IDList([]int64{3, -1})
	if want := "($1,$2),($3,$4) 3,-1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHeadersComeBackOrAreRefused(t *testing.T) {
	headers := map[string]string{"b": "", "a": "é"}
	blob := EncodeHeaders(headers)
	if want := "\x01a\x00é\x00b\x00\x00"; string(blob) != want {
		t.Errorf("the stored form is %q, want %q", blob, want)
	}
	if got, err := DecodeHeaders(blob); err != nil || !maps.Equal(got, headers) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, damaged := range []string{"\x02a\x00b\x00", "\x01a", "\x01a\x00", "\x01a\x00b"} {
		if got, err := DecodeHeaders([]byte(damaged)); err == nil {
			t.Errorf("%q gave %v", damaged, got)
		}
	}
}

func TestOnlyTheVeryLeaseMatches(t *testing.T) {
	o := NewOutcomes([]driver.Lease{{ID: 9, ReadCount: 1}, {ID: 5, ReadCount: 1}, {ID: 7, Token: 1}, {ID: 2}})
	for _, row := range []driver.Lease{{ID: 2}, {ID: 5, ReadCount: 2}, {ID: 7}, {ID: 9, ReadCount: 1}} {
		o.Match(row)
	}
	if !slices.Equal(o.Held, []bool{true, false, false, true}) || !slices.Equal(o.HeldIDs(), []int64{2, 9}) {
		t.Errorf("got %v and %v", o.Held, o.HeldIDs())
	}
}

func TestSweeperRunsOnlyWhenKickedAndOutlastsErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		s := StartSweeper(time.Second, slog.New(slog.DiscardHandler), func(context.Context) (bool, error) {
			n := calls.Add(1)
			if n == 2 {
				return false, errors.New("other")
			}
			return n == 1, nil
		})
		defer s.Stop()
		for _, want := range []int32{0, 3, 4} {
			time.Sleep(time.Hour)
			if got := calls.Load(); got != want {
				t.Fatalf("swept %d times, want %d", got, want)
			}
			s.Kick()
		}
	})
}
