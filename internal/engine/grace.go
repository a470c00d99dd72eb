package engine

import (
	"context"

	"github.com/oneq-go/queue/internal/engine/batch"
	"github.com/oneq-go/queue/internal/wait"
)

// WithGrace returns a context that ends [batch.Grace] after ctx does, for a step that
// is better finished than interrupted.
func WithGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = wait.For(longer, batch.Grace)
		cancel()
	})
	return longer, func() {
		stop()
		cancel()
	}
}
