// Package backoff computes the pauses between retries.
package backoff

import (
	"math/rand/v2"
	"time"
)

// After returns the pause after a number of failures: it doubles from least to
// most. Jitter adds up to a quarter, or at the cap takes up to a quarter off, so
// that pauses stay within both bounds and calls that failed together spread out.
func After(failures int, least, most time.Duration) time.Duration {
	d := least
	for i := 1; i < failures && d < most; i++ {
		d *= 2
	}
	if d += rand.N(d/4 + 1); d > most {
		d = max(least, most-rand.N(most/4+1))
	}
	return d
}
