// Package conformance is the contract of package queue in executable form. A
// driver's own test runs it, whether the driver is built in or not:
//
//	func TestConformance(t *testing.T) {
//		conformance.Run(t, conformance.Harness{NewStore: newStore})
//	}
//
// Each rule is a subtest named section/rule. A failing rule prints the sentence of the
// contract that it checks. No option turns a rule off. A rule is skipped only if it
// needs an optional ability that the driver or its store lacks, and the final report,
// shown by go test -v, lists every skipped rule.
//
// docs/reference/contract.md maps the contract to the rules, and docs/contributing/writing-a-driver.md
// is the guide to passing them.
package conformance

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// maxParallelRules is the most rules that run at once. Rules mostly sleep, so the
	// default of go test's -parallel, the number of cores, would be too low.
	maxParallelRules = 6
	// maxParallelHeavyRules is lower, because these rules compete for the processor. On
	// an overloaded machine, six at once can push one long call past fullTimeout.
	maxParallelHeavyRules = 3
	// fullTimeout limits one driver call, or one wait for an expected event. It is long
	// enough for a badly overloaded machine.
	fullTimeout = 2 * time.Minute
	// After shortenAfterTimeouts timeouts the driver has failed anyway. Later rules
	// divide the timeout by shortTimeoutDivisor, so that the suite ends soon.
	shortenAfterTimeouts = 3
	shortTimeoutDivisor  = 20
)

// Run checks the driver against every rule of the contract. If the driver hangs,
// panics in a call or returns an invalid result, the current rule fails and the other
// rules still run.
func Run(t *testing.T, h Harness) {
	t.Helper()
	s, err := newSuite(h)
	if err != nil {
		t.Fatal(err)
	}
	// Run the rules on one store where possible, so that they contend for locks as
	// users' queues do. A single-writer store cannot be shared, because one rule's open
	// transaction would block all other rules.
	if store := h.NewStore(t); store.Shared && !store.SingleWriter {
		s.sharedStore = &store
	}
	rep := report{test: t.Name()}
	run := func(r rule) {
		t.Run(r.name, func(t *testing.T) {
			// This outcome is reported if NewStore ends the subtest, for example with Fatal.
			out := outcome{failure: "the harness gave no store"}
			defer func() { rep.add(r, out, t.Failed()) }()
			out = s.runRule(t, r)
			switch {
			case out.failure != "":
				t.Errorf("\nrule:  %s\nfound: %s", r.statement, out.failure)
			case out.absent != "":
				t.Skipf("does not apply without %s", out.absent)
			}
		})
	}
	forEachParallel(lightRules(), run)
	// The heavy rules can block a store for seconds, which would expire other rules'
	// leases, so they run last.
	forEachUpTo(maxParallelHeavyRules, heavyRules(), run)
	t.Log(rep.String())
}

// forEachParallel calls visit for each item, several at a time.
func forEachParallel[T any](items []T, visit func(T)) { forEachUpTo(maxParallelRules, items, visit) }

func forEachUpTo[T any](limit int, items []T, visit func(T)) {
	var wg sync.WaitGroup
	slots := make(chan struct{}, limit)
	for _, item := range items {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			visit(item)
		})
	}
	wg.Wait()
}

// suite is what the rules of one run share.
type suite struct {
	Harness
	// sharedStore, if set, is used by every rule that does not need a store of its own.
	sharedStore *Store
	baseTimeout time.Duration
	modelBudget time.Duration
	timeouts    atomic.Int32
}

func newSuite(h Harness) (*suite, error) {
	if h.NewStore == nil {
		return nil, errors.New("conformance: Harness.NewStore is nil")
	}
	if h.Stretch == 0 {
		h.Stretch = 1
	}
	if !(h.Stretch >= 1 && h.Stretch <= 1000) {
		return nil, fmt.Errorf("conformance: Harness.Stretch is %v, not from 1 to 1000", h.Stretch)
	}
	return &suite{Harness: h, baseTimeout: fullTimeout, modelBudget: modelBudget}, nil
}

// stretch multiplies d by Harness.Stretch, and rounds it to the millisecond, which is
// the contract's precision.
func (s *suite) stretch(d time.Duration) time.Duration {
	return time.Duration(float64(d) * s.Stretch).Round(time.Millisecond)
}

func (s *suite) limit() time.Duration {
	if s.timeouts.Load() >= shortenAfterTimeouts {
		return s.stretch(s.baseTimeout / shortTimeoutDivisor)
	}
	return s.stretch(s.baseTimeout)
}
