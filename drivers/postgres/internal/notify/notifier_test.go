package notify

import (
	"slices"
	"testing"
	"time"
)

func TestTheGapBetweenNotificationsGrowsWithTheTraffic(t *testing.T) {
	// Setting running keeps Notify from starting its goroutine, so the test can call take
	// itself.
	n := NewNotifier(Owner{}, nil)
	for sends, want := range map[int]time.Duration{1: 2 * time.Millisecond, 5: 10 * time.Millisecond, 1000: 24 * time.Millisecond} {
		n.running = true
		for range sends {
			n.Notify(1, "jobs")
		}
		if queues, gap := n.take(); gap != want || !slices.Equal(queues, []string{"jobs"}) {
			t.Errorf("%d sends: announces %v and waits %v, want one queue and %v", sends, queues, gap, want)
		}
	}
}
