package mongodb

import (
	"slices"
	"testing"
)

func TestBisectFindsALongRunInFewTests(t *testing.T) {
	items := make([]int, 10_000)
	for i := range items {
		items[i] = i
	}
	for _, locked := range [][]int{nil, {0}, {9999}, {3, 5, 7000}, items[:100], items[1234:8000], items} {
		tests := 0
		got, err := bisect(items, func(some []int) (bool, error) {
			tests++
			return slices.ContainsFunc(some, func(i int) bool { _, found := slices.BinarySearch(locked, i); return found }), nil
		})
		if err != nil || !slices.Equal(got, locked) || tests > 200 {
			t.Errorf("found %d of %d locked items in %d tests (%v)", len(got), len(locked), tests, err)
		}
	}
}
