package cli

import (
	"errors"
	"slices"
	"testing"

	"github.com/oneq-go/queue/driver"
)

func TestBenchMeasuresSixWorkloadsAndLeavesNoQueue(t *testing.T) {
	s := newStore(t)
	var shapes [][3]any
	for _, r := range s.run("bench", "--duration=5ms", "--concurrency=3", "--json").objects(6) {
		shapes = append(shapes, [3]any{r["workload"], r["concurrency"], r["batch"]})
		if r["messages"].(float64) < 1 || r["messages_per_sec"].(float64) <= 0 || r["p50_sec"].(float64) > r["p99_sec"].(float64) {
			t.Errorf("got %v", r)
		}
	}
	const drain = "read and delete"
	if want := [][3]any{{"send", 1.0, 1.0}, {drain, 1.0, 1.0}, {"send", 3.0, 1.0}, {drain, 3.0, 1.0}, {"send", 1.0, 100.0}, {drain, 1.0, 100.0}}; !slices.Equal(shapes, want) {
		t.Errorf("got %v", shapes)
	}
	s.run("bench", "--duration=1ms").await("MESSAGES/S")
	failOn(s, func(driver.SendRequest) error { return errors.New("disk full") })
	s.start("bench").exits(exitFailed).notes("disk full")
	s.run("list").prints()
}
