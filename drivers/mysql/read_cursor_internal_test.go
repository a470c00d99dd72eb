package mysql

import "testing"

func TestSearchUnderWayDoesNotUndoARewind(t *testing.T) {
	var cursors scanCursors
	r, release := cursors.acquire("jobs")
	defer release()
	// search finds one row, and returns the position from which it started.
	search := func(meanwhile func()) (from string) {
		_, err := r.search(t.Context(), func(position string) ([]row, error) {
			from = position
			meanwhile()
			return make([]row, 1), nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return from
	}
	search(func() { cursors.rewind("jobs") })
	if from := search(func() {}); from != "" {
		t.Errorf("the search after a rewind started from %q, want the head", from)
	}
}
