package engine

import (
	"context"
	"sync"
	"time"
)

const (
	// maxJobs is how many slow steps of upkeep a client runs at once, over all its queues.
	maxJobs = 2
	// finishJobsFor is how long Close lets them go on. A program that reads once and exits then
	// still does its share.
	finishJobsFor = time.Second
)

// background runs the engine's short-lived goroutines. None outlives its task, so a client
// that is not in use has none, and fits in a test with a fake clock.
type background struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// jobs is a semaphore for the slow steps of upkeep.
	jobs chan struct{}
}

func newBackground() *background {
	b := &background{jobs: make(chan struct{}, maxJobs)}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// start runs a task with the values of ctx, but not its cancellation. It must be called within
// a call that Close waits for.
func (b *background) start(ctx context.Context, timeout time.Duration, task func(context.Context)) {
	b.running.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		defer cancel()
		defer context.AfterFunc(b.ctx, cancel)()
		task(ctx)
	})
}

func (b *background) stop() {
	defer b.cancel()
	timer := time.AfterFunc(finishJobsFor, b.cancel)
	defer timer.Stop()
	b.running.Wait()
}
