package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/wait"
)

// Upkeep needs no leader: every client that reads a queue does all of it, and each step is safe to
// run in many processes at once. Reads start the steps that are due, and so do a Read that
// waits, Consume and Client.Upkeep.

const (
	// jobTimeout bounds one background job, and inlineTimeout a step that a Read waits for.
	jobTimeout, inlineTimeout = 30 * time.Second, 5 * time.Second
	// pauseAfterFailure is the pause before a step that failed is tried again.
	pauseAfterFailure = 2 * time.Second
	// leastUpkeepPause keeps a step that is due but cannot start from being polled for in a tight loop.
	leastUpkeepPause = 20 * time.Millisecond
)

// upkeepState holds the steps of one queue's upkeep.
type upkeepState struct {
	ticks, repair, retention, expiry step
	// sweep belongs to the expiry step, and ticked to the ticks step.
	sweep  sweep
	ticked map[string]time.Time
	// thorough says that expired messages are searched for although no TTL is known to be in use.
	thorough atomic.Bool
}

// step is one kind of upkeep, which runs once at a time.
type step struct {
	running atomic.Bool
	// next is nil if the step has not run yet.
	next atomic.Pointer[nextRun]
}

// nextRun is when a step is due again, unless the setting that it ran under changes.
type nextRun struct {
	at      time.Time
	setting time.Duration
}

// untilDue is at most zero if the step is due. It is positive while the step runs.
func (s *step) untilDue(setting time.Duration) time.Duration {
	next := s.next.Load()
	switch {
	case s.running.Load():
		return refreshViewAfter / 4
	case next == nil || next.setting != setting:
		return 0
	}
	return time.Until(next.at)
}

func (s *step) begin(setting time.Duration) bool {
	return s.untilDue(setting) <= 0 && s.running.CompareAndSwap(false, true)
}

// job is a step of upkeep that applies to a queue.
type job struct {
	*step
	setting time.Duration
	// failure is the log line for its errors.
	failure string
	// run does the step once, and returns the pause until the next time.
	run func(context.Context) (time.Duration, error)
}

func (q *Queue) sweeps(st *queueState, v *view) bool {
	return (v.TTL > 0 || v.Paused || st.sawTTL.Load() || st.upkeep.thorough.Load()) && q.HasNotes()
}

// keepUp starts the steps that are due. A schedule's tick and the first repair of groups run on
// the caller's goroutine, so that even a program that reads once finds their messages. A Read in a
// transaction waits for no step, because the step may need that transaction's lock or connection.
func (q *Queue) keepUp(ctx context.Context, st *queueState, v *view) {
	u := &st.upkeep
	if !v.firstTick.IsZero() && !time.Now().Before(v.firstTick) && u.ticks.begin(0) {
		own := q.alone(q.Name)
		own.runJob(ctx, !q.inTx, job{&u.ticks, 0, tickFailed, func(ctx context.Context) (time.Duration, error) { return own.tickAll(ctx, u, v) }})
	}
	if v.driverUpkeep != nil && u.repair.begin(0) {
		q.alone(q.Name).runJob(ctx, !q.inTx && u.repair.next.Load() == nil, job{&u.repair, 0, "oneq: cannot repair groups or prune keys", v.driverUpkeep})
	}
	if keep := v.ArchiveFor; keep > 0 && u.retention.begin(keep) {
		own := q.alone(q.Name)
		own.startJob(ctx, job{&u.retention, keep, "oneq: cannot prune the archive", func(ctx context.Context) (time.Duration, error) {
			_, err := own.driver.PruneArchive(ctx, driver.PruneArchiveRequest{Queue: own.Name, OlderThan: keep})
			return min(max(time.Second, keep/10), time.Minute), err
		}})
	}
	// The search would race a Read in a transaction for the same expired messages. Under snapshot
	// isolation, losing that race ends the caller's transaction.
	if ttl := v.TTL; q.sweeps(st, v) && (!q.inTx || v.Paused) && u.expiry.begin(ttl) {
		own := q.alone(q.Name)
		own.startJob(ctx, job{&u.expiry, ttl, expiryFailed, func(ctx context.Context) (time.Duration, error) { return own.sweepStep(ctx, &u.sweep, ttl) }})
	}
}

// runJob runs a job on the caller's goroutine if inline is set, and otherwise in the background.
func (q *Queue) runJob(ctx context.Context, inline bool, j job) {
	if !inline {
		q.startJob(ctx, j)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, inlineTimeout)
	defer cancel()
	pause, err := j.run(ctx)
	q.finishJob(ctx, j, pause, err)
}

// startJob runs a job in the background once there is room. While its pauses are short it goes on
// for up to a second, since the next Read may be far off.
func (q *Queue) startJob(ctx context.Context, j job) {
	q.background.start(ctx, jobTimeout, func(ctx context.Context) {
		var pause time.Duration
		var err error
		defer func() { q.finishJob(ctx, j, pause, err) }()
		select {
		case q.background.jobs <- struct{}{}:
			defer func() { <-q.background.jobs }()
		case <-q.closing:
			if len(q.background.jobs) == maxJobs {
				return
			}
		case <-ctx.Done():
			return
		}
		const mostSteps = 1000
		for n, began := 0, time.Now(); n < mostSteps; n++ {
			if pause, err = j.run(ctx); err != nil || pause > 5*leastUpkeepPause || time.Since(began) > time.Second || wait.For(ctx, pause) != nil {
				return
			}
		}
	})
}

func (q *Queue) finishJob(ctx context.Context, j job, pause time.Duration, err error) {
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		if pause = pauseAfterFailure; !errors.Is(err, driver.ErrNoQueue) {
			q.warnSometimes(ctx, q.Name, j.failure, err)
		}
	}
	j.next.Store(&nextRun{time.Now().Add(pause), j.setting})
	j.running.Store(false)
}

// untilUpkeep returns the pause until keepUpOnce has something to do.
func (q *Queue) untilUpkeep() time.Duration {
	st := q.states.of(q.Name)
	u, v := &st.upkeep, st.view.Load()
	pause := refreshViewAfter
	switch {
	case v != nil && v.outdated:
		return leastUpkeepPause
	case v == nil:
		v = &defaultView
	case time.Since(v.at) < refreshViewAfter:
		pause -= time.Since(v.at)
	default:
		pause = maxViewAge - refreshViewAfter // A lookup is due or under way.
	}
	if !v.firstTick.IsZero() {
		pause = min(pause, max(time.Until(v.firstTick), u.ticks.untilDue(0)))
	}
	if v.driverUpkeep != nil {
		pause = min(pause, u.repair.untilDue(0))
	}
	if v.ArchiveFor > 0 {
		pause = min(pause, u.retention.untilDue(v.ArchiveFor))
	}
	if q.sweeps(st, v) {
		pause = min(pause, u.expiry.untilDue(v.TTL))
	}
	if pause <= 0 {
		return leastUpkeepPause
	}
	return pause
}

// keepUpOnce does the upkeep that is due, with no Read. It must run within a call that Close waits for.
func (q *Queue) keepUpOnce(ctx context.Context) {
	st := q.states.of(q.Name)
	q.keepUp(ctx, st, q.currentView(ctx, st))
}

// KeepUp does the queue's upkeep until the context ends or the client closes.
func (q *Queue) KeepUp(ctx context.Context) {
	for {
		select {
		case <-time.After(q.untilUpkeep()):
		case <-ctx.Done():
			return
		case <-q.closing:
			return
		}
		_, _ = admit(ctx, q.Session, func() (struct{}, error) { // It fails only for the reasons that end this loop.
			q.keepUpOnce(ctx)
			return struct{}{}, nil
		})
	}
}

// KeepUpAll does the upkeep of every queue, those made later too, until the context ends.
func (s Session) KeepUpAll(ctx context.Context) error {
	const listEvery = 2 * time.Second
	var running sync.WaitGroup
	stops := map[string]context.CancelFunc{}
	defer func() {
		for _, stop := range stops {
			stop()
		}
		running.Wait()
	}()
	for failing := false; ; {
		queues, err := s.List(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case IsPermanent(err):
			return err
		case err != nil && !failing:
			s.Logger().WarnContext(ctx, "oneq: cannot list the queues for their upkeep, and goes on trying", "error", err)
		case err == nil:
			listed := make(map[string]bool, len(queues))
			for _, info := range queues {
				listed[info.Name] = true
				s.states.of(info.Name).upkeep.thorough.Store(true)
				if stops[info.Name] == nil {
					ctx, stop := context.WithCancel(ctx)
					stops[info.Name] = stop
					running.Go(func() { s.alone(info.Name).KeepUp(ctx) })
				}
			}
			for name, stop := range stops {
				if !listed[name] {
					stop()
					delete(stops, name)
				}
			}
		}
		failing = err != nil
		select {
		case <-time.After(listEvery):
		case <-ctx.Done():
		case <-s.closing:
		}
	}
}
