package jeus

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

// insertKeyed is insert for a Publish whose messages have keys or groups. Each queue has keys and
// groups of its own, so the queues may store different messages. It returns the targets that
// stored any.
func (s *session) insertKeyed(ctx context.Context, topic destination, msgs []driver.Outgoing, targets []target) ([]target, error) {
	slices.SortFunc(targets, func(a, b target) int { return cmp.Compare(a.queue.name, b.queue.name) })
	// Queues share a body if they store the message alike. It may be parked in only some of them.
	type variant struct {
		source int
		delay  time.Duration
		hasKey bool
	}
	var (
		plans    = make([]*sidetable.SendPlan, len(targets))
		variants = map[variant]int{}
		stored   []driver.Outgoing
	)
	for n := range targets {
		t := &targets[n]
		selected := make([]driver.Outgoing, len(t.bodies))
		for i, source := range t.bodies {
			selected[i] = msgs[source]
		}
		plan, err := s.sideTx(t.queue).PlanSend(ctx, selected)
		if err != nil {
			return nil, err
		}
		bodies := make([]int, len(plan.Store))
		for i, m := range plan.Store {
			v := variant{t.bodies[plan.Sources[i]], m.Delay, m.Key != nil}
			if _, seen := variants[v]; !seen {
				variants[v], stored = len(stored), append(stored, m)
			}
			bodies[i] = variants[v]
		}
		plans[n], t.bodies = plan, bodies
	}
	bodies, err := s.encode(stored)
	if err != nil {
		return nil, err
	}
	ids, err := s.insert(ctx, topic, bodies, targets)
	for n := 0; n < len(plans) && err == nil; n++ {
		count := len(plans[n].Store)
		_, err = plans[n].Finish(ctx, ids[:count])
		ids = ids[count:]
	}
	return slices.DeleteFunc(targets, func(t target) bool { return len(t.bodies) == 0 }), err
}
