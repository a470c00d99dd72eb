package sizecut

import (
	"testing"

	"github.com/oneq-go/queue/driver"
)

const limit = driver.ResultBytes

func itself(size *int) int { return *size }

func TestCuts(t *testing.T) {
	for _, c := range []struct {
		sizes             []int
		untilFull, within int
		full, cut         bool
	}{
		{sizes: nil},
		{sizes: []int{1, limit - 2}, untilFull: 2, within: 2},
		{sizes: []int{1, limit - 1}, untilFull: 2, full: true, within: 2},
		{sizes: []int{1, limit - 1, 0, 1}, untilFull: 2, full: true, within: 3, cut: true},
		{sizes: []int{1, limit, 1}, untilFull: 2, full: true, within: 1, cut: true},
		{sizes: []int{limit + 1, 1}, untilFull: 1, full: true, within: 1, cut: true},
	} {
		if kept, full := UntilFull(c.sizes, itself); len(kept) != c.untilFull || full != c.full {
			t.Errorf("UntilFull(%v) = %v, %v", c.sizes, kept, full)
		}
		if kept, cut := Within(c.sizes, itself); len(kept) != c.within || cut != c.cut {
			t.Errorf("Within(%v) = %v, %v", c.sizes, kept, cut)
		}
	}
}

func TestTotalAtTheLimit(t *testing.T) {
	var total Total
	total.Add(limit - 1)
	if total.Full() || !total.Fits(1) || total.Fits(2) {
		t.Error("one byte short of the limit, exactly one more byte should fit")
	}
	if total.Add(1); !total.Full() {
		t.Error("a total at the limit is not full")
	}
}

func TestCutsDoNotAllocate(t *testing.T) {
	sizes := []int{1, limit, 1}
	if n := testing.AllocsPerRun(10, func() { UntilFull(sizes, itself); Within(sizes, itself) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
