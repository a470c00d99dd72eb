// Package chunk runs a large removal as many short statements, so that it makes
// progress under a statement timeout and holds its locks only briefly.
package chunk

import (
	"context"
	"time"
)

const (
	first, most = 100, 10_000
	// aim is how long a step's rows should take.
	aim = 50 * time.Millisecond
)

// Run calls step until it reports that it is done, and returns the sum of what
// the steps removed, also after an error. Each step commits by itself, and takes
// on at most limit rows. The limit grows while steps are quick. It shrinks when
// they are slow, or fail with an error that timedOut recognizes: such a step is
// repeated, unless it had one row only.
func Run(ctx context.Context, timedOut func(error) bool, step func(limit int) (removed int64, done bool, err error)) (total int64, _ error) {
	quickest := time.Hour
	for limit, ceiling := first, most; ; {
		start := time.Now()
		removed, done, err := step(limit)
		if err != nil {
			if limit == 1 || ctx.Err() != nil || !timedOut(err) {
				return total, err
			}
			limit, ceiling = max(1, limit/4), max(1, limit/2)
			continue
		}
		if total += removed; done {
			return total, nil
		}
		took := time.Since(start)
		// The quickest step stands for the round trip and the commit, which no limit shortens.
		quickest = min(quickest, took)
		if took < quickest+aim {
			limit = min(2*limit, ceiling)
		} else if took > quickest+2*aim {
			limit = max(1, limit/2)
		}
	}
}
