package mysql

import "testing"

func TestSearchUnderWayDoesNotUndoARewind(t *testing.T) {
	var rs relays
	r, leave := rs.join("jobs")
	defer leave()
	// search finds one row, and returns the mark from which it started.
	search := func(meanwhile func()) (from string) {
		_, err := r.search(t.Context(), func(mark string) ([]row, error) {
			from = mark
			meanwhile()
			return make([]row, 1), nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return from
	}
	search(func() { rs.rewind("jobs") })
	if from := search(func() {}); from != "" {
		t.Errorf("the search after a rewind started from %q, want the head", from)
	}
}
