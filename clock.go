package queue

import (
	"context"
	"time"

	"github.com/oneq-go/queue/internal/wait"
)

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
