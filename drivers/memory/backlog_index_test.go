package memory

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestTheIndexFindsWhatItHoldsHoweverGapsWereClosed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var x index
	held := map[int64]*message{}
	for id := int64(1); id <= 1000; id++ {
		held[id] = &message{id: id}
		x.add(held[id])
		for range 3 {
			if gone := id - random.Int64N(20); held[gone] != nil {
				x.remove(gone)
				delete(held, gone)
			}
		}
		for sought := range id + 2 {
			if got := x.get(sought); got != held[sought] {
				t.Fatalf("after %d messages, ID %d gives %v, want %v", id, sought, got, held[sought])
			}
		}
	}
	for _, id := range []int64{math.MinInt64, -1, math.MaxInt64} {
		if got := x.get(id); got != nil {
			t.Errorf("ID %d gives message %d", id, got.id)
		}
	}
}
