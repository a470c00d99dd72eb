package dashboard

import (
	"context"
	"errors"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

// redrivePolicyAge is how long a queue's redrive policy is used before it is read again. Any queue
// may have one, so finding them all takes a read for each queue, and they rarely change.
const redrivePolicyAge = 30 * time.Second

// redriveTarget is what is known of a queue's SQS redrive policy.
type redriveTarget struct {
	// name is that of the policy's dead-letter queue, and empty if there is no policy.
	name string
	// readAt is zero until a read has succeeded.
	readAt time.Time
	// failed says that the last read failed.
	failed bool
}

// loadRedriveTargets returns the target of every queue. It reads only those that are unknown or old.
func (s *reads) loadRedriveTargets(ctx context.Context, _ struct{}, last map[string]redriveTarget) (map[string]redriveTarget, error) {
	targets := map[string]redriveTarget{}
	for _, name := range s.names.get(ctx, struct{}{}).Value {
		target := last[name]
		// If the time runs out, the next load goes on with the rest.
		if time.Since(target.readAt) >= redrivePolicyAge && ctx.Err() == nil {
			target = s.readRedriveTarget(ctx, name, target)
		}
		targets[name] = target
	}
	return targets, nil
}

// readRedriveTarget keeps the last known target after a failure, so that one queue's error hides no other queue.
func (s *reads) readRedriveTarget(ctx context.Context, name string, last redriveTarget) redriveTarget {
	metadata, err := s.client.Queue(name).Metadata(ctx)
	if err == nil || errors.Is(err, queue.ErrNoQueue) || errors.Is(err, errors.ErrUnsupported) {
		return redriveTarget{name: sqsname.RedriveTarget(metadata), readAt: time.Now()}
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.warnings.Warn(ctx, s.loader.logger, "oneq: the dashboard cannot read a queue's redrive policy", "error", err)
	}
	last.failed = true
	return last
}
