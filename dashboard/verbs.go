package dashboard

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oneq-go/queue"
)

// verb is something to do to chosen messages.
type verb struct {
	// Name is its form in URLs and logs.
	Name, Label, Present, Past string
	// Effect explains it on the page that asks for confirmation.
	Effect string
	Danger bool
	// skips says which messages it leaves alone.
	skips string
	needs Action
	// apply returns how many messages it changed, also after an error.
	apply func(r *request, ctx context.Context, targets []target, delay time.Duration) (int64, error)
}

// target is a chosen message, and for a dead letter the queue that it came from.
type target struct {
	id     int64
	source string
}

func targetOf(m *queue.Message) target {
	if m.Failure != nil {
		return target{m.ID, m.Failure.Queue}
	}
	return target{id: m.ID}
}

func idsOf(targets []target) []int64 {
	ids := make([]int64, len(targets))
	for i, t := range targets {
		ids[i] = t.id
	}
	return ids
}

var verbs = []verb{
	{
		Name: "retry", Label: "Retry now", Present: "Retrying", Past: "Retried", needs: Reschedule, skips: "running, or no longer in the queue",
		Effect: "Each becomes due at once, and keeps its count of attempts. One that is running is skipped, and one that is blocked still waits for its turn.",
		apply: func(r *request, ctx context.Context, targets []target, _ time.Duration) (int64, error) {
			return r.queue.Reschedule(ctx, 0, idsOf(targets)...)
		},
	},
	{
		Name: "reschedule", Label: "Reschedule", Present: "Rescheduling", Past: "Rescheduled", needs: Reschedule, skips: "running, or no longer in the queue",
		Effect: "Each becomes due after the delay, and keeps its count of attempts and its deadline. One that is running is skipped.",
		apply: func(r *request, ctx context.Context, targets []target, delay time.Duration) (int64, error) {
			return r.queue.Reschedule(ctx, delay, idsOf(targets)...)
		},
	},
	{
		Name: "redrive", Label: "Redrive", Present: "Redriving", Past: "Redrove", needs: Redrive,
		skips:  "in flight, gone, or from a queue that is missing or that you may not redrive to",
		Effect: "Each goes back to the queue in which it failed, as a new message with no attempts.",
		apply:  (*request).redrive,
	},
	{
		Name: "resend", Label: "Resend", Present: "Resending", Past: "Resent", needs: Resend, skips: "no longer in the archive",
		Effect: "Each is sent to the queue again as a new message. The archive keeps its copy.",
		apply: func(r *request, ctx context.Context, targets []target, _ time.Duration) (int64, error) {
			return eachThatCan(idsOf(targets), func(ids []int64) (int64, error) {
				sent, err := r.queue.Resend(ctx, ids...)
				return int64(len(sent)), err
			})
		},
	},
	{
		Name: "cancel", Label: "Cancel", Present: "Cancelling", Past: "Cancelled", needs: Cancel, skips: "no longer in the queue", Danger: true,
		Effect: "Each is removed for good, and a handler that is running one is told to stop. This cannot be undone.",
		apply: func(r *request, ctx context.Context, targets []target, _ time.Duration) (int64, error) {
			return r.queue.Cancel(ctx, idsOf(targets)...)
		},
	},
}

func verbNamed(name string) (verb, bool) {
	if i := slices.IndexFunc(verbs, func(v verb) bool { return v.Name == name }); i >= 0 {
		return verbs[i], true
	}
	return verb{}, false
}

// verbsFor returns the verbs to offer for a queue's messages in a state.
func (r *request) verbsFor(name string, state queue.State, dead bool) []verb {
	fitting := []string{"retry", "reschedule", "cancel"}
	switch {
	case state == queue.Archived:
		fitting = []string{"resend"}
	case dead:
		fitting = []string{"redrive", "cancel"}
	case state == queue.Running:
		fitting = []string{"cancel"}
	case state == queue.Ready || state == queue.Blocked:
		fitting = []string{"reschedule", "cancel"}
	}
	return slices.DeleteFunc(slices.Clone(verbs), func(v verb) bool { return !slices.Contains(fitting, v.Name) || !r.may(v.needs, name) })
}

// redrive sends each dead letter to the queue that it came from. A message with no record of
// that goes to the queue whose default dead-letter queue this is.
func (r *request) redrive(ctx context.Context, targets []target, _ time.Duration) (moved int64, _ error) {
	dead := r.queue.Name()
	owner := slices.IndexFunc(r.names, func(name string) bool { return queue.DeadLetterName(name) == dead })
	bySource := map[string][]int64{}
	for _, t := range targets {
		if t.source == "" && owner >= 0 {
			t.source = r.names[owner]
		}
		bySource[t.source] = append(bySource[t.source], t.id)
	}
	for source, ids := range bySource {
		if !r.exists(source) || !r.may(Redrive, source) {
			continue
		}
		n, err := eachThatCan(ids, func(ids []int64) (int64, error) {
			return r.client.Queue(source).Redrive(ctx, queue.RedriveOptions{DeadLetter: dead, IDs: ids})
		})
		r.reads.changed(source)
		if moved += n; err != nil {
			return moved, err
		}
	}
	return moved, nil
}

// eachThatCan makes a call that one unfit message fails as a whole. It then halves the IDs until
// that message is alone, and skips it.
func eachThatCan(ids []int64, call func([]int64) (int64, error)) (int64, error) {
	n, err := call(ids)
	if !errors.Is(err, queue.ErrInvalid) && !errors.Is(err, queue.ErrNoMessage) && !errors.Is(err, queue.ErrTooLarge) {
		return n, err
	}
	if len(ids) == 1 {
		return n, nil
	}
	for half := range slices.Chunk(ids, (len(ids)+1)/2) {
		more, err := eachThatCan(half, call)
		if n += more; err != nil {
			return n, err
		}
	}
	return n, nil
}
