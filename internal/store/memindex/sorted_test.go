package memindex

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortedAgreesWithAMapAsItGrowsAndShrinks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s Sorted[int, int]
	want := map[int]int{}
	const keys = 10 * runLength
	for step := range 20 * keys {
		key := 1 + random.IntN(keys)
		switch {
		case step < keys/2:
			key = 2*step + 1
			fallthrough
		case step < 8*keys && random.IntN(4) > 0:
			s.Put(key, step)
			want[key] = step
		default:
			s.Delete(key)
			delete(want, key)
		}
		probe := random.IntN(keys + 2)
		value, found := s.Get(probe)
		if wanted, ok := want[probe]; value != wanted || found != ok || s.Len() != len(want) {
			t.Fatalf("step %d: key %d gives %d, %v among %d, want %d, %v among %d", step, probe, value, found, s.Len(), wanted, ok, len(want))
		}
		if step%100 != 0 {
			continue
		}
		sorted := slices.Sorted(maps.Keys(want))
		if len(sorted) > 0 && s.First() != sorted[0] {
			t.Fatalf("step %d: the first key is %d, want %d", step, s.First(), sorted[0])
		}
		var got []int
		for key := range s.After(probe) {
			got = append(got, key)
		}
		if from, _ := slices.BinarySearch(sorted, probe+1); !slices.Equal(got, sorted[from:]) {
			t.Fatalf("step %d: after %d come %v, want %v", step, probe, got, sorted[from:])
		}
	}
}
