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
	m.advance(m.begin(now), at(time.Hour), now)
	earlier := scan{resumed: true, positions: m.positions, resets: m.resets}

	// The rescan finds the first of many rows that were committed late.
	late := at(2 * time.Hour)
	m.advance(scan{resets: m.resets}, late, now)
	m.advance(earlier, at(time.Minute), now)
	if got := m.positions[rank(late[0].Priority)]; got != late[0].position {
		t.Errorf("the mark is at %v, past the rows that follow %v", got.vt, late[0].position.vt)
	}
}

func TestAReadThatWasCutShortEndsTheMarksOfThoseThatPassedIt(t *testing.T) {
	now := time.Now()
	var m scanCursor
	large, small := m.begin(now), m.begin(now)
	// The large read has row 2 locked without taking it, and the small one skips it.
	m.advance(small, []claim{{position: position{vt: now.Add(-time.Hour), id: 3}}}, now)
	m.advance(large, []claim{{position: position{vt: now.Add(-time.Hour), id: 1}, size: driver.ResultBytes}}, now)
	if next := m.begin(now); next.resumed {
		t.Errorf("the next read starts from %v, past row 2", next.positions)
	}
}

func TestMarksAgeFromTheStartOfTheirRescan(t *testing.T) {
	began := time.Now().Add(-time.Hour)
	var m scanCursor
	m.advance(m.begin(began), []claim{{position: position{vt: began}}}, time.Now())
	for _, read := range []struct {
		why     string
		after   time.Duration
		resumed bool
	}{
		{"the marks are fresh", rescanEvery - 1, true},
		{"they are due for renewal", rescanEvery, false},
		{"another read is renewing them", time.Second - 1, true},
		{"they have run out", time.Second, false},
		{"they have still run out", time.Second, false},
	} {
		if got := m.begin(began.Add(read.after)).resumed; got != read.resumed {
			t.Errorf("when %s, a read starts from them: %v", read.why, got)
		}
	}
}
