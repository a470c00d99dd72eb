package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/oneq-go/queue/driver"
)

const (
	seedVariable = "ONEQ_CONFORMANCE_SEED"
	modelSteps   = 150
	// A rule takes minSteps steps, and goes on until modelBudget is spent or it has run
	// maxSequences. The time decides only how much is checked, and never whether a rule passes.
	minSteps, maxSequences = 25, 100
	modelBudget            = 15 * time.Second
)

var modelRules = []rule{{
	name:      "model/random_calls_follow_the_contract",
	statement: "Any sequence of calls gives the results that a plain model of the contract gives.",
	run:       func(t *ruleRun) { t.runModel(anyCalls, maxSequences) },
}, {
	name:      "model/keys_and_groups_follow_the_contract",
	statement: "Any sequence of calls on messages with keys and groups gives the results that a plain model of the contract gives.",
	needs:     canKeys | canGroups,
	run:       func(t *ruleRun) { t.runModel(keysAndGroups, maxSequences) },
}, {
	name:      "model/operations_follow_the_contract",
	statement: "Any sequence of calls with notes, calls by ID, pauses and deadlines gives the results that a plain model of the contract gives.",
	needs:     canRecords | canNotes | canPeekExact,
	run:       func(t *ruleRun) { t.runModel(operations, maxSequences/10) },
}}

// focus is what the sequences of one rule are mostly made of.
type focus uint64

const (
	anyCalls focus = iota
	keysAndGroups
	// operations has calls of the public API, and no keys, groups or swaps.
	operations
)

func (t *ruleRun) runModel(f focus, sequences int) {
	clock, seeds, start, steps := t.queue(), t.seeds(sequences), time.Now(), 0
	goOn := func() bool {
		steps++
		spent := time.Since(start)
		// A seed that the user chose runs to its end. On an overloaded machine even minSteps
		// could take the rule past its time limit.
		return len(seeds) == 1 || spent < t.modelBudget || steps <= minSteps && spent < t.limit()/2
	}
	for _, seed := range seeds {
		if !goOn() {
			break
		}
		t.startTrail(fmt.Sprintf("with %s=%d", seedVariable, seed))
		t.newSequence(f, seed, clock.Name()).run(goOn)
	}
	t.startTrail("")
}

// seeds returns n fixed seeds, so that runs are repeatable. If ONEQ_CONFORMANCE_SEED
// is set, it returns only that seed.
func (t *ruleRun) seeds(n int) []uint64 {
	if text := os.Getenv(seedVariable); text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		t.ok(err, "reading "+seedVariable)
		return []uint64{seed}
	}
	seeds := make([]uint64, n)
	for i := range seeds {
		seeds[i] = uint64(i + 1)
	}
	return seeds
}

// sequence is one run of random steps. Each step calls the driver, makes the same change in the
// model, and compares the result and then, as a rule, all that the driver shows of the queues that it used.
type sequence struct {
	model
	t        *ruleRun
	features driver.Features
	focus    focus
	rng      *rand.Rand
	mix      mix
	topics   [2]string
	// clockQueue stays empty. Its Metrics give the store's clock, and touch no queue of the model.
	clockQueue string
	// tx is set during a step that is a transaction, and txCalls counts the calls made in it.
	tx      driver.Tx
	txCalls int
}

func (t *ruleRun) newSequence(f focus, seed uint64, clockQueue string) *sequence {
	s := &sequence{t: t, features: t.d.Features(), focus: f, rng: rand.New(rand.NewPCG(seed, uint64(f))), clockQueue: clockQueue}
	s.ids, s.mix = map[int]int64{}, s.randomMix()
	// One name is a prefix of the others, and is also the name of a topic.
	name := uniqueName()
	s.topics = [...]string{name, name + "_t"}
	s.readClock()
	for i, suffix := range []string{"", "0", "_a"} {
		s.queues = append(s.queues, &modelQueue{name: t.dropAtEnd(name + suffix), label: fmt.Sprint("q", i)})
	}
	return s
}

// run takes random steps, and then drains and drops the queues. It cuts both short once goOn returns false.
func (s *sequence) run(goOn func() bool) {
	s.step(nil, func(s *sequence, _ *modelQueue) {
		for _, q := range s.queues {
			s.createAndSetUp(q)
		}
	})
	for i := 0; i < modelSteps && goOn(); i++ {
		// Send most steps to the first queue, so that they interact with each other.
		q := s.queues[oneOf(s, 0, 0, 0, 0, 1, 1, 2)]
		if i%16 == 0 {
			s.touchAll()
		}
		s.step(q, s.randomAction(q).do)
	}
	s.mix.unseen = 0
	s.step(nil, func(s *sequence, _ *modelQueue) { s.touchAll() })
	for _, q := range s.queues {
		for i := 0; len(q.queued) > 0 && (i == 0 || goOn()); i++ {
			s.step(q, (*sequence).drain)
		}
	}
	for _, q := range s.queues {
		mustCall(s, q, "Drop", s.t.d.Drop, driver.DropRequest{Queue: q.name})
	}
}

func (s *sequence) step(q *modelQueue, do func(*sequence, *modelQueue)) {
	s.stepNumber++
	s.began, s.longestBrief, s.promotions = s.now, 0, promoteAtOnce
	do(s, q)
	s.promote()
	if s.t.store.Reopens && s.chance(s.mix.reopening) {
		s.reopen()
	}
	s.outlastBriefTimes()
	s.awaitPromotions()
	s.readClock()
	s.closeSpans()
	// An inspection may make the driver catch up on work that the next call would have left out.
	skip := s.chance(s.mix.unseen)
	for _, q := range s.queues {
		if q.touched && (!skip || s.lacksIDs(q)) {
			s.inspect(q)
		}
	}
}

func (s *sequence) reopen() {
	s.t.addToTrail("Close and Open")
	s.t.restart()
	s.touchAll()
	if s.promotions == promoteAtNextRead {
		s.promotions = promoteEventually
	}
	s.inspectCatalog()
}

func (s *sequence) touchAll() {
	for _, q := range s.queues {
		q.touched = true
	}
}

func (s *sequence) log(q *modelQueue, text string) {
	q.touched = true
	s.t.addToTrail(fmt.Sprintf("step %d, %s: %s", s.stepNumber, q.label, text))
}

// mustCall logs and makes a call that must succeed. At times it first makes the call with a context
// that has ended, which must change nothing.
func mustCall[Request, Result any](s *sequence, q *modelQueue, text string, method func(context.Context, Request) (Result, error), req Request) (res Result) {
	if s.tx == nil && s.chance(4) {
		s.log(q, "with an ended context, "+text)
		ended, cancel := context.WithCancel(s.t.ctx)
		cancel()
		_, err := method(ended, req)
		s.t.is(err, context.Canceled, "a call whose context had ended")
	}
	s.log(q, text)
	var err error
	s.t.eventually("a call with NoWait to find no lock", func() bool {
		res, err = method(s.t.ctx, req)
		_, locked := errors.AsType[*driver.LockedError](err)
		return !locked
	})
	s.t.ok(err, "the last call")
	return res
}

// action is a kind of step. Its weight is how often it is chosen, relative to the other actions.
type action struct {
	weight int
	needs  ability
	do     func(*sequence, *modelQueue)
}

var (
	sendAction   = action{18, 0, (*sequence).send}
	deleteAction = action{6, 0, (*sequence).remove}

	basicActions = []action{
		sendAction,
		deleteAction,
		{7, canTopics, (*sequence).publish},
		{12, 0, (*sequence).read},
		{6, 0, afterRead((*sequence).archive)},
		{12, 0, afterRead((*sequence).setVisibility)},
		{8, 0, afterRead((*sequence).unread)},
		{7, canMove, (*sequence).move},
		{2, canTopics, (*sequence).subscribe},
		{1, canTopics, (*sequence).unsubscribe},
		{1, 0, (*sequence).purge},
		{1, 0, (*sequence).prune},
		{1, 0, (*sequence).changeNothing},
		{1, 0, (*sequence).recreate},
	}
	driverActions = slices.Concat(basicActions, []action{
		{4, canRecords, (*sequence).swap},
		{3, canGroups, (*sequence).changeConcurrency},
		{3, canKeys, (*sequence).holdKeys},
		{6, canGroups, afterRead((*sequence).removeHoldingGroup)},
		{1, canGroups, (*sequence).holdGroupBriefly},
		{2, canRecords, (*sequence).runUpkeep},
		{12, canTx, (*sequence).transact},
	})
)
