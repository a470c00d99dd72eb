package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/report"
	"github.com/oneq-go/queue/bench/internal/workload"
)

const (
	bodySize = 256
	// runBytes limits the total size of one run's messages. Without it, the in-memory
	// stores would use gigabytes.
	runBytes = 128 << 20
)

// comparison runs one workload on several contenders in turn.
type comparison struct {
	work   workload.Workload
	body   workload.Body
	ratios []ratio
	// least is the fewest messages in a run, and the size of the first calibration run.
	least int
	// most, if set, is a tighter bound than runBytes.
	most int
	// prepare, if set, builds a contender's backlog. All runs then reuse that queue.
	// Without prepare, each run gets a new store.
	prepare func(ctx context.Context, name string, s *workload.Session) error
	// borrow, if set, may return a session that the runner shares between rows. That contender
	// is then neither opened nor prepared, and the runner audits and closes the session.
	borrow func(ctx context.Context, r *runner, name string) (*workload.Session, error)
	// noCeiling omits the ceiling, for a row to which the bare store's write rate is irrelevant.
	noCeiling bool
}

type ratio struct {
	subject, peer contender.Contender
	target        float64
	latency       bool
}

func versus(subject, peer contender.Contender, target float64) ratio {
	return ratio{subject: subject, peer: peer, target: target}
}

func (c comparison) row(store contender.Store, name, title string) row {
	c.body.Size = cmp.Or(c.body.Size, bodySize)
	return row{name: name, title: title, store: store, run: func(ctx context.Context, r *runner, result *report.Row) (err error) {
		if r.alone {
			result.Sides, err = r.alternate(ctx, c, []*side{{Contender: c.ratios[0].subject}}, r.runs)
			return err
		}
		sides := c.sides(ctx, result)
		if len(sides) == 0 {
			return nil
		}
		if result.Sides, err = r.alternate(ctx, c, sides, r.runs); err == nil && !c.noCeiling {
			result.Ceiling, err = r.ceiling(ctx, store)
		}
		return err
	}}
}

// sides returns the contenders of the ratios that can be measured on this machine. It
// records those ratios in result, and why each other ratio is left out.
func (c comparison) sides(ctx context.Context, result *report.Row) (sides []*side) {
	for _, ratio := range c.ratios {
		if err := cmp.Or(ratio.subject.Unavailable(ctx), ratio.peer.Unavailable(ctx)); err != nil {
			result.LeftOut = append(result.LeftOut, fmt.Sprintf("%s / %s, as %v", ratio.subject.Name, ratio.peer.Name, err))
			continue
		}
		result.Ratios = append(result.Ratios, report.Ratio{
			Subject: ratio.subject.Name, Peer: ratio.peer.Name, Target: ratio.target, Latency: ratio.latency,
		})
		for _, who := range []contender.Contender{ratio.subject, ratio.peer} {
			if !slices.ContainsFunc(sides, func(s *side) bool { return s.Name == who.Name }) {
				sides = append(sides, &side{Contender: who})
			}
		}
	}
	return sides
}

// side is a contender's state while one row is measured.
type side struct {
	contender.Contender
	session  *workload.Session
	borrowed bool
	// messages is the size of its next run.
	messages int
	runs     []report.Run
}

// inTurns runs each side once a round. It reverses the order between rounds, so that
// no side always runs while another side's writes are still being flushed.
func inTurns[Side any](rounds int, sides []Side, run func(Side) error) error {
	order := slices.Clone(sides)
	for range rounds {
		for _, s := range order {
			if err := run(s); err != nil {
				return err
			}
		}
		slices.Reverse(order)
	}
	return nil
}

// alternate records one run of each side in each round.
func (r *runner) alternate(ctx context.Context, c comparison, sides []*side, rounds int) (results []report.Side, err error) {
	defer func() {
		for _, s := range sides {
			if err == nil && s.session != nil && !s.borrowed {
				err = s.session.Audit(ctx)
			}
			err = errors.Join(err, s.close())
		}
	}()
	err = inTurns(rounds, sides, func(s *side) error {
		for before := len(s.runs); len(s.runs) == before; {
			if err := r.try(ctx, c, s); err != nil {
				return fmt.Errorf("%s: %w", s.Name, err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, s := range sides {
		results = append(results, report.Side{Name: s.Name, Runs: s.runs})
	}
	return results, nil
}

// try runs a side once, and uses the measured rate to size the next run. A run that is
// far too short only calibrates the size, and is not recorded.
func (r *runner) try(ctx context.Context, c comparison, s *side) error {
	if s.session == nil {
		if err := r.open(ctx, c, s); err != nil {
			return err
		}
	}
	first, n := s.messages == 0, max(s.messages, c.least)
	sample, err := c.work(ctx, s.session, n)
	if err != nil {
		return err
	}
	// A backlog that is reused between runs is audited once, at the end of the row.
	if c.prepare == nil || s.session.Outstanding() == 0 {
		if err := s.session.Audit(ctx); err != nil {
			return err
		}
	}
	most := runBytes / c.body.Size
	s.messages = max(c.least, min(int(sample.Rate()*r.runTime.Seconds()), most, cmp.Or(c.most, most)))
	if sample.Elapsed >= r.runTime/2 || !first && s.messages <= n {
		s.runs = append(s.runs, summarize(sample))
	}
	if c.prepare == nil {
		return s.close()
	}
	return nil
}

func (r *runner) open(ctx context.Context, c comparison, s *side) (err error) {
	if c.borrow != nil {
		s.session, err = c.borrow(ctx, r, s.Name)
		if s.borrowed = s.session != nil; s.borrowed || err != nil {
			return err
		}
	}
	if s.session, err = r.newSession(ctx, s.Contender, c.body); err != nil {
		return err
	}
	if c.prepare != nil {
		return c.prepare(ctx, s.Name, s.session)
	}
	return nil
}

func (r *runner) newSession(ctx context.Context, c contender.Contender, body workload.Body) (*workload.Session, error) {
	s, err := workload.Open(ctx, c.Open, body)
	if err == nil && c.Ours {
		s.Profile = r.profile
	}
	return s, err
}

// inNewSession opens a contender, calls work, audits the messages and closes the session.
func (r *runner) inNewSession(ctx context.Context, c contender.Contender, work func(*workload.Session) error) error {
	s, err := r.newSession(ctx, c, workload.Body{Size: bodySize})
	if err == nil {
		if err = work(s); err == nil {
			err = s.Audit(ctx)
		}
		err = errors.Join(err, s.Close())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.Name, err)
	}
	return nil
}

func (s *side) close() error {
	if s.session == nil || s.borrowed {
		return nil
	}
	defer func() { s.session = nil }()
	return s.session.Close()
}

func summarize(sample workload.Sample) report.Run {
	slices.Sort(sample.Latencies)
	return report.Run{
		Messages:    sample.Messages,
		Rate:        sample.Rate(),
		P50:         report.Percentile(sample.Latencies, 50).Seconds(),
		P99:         report.Percentile(sample.Latencies, 99).Seconds(),
		Allocations: float64(sample.Allocations) / float64(sample.Messages),
		ServerCPU:   sample.CPU.Server / float64(sample.Messages),
		ClientCPU:   sample.CPU.Client / float64(sample.Messages),
	}
}

// ceiling measures batched writes to the bare store, once for all its rows.
func (r *runner) ceiling(ctx context.Context, store contender.Store) (*report.Side, error) {
	bare := store.Ceiling()
	if r.ceilings[bare.Name] == nil {
		c := sending(batches)
		c.body.Size = bodySize
		sides, err := r.alternate(ctx, c, []*side{{Contender: bare}}, min(r.runs, 3))
		if err != nil {
			return nil, err
		}
		r.ceilings[bare.Name] = &sides[0]
	}
	return r.ceilings[bare.Name], nil
}
