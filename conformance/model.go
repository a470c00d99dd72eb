package conformance

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

const (
	seedVariable = "ONEQ_CONFORMANCE_SEED"
	modelSteps   = 150
)

var modelRules = []rule{{
	name:      "model/random_calls_follow_the_contract",
	statement: "Any sequence of calls gives the results that a plain model of the contract gives.",
	run:       func(t *ruleRun) { t.runModel(0) },
}, {
	name:      "model/keys_and_groups_follow_the_contract",
	statement: "Any sequence of calls on messages with keys and groups gives the results that a plain model of the contract gives.",
	needs:     canKeys | canGroups,
	run:       func(t *ruleRun) { t.runModel(canKeys | canGroups) },
}, {
	name:      "model/operations_follow_the_contract",
	statement: "Any sequence of calls with notes, calls by ID, pauses and deadlines gives the results that a plain model of the contract gives.",
	needs:     canOperate,
	run:       func(t *ruleRun) { t.runModel(canOperate) },
}}

// runModel checks a few random sequences. using adds the steps and messages for keys and groups, or for canOperate.
func (t *ruleRun) runModel(using ability) {
	for _, seed := range t.seeds(3) {
		steps := t.randomSteps(seed, using)
		if _, err := t.replay(steps); err != nil {
			steps, err = t.shrink(steps, err)
			t.fatalf("with %s=%d, shortened to %d steps:\n\t%s\n%v", seedVariable, seed, len(steps),
				strings.Join(each(steps, step.String), "\n\t"), err)
		}
	}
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

// action is a kind of step. Its weight is how often it is chosen, relative to the other actions.
type action struct {
	name   string
	weight int
	needs  ability
	takes  operand
	do     func(*model, step) error
}

type operand int

const (
	takesNothing operand = iota
	takesMessages
	takesMax
	takesLeases
	takesStored
)

var actions = []action{
	{"Send", 16, 0, takesMessages, (*model).send},
	{"Publish", 4, canTopics, takesMessages, (*model).publish},
	{"Read", 22, 0, takesMax, (*model).read},
	{"Delete", 6, 0, takesLeases, (*model).remove},
	{"Archive", 6, 0, takesLeases, (*model).archive},
	{"Release", 12, 0, takesLeases, (*model).release},
	{"Extend", 4, 0, takesLeases, (*model).extend},
	{"Unread", 4, 0, takesLeases, (*model).unread},
	{"Move", 4, canMove, takesLeases, (*model).move},
	{"Subscribe", 3, canTopics, takesNothing, (*model).subscribe},
	{"Unsubscribe", 1, canTopics, takesNothing, (*model).unsubscribe},
	{"Purge", 1, 0, takesNothing, (*model).purge},
	{"PruneArchive", 1, 0, takesNothing, (*model).prune},
	{"Create", 1, 0, takesNothing, (*model).create},
	{"Drop and Create", 1, 0, takesNothing, (*model).recreate},
	{"Reopen", 1, canReopen, takesNothing, (*model).reopen},
	{"Peek and Metrics", 6, 0, takesNothing, (*model).inspect},
	{"Delete", 10, canGroups, takesLeases, (*model).remove},
	{"Delete with HoldGroup", 1, canGroups, takesLeases, (*model).removeHoldingGroup},
	{"Set the group concurrency to 2 if nothing is blocked", 3, canGroups, takesNothing, (*model).widenGroups},
	{"List keys and groups", 4, canKeys | canGroups, takesNothing, (*model).list},
	{"Fail with a note", 10, canOperate, takesLeases, (*model).fail},
	{"Snooze", 5, canOperate, takesLeases, (*model).snooze},
	{"Get", 5, canOperate, takesStored, throughClient((*model).get)},
	{"Cancel", 3, canOperate, takesStored, throughClient((*model).cancel)},
	{"Reschedule to now", 8, canOperate, takesStored, rescheduleBy(0)},
	{"Reschedule to later", 3, canOperate, takesStored, rescheduleBy(forever)},
	{"Resend", 3, canOperate, takesStored, throughClient((*model).resend)},
	{"Pause", 3, canOperate, takesNothing, throughClient((*model).pause)},
	{"Resume", 5, canOperate, takesNothing, throughClient((*model).resume)},
	{"Read all through a client", 12, canOperate, takesNothing, throughClient((*model).readAll)},
}

// step is one call. A step is valid after any other steps, so that a failing sequence
// can be shortened by removing steps.
type step struct {
	*action
	queue    int
	messages []driver.Outgoing
	max      int
	// picks selects the leases to settle, as offsets back from the latest lease that a
	// Read returned.
	picks []int
}

func (s step) String() string {
	text := fmt.Sprintf("queue %d: %s", s.queue, s.name)
	switch s.takes {
	case takesMessages:
		for _, m := range s.messages {
			text += fmt.Sprintf(" {%q, %v, delay %v%s}", m.Body, m.Priority, m.Delay, keyAndGroupText(m))
			if hasExpired(m) {
				text += " (expired)"
			}
		}
	case takesMax:
		text += fmt.Sprint(" at most ", s.max)
	case takesLeases:
		text += fmt.Sprint(" with the leases ", s.picks, " back from the latest")
	case takesStored:
		text += fmt.Sprint(" with the messages ", s.picks, " times ", s.max, " back from the last")
	}
	return text
}

func (t *ruleRun) randomSteps(seed uint64, using ability) []step {
	rng := rand.New(rand.NewPCG(seed, 0))
	var weighted []*action
	for i, a := range actions {
		if a.needs.lacking(t.store, t.d.Features()) == "" && a.needs&(canKeys|canGroups|canOperate)&^using == 0 {
			weighted = append(weighted, slices.Repeat([]*action{&actions[i]}, a.weight)...)
		}
	}
	steps := make([]step, modelSteps)
	for i := range steps {
		// Send most steps to the first queue, so that they interact with each other.
		s := step{action: weighted[rng.IntN(len(weighted))], queue: rng.IntN(4) / 3, max: 1 + rng.IntN(4)}
		for j := range 1 + rng.IntN(4) {
			s.messages = append(s.messages, randomMessage(rng, fmt.Sprint(i, ".", j)))
			if using&canKeys != 0 {
				addRandomKeyAndGroup(rng, &s.messages[j])
			}
			if using&canOperate != 0 {
				addRandomDeadline(rng, &s.messages[j])
			}
			s.picks = append(s.picks, rng.IntN(1+rng.IntN(12)))
		}
		steps[i] = s
	}
	return steps
}

func randomMessage(rng *rand.Rand, label string) driver.Outgoing {
	m := driver.Outgoing{Body: []byte([]string{"m" + label, `["` + label + `"]`, "\xff" + label}[rng.IntN(3)])}
	if rng.IntN(2) == 0 {
		m.Priority = driver.Lowest + driver.Priority(rng.IntN(5))
	}
	if rng.IntN(3) == 0 {
		m.Headers = map[string]string{"label": label}
	}
	if rng.IntN(8) == 0 {
		m.Delay = forever
	}
	return m
}

// replay runs the steps on new queues. It returns the steps up to and including the
// first that failed.
func (t *ruleRun) replay(steps []step) ([]step, error) {
	w := &model{t: t, topic: uniqueName()}
	for i := range w.queues {
		w.queues[i] = &modelQueue{name: t.queue().Name()}
	}
	for i, s := range steps {
		if err := w.run(s); err != nil {
			t.stopIfFailed()
			return steps[:i+1], fmt.Errorf("in the last step: %w", err)
		}
	}
	for i := range w.queues {
		if err := w.inspect(step{queue: i}); err != nil {
			t.stopIfFailed()
			return steps, fmt.Errorf("in queue %d afterwards: %w", i, err)
		}
	}
	return steps, nil
}

// shrink shortens a failing sequence. It removes runs of steps, halving the run
// length, as long as the remaining steps still fail. It stops at a deadline.
func (t *ruleRun) shrink(steps []step, cause error) ([]step, error) {
	deadline := time.Now().Add(t.limit() / 2)
	for size := len(steps) / 2; size > 0; {
		before := len(steps)
		for at := 0; at < len(steps) && time.Now().Before(deadline); at += size {
			if fewer, err := t.replay(slices.Concat(steps[:at], steps[min(at+size, len(steps)):])); err != nil {
				steps, cause = fewer, err
				at -= size
			}
		}
		if size > 1 || len(steps) == before {
			size /= 2
		}
	}
	return steps, cause
}
