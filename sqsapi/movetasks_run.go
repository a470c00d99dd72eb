package sqsapi

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// taskLease is how long a task waits for a server that has stopped without a word.
	taskLease = 15 * time.Second
	// stepLen is the most messages that one step of a task moves.
	stepLen = 100
	// maxHeldGroups bounds a task's metadata. A task that has reached it leaves every group.
	maxHeldGroups = 1000
	// The search for abandoned tasks reads one queue's metadata for each searchStep, and
	// rests for searchPause between passes.
	searchStep, searchPause = 200 * time.Millisecond, 30 * time.Second
)

var errNotOurTask = errors.New("the task has ended, or another server has it")

func isAbandoned(tasks []moveTask) bool {
	return len(tasks) > 0 && tasks[0].active() && time.Now().After(tasks[0].LeaseEnd)
}

func (h *Handler) findAbandonedTasks(ctx context.Context) {
	for wait.For(ctx, searchPause) == nil {
		err := h.searchOnce(ctx)
		if errors.Is(err, queue.ErrClosed) {
			return
		}
		if err != nil && ctx.Err() == nil {
			h.opts.Logger.WarnContext(ctx, "oneq: cannot look for abandoned message move tasks", "error", err)
		}
	}
}

// searchOnce goes on past a queue that it cannot read, and returns the first such error.
func (h *Handler) searchOnce(ctx context.Context) error {
	infos, first := h.client.List(ctx)
	for _, info := range infos {
		q := h.client.Queue(info.Name)
		metadata, readErr := q.Metadata(ctx)
		tasks, parseErr := tasksIn(metadata)
		if !errors.Is(readErr, queue.ErrNoQueue) {
			first = cmp.Or(first, readErr, parseErr)
		}
		if isAbandoned(tasks) {
			h.runTask(q)
		}
		if err := wait.For(ctx, searchStep); err != nil {
			return err
		}
	}
	return first
}

// runTask runs the queue's active task in the background, if it has one that nobody else is running.
func (h *Handler) runTask(q *queue.Queue) {
	h.inBackground(func(ctx context.Context) {
		r := taskRunner{q: q, name: randomUUID()}
		err := r.run(ctx)
		if err != nil && !errors.Is(err, errNotOurTask) && !errors.Is(err, queue.ErrNoQueue) && ctx.Err() == nil {
			h.opts.Logger.ErrorContext(ctx, "oneq: a message move task was interrupted, and will be continued", "queue", q.Name(), "error", err)
		}
	})
}

type taskRunner struct {
	q    *queue.Queue
	name string
	// task is as it was last stored.
	task moveTask
}

func (r *taskRunner) run(ctx context.Context) error {
	// Closing the handler lets the step under way finish, so that its count is stored.
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(5*time.Second, cancel) })()

	err := r.save(finishing, func(*moveTask) {})
	for err == nil && r.task.active() {
		began := time.Now()
		var p progress
		if p, err = r.step(finishing); err != nil {
			return err
		}
		if err = r.save(finishing, p.addTo); err != nil || !r.task.active() {
			break
		}
		var pause time.Duration
		if r.task.Rate > 0 {
			pause = time.Duration(p.moved)*time.Second/time.Duration(r.task.Rate) - time.Since(began)
		}
		if cmp.Or(ctx.Err(), wait.For(ctx, pause)) != nil {
			return r.save(finishing, func(t *moveTask) { t.Runner, t.LeaseEnd = "", time.Time{} })
		}
	}
	return err
}

// save takes or renews the lease on the task, applies a change, and completes a cancellation.
func (r *taskRunner) save(ctx context.Context, change func(*moveTask)) error {
	first := r.task.ID == ""
	return editTasks(ctx, r.q, func(tasks []moveTask) ([]moveTask, error) {
		if first && !isAbandoned(tasks) || !first && (len(tasks) == 0 || tasks[0].Runner != r.name) {
			return nil, errNotOurTask
		}
		t := &tasks[0]
		t.Runner, t.LeaseEnd = r.name, time.Now().Add(taskLease)
		if t.Status == cancelling {
			t.Status = cancelled
		}
		if change(t); !t.active() {
			t.HeldGroups = nil
		}
		r.task = *t
		return tasks, nil
	})
}

// progress is the result of one step.
type progress struct {
	seen, moved, after int64
	done               bool
	heldGroups         []string
	// failure is why the task cannot go on, if it cannot.
	failure string
}

func (p progress) addTo(t *moveTask) {
	t.Seen, t.Moved, t.After = t.Seen+p.seen, t.Moved+p.moved, max(t.After, p.after)
	t.HeldGroups = p.heldGroups
	switch {
	case t.Status != running:
	case p.failure != "":
		t.Status, t.Reason = failed, p.failure
	case p.done || t.Seen >= t.ToMove:
		t.Status = completed
	}
}

// leaves reports whether a message must stay: a receiver holds it, or an earlier one of its group has stayed.
func (p *progress) leaves(m *queue.Message) bool {
	held := m.State == queue.Running || m.State == queue.Retrying
	if held {
		p.holdGroup(m.Group)
	}
	return held || p.holdsGroup(m.Group)
}

func (p *progress) holdsGroup(group string) bool {
	return group != "" && (len(p.heldGroups) >= maxHeldGroups || slices.Contains(p.heldGroups, groupKeyPrefix(group)))
}

func (p *progress) holdGroup(group string) {
	if group != "" && !p.holdsGroup(group) {
		p.heldGroups = append(p.heldGroups, groupKeyPrefix(group))
	}
}

// step moves one page of messages, in order. It peeks and does not read, so a crash leaves no
// message hidden for later ones to overtake.
func (r *taskRunner) step(ctx context.Context) (p progress, _ error) {
	most := min(int64(cmp.Or(r.task.Rate, stepLen)), stepLen, r.task.ToMove-r.task.Seen)
	if most <= 0 {
		return progress{done: true}, nil
	}
	page, err := r.q.Peek(ctx, queue.PeekOptions{After: r.task.After, Max: int(most)})
	if err != nil || len(page) == 0 {
		return progress{done: true}, err
	}
	p.seen, p.after, p.heldGroups = int64(len(page)), page[len(page)-1].ID, slices.Clone(r.task.HeldGroups)
	byDestination := map[string][]queue.Message{}
	for _, m := range page {
		switch to := r.destinationOf(&m); {
		case p.leaves(&m):
		case to == "":
			p.failure = "CouldNotDetermineMessageSource"
		default:
			// SQS treats a moved message as a new one.
			m.Failure = nil
			if r.task.FIFO {
				// Its deduplication ID would be held for another five minutes, and drop a new message that has it.
				m.Key = ""
			}
			maps.DeleteFunc(m.Headers, func(key, _ string) bool { return key == idHeader || key == sentHeader || key == sourceHeader })
			byDestination[to] = append(byDestination[to], m)
		}
	}
	for _, to := range slices.Sorted(maps.Keys(byDestination)) {
		switch err := r.forward(ctx, &p, to, byDestination[to]); {
		case errors.Is(err, queue.ErrNoQueue):
			p.failure = queueMissing.code
		case errors.Is(err, queue.ErrInvalid), errors.Is(err, queue.ErrTooLarge):
			p.failure = invalidValue.code
		case err != nil:
			return p, err
		}
	}
	return p, nil
}

// forward moves messages in runs that have at most one of each group. Forward skips a message
// that was received since the Peek, and the rest of its group must then stay too.
func (r *taskRunner) forward(ctx context.Context, p *progress, to string, msgs []queue.Message) error {
	for len(msgs) > 0 {
		run := withDistinctGroups(msgs)
		msgs = msgs[len(run):]
		n, err := r.q.Forward(ctx, to, run...)
		if p.moved += n; err != nil {
			return err
		}
		if n == int64(len(run)) {
			continue
		}
		for _, m := range run {
			if m.Group == "" {
				continue
			}
			if now, err := r.q.Get(ctx, m.ID); err == nil && now.State != queue.Archived {
				p.holdGroup(m.Group)
				msgs = slices.DeleteFunc(msgs, func(later queue.Message) bool { return later.Group == m.Group })
			} else if err != nil && !errors.Is(err, queue.ErrNoMessage) {
				return err
			}
		}
	}
	return nil
}

// withDistinctGroups returns the messages up to the first whose group has come before.
func withDistinctGroups(msgs []queue.Message) []queue.Message {
	seen := map[string]bool{}
	for i := range msgs {
		group := msgs[i].Group
		if seen[group] {
			return msgs[:i]
		}
		seen[group] = group != ""
	}
	return msgs
}

// destinationOf returns the stored name of the queue to move a message to, or an empty string if it has none.
func (r *taskRunner) destinationOf(m *queue.Message) string {
	switch {
	case r.task.Destination != "":
		return sqsname.Stored(r.task.Destination)
	case m.Failure != nil:
		return m.Failure.Queue
	}
	return ""
}
