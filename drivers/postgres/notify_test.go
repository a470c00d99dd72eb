package postgres

import (
	"slices"
	"testing"
	"time"
)

func TestTheGapBetweenNotificationsGrowsWithTheTraffic(t *testing.T) {
	// With a goroutine said to be running, none starts, and the test takes its turns.
	s := &store{}
	for sends, want := range map[int]time.Duration{1: 2 * time.Millisecond, 5: 10 * time.Millisecond, 1000: 24 * time.Millisecond} {
		s.notifier.running = true
		for range sends {
			s.notify(1, "jobs")
		}
		if queues, gap := s.notifier.take(); gap != want || !slices.Equal(queues, []string{"jobs"}) {
			t.Errorf("%d sends: announces %v and waits %v, want one queue and %v", sends, queues, gap, want)
		}
	}
}
