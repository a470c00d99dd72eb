package sqldb

import (
	"context"
	"log/slog"
	"time"

	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/wait"
)

// Sweeper removes finished rows in the background. It runs only after a call of Kick, so an
// idle driver makes no queries.
type Sweeper struct {
	logger *slog.Logger
	kicks  chan struct{}
	cancel context.CancelFunc
	done   chan struct{}
}

// StartSweeper starts a goroutine that waits for a Kick, waits for delay so that more rows can
// accumulate, and then calls sweep until it reports no more rows. After an error it logs and
// retries with backoff, since unswept rows only take up space.
func StartSweeper(delay time.Duration, logger *slog.Logger, sweep func(context.Context) (more bool, err error)) *Sweeper {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Sweeper{logger: logger, kicks: make(chan struct{}, 1), cancel: cancel, done: make(chan struct{})}
	go s.run(ctx, delay, sweep)
	return s
}

func (s *Sweeper) run(ctx context.Context, delay time.Duration, sweep func(context.Context) (bool, error)) {
	defer close(s.done)
	for pause, failures := delay, 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.kicks:
		}
		if wait.For(ctx, pause) != nil {
			return
		}
		more, err := sweep(ctx)
		for more && err == nil && ctx.Err() == nil {
			more, err = sweep(ctx)
		}
		if err == nil || ctx.Err() != nil {
			pause, failures = delay, 0
			continue
		}
		failures++
		pause = backoff.After(failures, 2*delay, max(2*delay, time.Minute))
		s.logger.WarnContext(ctx, "oneq: cannot remove finished rows, which take up space until it can", "error", err, "retry_in", pause)
		s.Kick()
	}
}

// Kick schedules a sweep. It never blocks.
func (s *Sweeper) Kick() {
	select {
	case s.kicks <- struct{}{}:
	default:
	}
}

// Stop cancels any running sweep and waits for the goroutine to end.
func (s *Sweeper) Stop() {
	s.cancel()
	<-s.done
}
