package postgres

import (
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
)

func TestAnEarlierReadDoesNotUndoARescan(t *testing.T) {
	now := time.Now()
	at := func(ago time.Duration) []claim { return []claim{{position: position{vt: now.Add(-ago)}}} }
	var m scanCursor
	m.advancePast(m.Begin(now, cursorExpiry), at(time.Hour), now)
	earlier := m.Begin(now, cursorExpiry)

	// The rescan finds the first of many rows that were committed late.
	late := at(2 * time.Hour)
	m.advancePast(earlier.FromHead(), late, now)
	m.advancePast(earlier, at(time.Minute), now)
	if got := m.Begin(now, cursorExpiry).From[rank(late[0].Priority)]; got != late[0].position {
		t.Errorf("the cursor is at %v, past the rows that follow %v", got.vt, late[0].position.vt)
	}
}

func TestAReadThatWasCutShortRewindsTheCursor(t *testing.T) {
	now := time.Now()
	var m scanCursor
	large, small := m.Begin(now, cursorExpiry), m.Begin(now, cursorExpiry)
	// The large read has row 2 locked without taking it, and the small one skips it.
	m.advancePast(small, []claim{{position: position{vt: now.Add(-time.Hour), id: 3}}}, now)
	m.advancePast(large, []claim{{position: position{vt: now.Add(-time.Hour), id: 1}, size: driver.ResultBytes}}, now)
	if next := m.Begin(now, cursorExpiry); next.Resumed {
		t.Errorf("the next read starts from %v, past row 2", next.From)
	}
}

func TestTheCursorAgesFromTheStartOfItsRescan(t *testing.T) {
	began := time.Now().Add(-time.Hour)
	var m scanCursor
	m.advancePast(m.Begin(began, cursorExpiry), []claim{{position: position{vt: began}}}, time.Now())
	for _, read := range []struct {
		why     string
		after   time.Duration
		resumed bool
	}{
		{"the positions are fresh", cursorExpiry.RefreshAfter - 1, true},
		{"they are due for renewal", cursorExpiry.RefreshAfter, false},
		{"another read is renewing them", time.Second - 1, true},
		{"they have run out", time.Second, false},
		{"they have still run out", time.Second, false},
	} {
		if got := m.Begin(began.Add(read.after), cursorExpiry).Resumed; got != read.resumed {
			t.Errorf("when %s, a read starts from them: %v", read.why, got)
		}
	}
}
