package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue"
)

// maxBacklog holds the senders back, so that the readers keep up and the final
// drain is short.
const maxBacklog = 3000

// A scenario is one run on one store.
type scenario struct {
	driver driverSpec
	seed   uint64
	// The run ends once it has had this many faults and acknowledged messages.
	faults, messages int
	kinds            []fault
	// roles has an entry for each process that runs at once: the roles that it
	// takes in turn, the next after each kill.
	roles          [][]role
	publishPercent int
	visibility     time.Duration
	// See spec for these three.
	unruly, abandons, plant bool
	limit                   time.Duration
}

// everything is the scenario with every kind of call, and every fault that
// applies to the driver.
func everything(d driverSpec) scenario {
	return scenario{driver: d, kinds: faultsOf(d), roles: crew(d, 3), publishPercent: 30, visibility: time.Second, unruly: true, abandons: true}
}

// crew is n workers that send and read, or one if the store allows no more.
func crew(d driverSpec, n int) [][]role {
	if d.exclusive {
		n = 1
	}
	return slices.Repeat([][]role{{doesBoth}}, n)
}

// A supervisor runs a scenario.
type supervisor struct {
	scenario
	workload workload
	store    *store
	ledger   *ledger
	// dice decides the faults, and is drawn from in a fixed order.
	dice    *rand.Rand
	workers []*hand
	caused  map[fault]int
	// See excuse.
	busErrorExcused bool
	busErrors       int

	// healedAt is when the last fault ended.
	healedAt    atomic.Int64
	stopSending atomic.Bool
	feeders     sync.WaitGroup
}

func newSupervisor(s scenario) *supervisor {
	w := workload{Seed: s.seed, PublishPercent: s.publishPercent, Delay: 300 * time.Millisecond}
	return &supervisor{
		scenario: s,
		workload: w,
		ledger:   newLedger(w),
		dice:     rand.New(rand.NewPCG(s.seed, 1)),
		workers:  make([]*hand, len(s.roles)),
		caused:   map[fault]int{},
	}
}

// A hand is a worker as the supervisor sees it.
type hand struct {
	*process
	role role
	turn int
	// idle has a token for each batch that the worker could start.
	idle chan struct{}
	// When the last successful call of each kind began.
	sentAt, readAt atomic.Int64
	drained        atomic.Bool
}

// run returns an error if a promise was broken or the run could not finish.
func (s scenario) run(ctx context.Context) (_ result, err error) {
	began := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, s.limit, fmt.Errorf("the run passed its limit of %v", s.limit))
	defer cancel()
	sup := newSupervisor(s)
	if sup.store, err = newStore(ctx, s.driver, slices.Contains(s.kinds, fillDisk) || slices.Contains(s.kinds, lowDisk)); err != nil {
		return result{scenario: s}, err
	}
	err = errors.Join(sup.supervise(ctx), sup.store.close())
	return result{
		scenario: s, tally: sup.ledger.tally(), caused: sup.caused,
		busErrors: sup.busErrors, smallDisk: sup.store.mounted, took: time.Since(began),
	}, err
}

func (s *supervisor) supervise(ctx context.Context) error {
	err := withClient(ctx, s.store.url, func(c *queue.Client) error { return s.workload.createQueues(ctx, c) })
	if err != nil {
		return err
	}
	if err = s.torment(ctx); err == nil {
		err = s.drain(ctx)
	}
	for _, h := range s.workers {
		if h != nil {
			_ = h.kill() // one is left only after an error, which says more
		}
	}
	s.feeders.Wait()
	if err == nil {
		err = withClient(ctx, s.store.url, func(c *queue.Client) error { return s.audit(ctx, c) })
	}
	if violations := s.ledger.check(err == nil); len(violations) > 0 {
		err = errors.Join(err, violations)
	}
	return err
}

// torment spreads the faults over the messages.
func (s *supervisor) torment(ctx context.Context) error {
	for slot := range s.workers {
		if err := s.hire(slot); err != nil {
			return err
		}
	}
	if err := s.await(ctx, "the first batch", func() bool { return s.ledger.answered(plantedKey.batch()) }); err != nil {
		return err
	}
	if err := s.awaitRecovery(ctx); err != nil {
		return err
	}
	for i, f := range s.schedule() {
		// A worker that only reads cannot raise the count.
		due := s.messages * (i + 1) / (s.faults + 1)
		if err := s.await(ctx, "more messages", func() bool { return s.ledger.tally().acknowledged >= due || !s.hasSender() }); err != nil {
			return err
		}
		err := s.pause(ctx, 0, 150*time.Millisecond)
		if err == nil {
			err = s.cause(ctx, f)
		}
		if err == nil {
			s.caused[f]++
			err = s.awaitRecovery(ctx)
		}
		if err != nil {
			// Whatever the time limit interrupted is not to blame.
			return fmt.Errorf("fault %d (%s): %w", i+1, f, cmp.Or(context.Cause(ctx), err))
		}
	}
	return s.await(ctx, "the last messages", func() bool { return s.ledger.tally().acknowledged >= s.messages || !s.hasSender() })
}

// schedule deals the kinds of fault like cards, so each comes equally often.
func (s *supervisor) schedule() []fault {
	var all []fault
	for len(all) < s.faults {
		for _, i := range s.dice.Perm(len(s.kinds)) {
			all = append(all, s.kinds[i])
		}
	}
	return all[:s.faults]
}

func (s *supervisor) hasSender() bool {
	return slices.ContainsFunc(s.workers, func(h *hand) bool { return h.role != reads })
}

// hire starts the next worker of a slot.
func (s *supervisor) hire(slot int) (err error) {
	h := &hand{idle: make(chan struct{}, sendersPerWorker)}
	if last := s.workers[slot]; last != nil {
		h.turn = last.turn + 1
	}
	h.role = s.roles[slot][h.turn%len(s.roles[slot])]
	for range sendersPerWorker {
		h.idle <- struct{}{}
	}
	h.process, err = startProcess(spec{
		Role: h.role, URL: s.store.url, Workload: s.workload, Visibility: s.visibility,
		Unruly: s.unruly, Abandons: s.abandons, Plant: s.plant, Dice: s.seed + uint64(h.turn*len(s.workers)+slot),
	}, func(e event) {
		s.ledger.record(e)
		h.note(e)
	})
	if err != nil {
		return err
	}
	s.workers[slot] = h
	if h.role != reads {
		s.feeders.Go(func() { s.feed(h) })
	}
	return nil
}

func (h *hand) note(e event) {
	if e.Outcome == succeeded {
		switch e.Call {
		case callSend:
			h.sentAt.Store(max(e.Start, h.sentAt.Load()))
		case callRead:
			h.readAt.Store(max(e.Start, h.readAt.Load()))
		case callDrain:
			h.drained.Store(true)
		}
	}
	if e.Call == callSend {
		h.idle <- struct{}{}
	}
}

// feed keeps a worker's senders busy.
func (s *supervisor) feed(h *hand) {
	hasReader := h.role == doesBoth || len(s.roles) > 1
	for {
		select {
		case <-h.ended:
			return
		case <-h.idle:
		}
		if s.stopSending.Load() {
			h.idle <- struct{}{}
			return
		}
		// A worker that has yet to show that it recovered may always send.
		if s.ledger.tally().backlog > min(maxBacklog, s.messages/2) && h.sentAt.Load() > s.healedAt.Load() && hasReader {
			h.idle <- struct{}{}
			time.Sleep(5 * time.Millisecond)
			continue
		}
		h.tell(order{Verb: sendBatch, Batch: s.ledger.nextBatch()})
	}
}

// awaitRecovery waits until every worker has made new calls that succeeded.
func (s *supervisor) awaitRecovery(ctx context.Context) error {
	healed := now()
	s.healedAt.Store(healed)
	for slot := range s.workers {
		err := s.awaitWhile(ctx, "a worker to recover without a restart", func() int { return 0 }, func() bool {
			h := s.workers[slot]
			return (h.role == reads || h.sentAt.Load() > healed) && (h.role == sends || h.readAt.Load() > healed)
		})
		if errors.Is(err, errStuck) {
			return fmt.Errorf("%w\n%s", err, s.workers[slot].stacks())
		} else if err != nil {
			return err
		}
	}
	return nil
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
			err := peekAll(ctx, c.Queue(name), archived, func(m queue.Message) { s.ledger.found(name, sight(m), archived) })
			if err != nil {
				return err
			}
		}
	}
	return nil
}

var errStuck = errors.New("no progress")

func (s *supervisor) await(ctx context.Context, what string, done func() bool) error {
	return s.awaitWhile(ctx, what, func() int {
		t := s.ledger.tally()
		return t.acknowledged + t.settled
	}, done)
}

// awaitWhile waits for done, as long as progress keeps changing and no worker dies.
func (s *supervisor) awaitWhile(ctx context.Context, what string, progress func() int, done func() bool) error {
	last, changed := progress(), time.Now()
	for {
		if err := s.checkAlive(); err != nil {
			return err
		}
		if done() {
			return nil
		}
		if p := progress(); p != last {
			last, changed = p, time.Now()
		}
		err := sleep(ctx, 5*time.Millisecond)
		if err == nil && time.Since(changed) > patience {
			err = fmt.Errorf("%w for %v", errStuck, patience)
		}
		if err != nil {
			return fmt.Errorf("waiting for %s: %w (the last call to fail said: %s)", what, err, s.ledger.tally().lastError)
		}
	}
}

func (s *supervisor) checkAlive() error {
	for slot, h := range s.workers {
		if death := h.crash(); death != nil {
			if err := s.excuse(h, death); err != nil {
				return err
			}
			if err := s.hire(slot); err != nil {
				return err
			}
		}
	}
	return nil
}

// pause sleeps for a time that the seed decides.
func (s *supervisor) pause(ctx context.Context, least, most time.Duration) error {
	return sleep(ctx, least+time.Duration(s.dice.Int64N(int64(most-least))))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

func withClient(ctx context.Context, url string, use func(*queue.Client) error) error {
	c, err := queue.Open(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(use(c), c.Close())
}

func peekAll(ctx context.Context, q *queue.Queue, archived bool, visit func(queue.Message)) error {
	for after := int64(0); ; {
		page, err := q.Peek(ctx, queue.PeekOptions{Archived: archived, After: after, Max: 1000})
		if err != nil || len(page) == 0 {
			return err
		}
		for _, m := range page {
			visit(m)
			after = m.ID
		}
	}
}
