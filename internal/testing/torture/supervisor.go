package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue"
)

// A supervisor runs a scenario.
type supervisor struct {
	scenario
	workload workload
	store    *store
	ledger   *ledger
	// rng chooses the faults. It is used in a fixed order, so that the seed determines them.
	rng     *rand.Rand
	workers []*workerProcess
	caused  map[fault]int
	// duringSends counts the faults that began while a send was in flight.
	duringSends int
	// overlapping is set during a pair of faults, and second until the second of them begins.
	overlapping bool
	second      fault
	overlaps    map[string]int
	// clockErrors says how wrong the clock of each slot is.
	clockErrors []time.Duration
	// releasedWorker is the path of this program as the last release built it.
	releasedWorker string
	budget         *budget
	// busErrorExpected is set while a SIGBUS is tolerated, and busErrors counts them.
	// See ignoreKnownCrash.
	busErrorExpected bool
	busErrors        int
	// slowestRecovery is the longest that the workers took to work again.
	slowestRecovery time.Duration

	// faultEndedAt is when the last fault ended.
	faultEndedAt atomic.Int64
	stopSending  atomic.Bool
	// copying holds the senders back while a replica is made, which would otherwise take minutes to catch up.
	copying atomic.Bool
	// due is the number of acknowledged messages that the supervisor last waited for.
	due atomic.Int64
	// lastHold is the latest event of a worker's transaction.
	lastHold atomic.Pointer[event]
	feeders  sync.WaitGroup
}

func newSupervisor(s scenario) *supervisor {
	w := workload{Seed: s.seed, PublishPercent: s.publishPercent, Delay: 300 * time.Millisecond, Features: s.features}
	return &supervisor{
		scenario:    s,
		workload:    w,
		ledger:      newLedger(w),
		rng:         rand.New(rand.NewPCG(s.seed, 1)),
		workers:     make([]*workerProcess, len(s.roles)),
		caused:      map[fault]int{},
		overlaps:    map[string]int{},
		clockErrors: make([]time.Duration, len(s.roles)),
	}
}

func (s *supervisor) supervise(ctx context.Context) error {
	err := withClient(ctx, s.store.url, func(c *queue.Client) (err error) {
		if err = s.workload.createQueues(ctx, c, s.driver.createOptions()...); err == nil {
			s.ledger.firstTicks, err = s.workload.startSchedules(ctx, c)
		}
		return err
	})
	if err != nil {
		return err
	}
	// If the queues do not empty, audit them all the same, to name what is stuck.
	audits := false
	if err = s.runFaults(ctx); err == nil {
		err = s.drain(ctx)
		audits = err == nil || errors.Is(err, errStuck)
	}
	for _, h := range s.workers {
		if h != nil {
			_ = h.kill() // a worker is still running only after an error, which matters more
		}
	}
	s.feeders.Wait()
	if audits {
		failed := withClient(ctx, s.store.url, func(c *queue.Client) error { return s.audit(ctx, c) })
		audits, err = failed == nil, errors.Join(err, failed)
	}
	if violations := s.ledger.check(audits); len(violations) > 0 {
		err = errors.Join(err, violations)
	}
	return err
}

// runFaults starts the workers and injects the faults, spaced evenly over the number of messages.
func (s *supervisor) runFaults(ctx context.Context) error {
	s.budget = &budget{perSecond: s.rate, began: time.Now()}
	for slot := range s.workers {
		if err := s.startWorker(slot); err != nil {
			return err
		}
	}
	if err := s.await(ctx, "the first batch", func() bool { return s.ledger.answered(lostKey.batch()) }); err != nil {
		return err
	}
	if err := s.awaitRecovery(ctx); err != nil {
		return err
	}
	began := time.Now()
	for i, f := range s.schedule() {
		if s.faultsFor > 0 && time.Since(began) > s.faultsFor {
			return nil
		}
		if err := s.awaitMessages(ctx, s.messages*(i+1)/(s.faults+1)); err != nil {
			return err
		}
		if s.verbose {
			log.Printf("%s: fault %d (%s), after %d messages", s.driver.name, i+1, f, s.ledger.tally().acknowledged)
		}
		err := s.awaitMoment(ctx)
		if err == nil {
			if s.isSending() {
				s.duringSends++
			}
			s.expectBusError(f)
			err = s.injectFault(ctx, f)
		}
		if err == nil {
			s.caused[f]++
			err = s.awaitRecovery(ctx)
		}
		if err != nil {
			// If the run's time limit expired, report that instead of the error of the interrupted step.
			if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
				err = cause
			}
			return fmt.Errorf("fault %d (%s): %w", i+1, f, err)
		}
	}
	if err := s.awaitWhile(ctx, "a schedule's message", func() int { return 0 }, func() bool { return !s.features || s.ledger.tally().ticks > 0 }); err != nil {
		return err
	}
	return s.awaitMessages(ctx, s.messages)
}

// schedule returns the faults as repeated shuffles of all the kinds, so that each kind
// occurs equally often.
func (s *supervisor) schedule() []fault {
	var all []fault
	for len(all) < s.faults {
		for _, i := range s.rng.Perm(len(s.kinds)) {
			f := s.kinds[i]
			if f == addShard && slices.Contains(all, addShard) {
				f = moveRange
			}
			all = append(all, f)
		}
	}
	return all[:s.faults]
}

func (s *supervisor) hasSender() bool {
	return slices.ContainsFunc(s.workers, func(h *workerProcess) bool { return h.role != reads })
}

// drain lets the workers empty the queues, and stops them.
func (s *supervisor) drain(ctx context.Context) error {
	s.stopSending.Store(true)
	s.feeders.Wait()
	for _, h := range s.workers {
		if err := s.await(ctx, "the last sends", func() bool { return len(h.idle) == sendersPerWorker }); err != nil {
			return err
		}
	}
	first := s.workers[0]
	first.tell(order{Verb: drainQueues})
	if err := s.await(ctx, "the queues to empty", first.drained.Load); err != nil {
		return err
	}
	for _, h := range s.workers {
		if err := h.stop(ctx); err != nil {
			return err
		}
	}
	return nil
}

// audit records what a new client finds in the queues and their archives.
func (s *supervisor) audit(ctx context.Context, c *queue.Client) error {
	for _, name := range s.workload.queues() {
		for _, archived := range []bool{false, true} {
			err := peekAll(ctx, c.Queue(name), archived, func(m queue.Message) { s.ledger.found(name, observe(m), archived) })
			if err != nil {
				return err
			}
		}
	}
	return nil
}
