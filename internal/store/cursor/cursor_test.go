package cursor

import (
	"testing"
	"time"
)

var (
	start  = time.Unix(1e9, 0)
	expiry = Expiry{MaxAge: time.Second}
)

// at returns a cursor whose scan from the head began at start and reached position.
func at(position int) *Cursor[int] {
	var c Cursor[int]
	c.Advance(c.Begin(start, expiry), position)
	return &c
}

func TestPositionAgesFromTheLastScanFromTheHead(t *testing.T) {
	c := at(1)
	c.Advance(c.Begin(start.Add(time.Second/2), expiry), 2)
	for age, want := range map[time.Duration]int{-1: 0, 0: 2, time.Second - 1: 2, time.Second: 0} {
		if scan := c.Begin(start.Add(age), expiry); scan.From != want || scan.Resumed != (want != 0) {
			t.Errorf("at age %v, the scan is %+v, want it from %d", age, scan, want)
		}
	}
}

func TestOnlyOneScanRefreshesThePosition(t *testing.T) {
	c, early := at(1), Expiry{MaxAge: time.Second, RefreshAfter: time.Second / 2}
	due := start.Add(early.RefreshAfter)
	if first, second := c.Begin(due, early), c.Begin(due, early); first.Resumed || !second.Resumed {
		t.Errorf("the scans are %+v and %+v, want only the first from the head", first, second)
	}
}

func TestRunningScanDoesNotUndoARewind(t *testing.T) {
	c := at(1)
	running := c.Begin(start, expiry)
	c.Rewind()
	c.Advance(running, 2)
	c.Advance(running.FromHead(), 2)
	if scan := c.Begin(start, expiry); scan.Resumed {
		t.Errorf("resumed from %d", scan.From)
	}
}

func TestRunningScanDoesNotUndoAScanFromTheHead(t *testing.T) {
	c := at(10)
	running := c.Begin(start, expiry)
	c.Advance(c.Begin(start, expiry).FromHead(), 3)
	c.Advance(running, 11)
	if scan := c.Begin(start, expiry); scan.From != 3 {
		t.Errorf("resumed from %d, past the late rows that follow 3", scan.From)
	}
}
