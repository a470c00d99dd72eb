package queue

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/oneq-go/queue/internal/wait"
)

// backoff is the pause after a number of failures: it doubles from least to
// most. Jitter adds up to a quarter, or at the cap takes up to a quarter off, so
// that pauses stay within both bounds and messages that failed together part.
func backoff(failures int, least, most time.Duration) time.Duration {
	d := least
	for i := 1; i < failures && d < most; i++ {
		d *= 2
	}
	if d += rand.N(d/4 + 1); d > most {
		d = max(least, most-rand.N(most/4+1))
	}
	return d
}

// outlasting returns a context that ends grace after ctx does, for a step that
// is better finished than cut short.
func outlasting(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = wait.For(longer, grace)
		cancel()
	})
	return longer, func() {
		stop()
		cancel()
	}
}
