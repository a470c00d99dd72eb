package rate

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestAGreedyReaderGetsNearlyTheLimitAndNeverMore(t *testing.T) {
	for seed, limit := range []Limit{{1, time.Second}, {100, time.Second}, {5000, time.Minute}, {7, 30 * time.Millisecond}} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		const periods = 20
		var w Window
		var delivered []time.Time
		start := time.Unix(1_800_000_000, 0)
		for now := start; now.Sub(start) < periods*limit.Per; {
			free, wait := w.Free(limit, now)
			if free == 0 {
				if n, _ := w.Free(limit, now.Add(wait)); n == 0 || wait <= 0 {
					t.Fatalf("%v: nothing is free after the wait of %v", limit, wait)
				}
				now = now.Add(wait)
				continue
			}
			n := 1 + random.IntN(min(free, 40))
			if w = Decode(w.Add(limit, now, n).Encode()); len(w) > slots+2 {
				t.Fatalf("%v: the window has %d entries", limit, len(w))
			}
			for range n {
				delivered = append(delivered, now)
			}
			now = now.Add(time.Duration(random.Int64N(int64(limit.Per) / 500)).Truncate(time.Microsecond))
		}
		for i := limit.Count; i < len(delivered); i++ {
			if span := delivered[i].Sub(delivered[i-limit.Count]); span < limit.Per {
				t.Fatalf("%v: %d deliveries within %v", limit, limit.Count+1, span)
			}
		}
		if least := periods * limit.Count * 95 / 100; len(delivered) < least {
			t.Errorf("%v: %d deliveries in %d periods, want at least %d", limit, len(delivered), periods, least)
		}
	}
}

func TestAClockThatIsSetBackDoesNotStopTheQueue(t *testing.T) {
	limit, now := Limit{1, time.Second}, time.Unix(1_800_000_000, 0)
	if free, _ := (Window{}).Add(limit, now, 1).Free(limit, now.Add(-time.Hour)); free != 1 {
		t.Errorf("%d deliveries are free, want 1", free)
	}
}
