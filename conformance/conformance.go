// Package conformance is the contract of package queue in executable form. A
// driver's own test runs it, whether the driver is built in or not:
//
//	func TestConformance(t *testing.T) {
//		conformance.Run(t, conformance.Harness{NewStore: newStore})
//	}
//
// Each rule is a subtest, named section/rule, which prints its sentence when it
// fails. No option turns a rule off: one is left out only when it concerns an
// optional ability that the driver or its store lacks, and the report at the
// end, shown by go test -v, names each of those.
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
	// maxParallelRules bounds the rules that run at once. They mostly wait, so go
	// test's -parallel, which counts cores, would be too few.
	maxParallelRules = 6
	// fullTimeout is how long a call, or something that must happen in the
	// end, may take. It is sized for a machine that is badly overloaded.
	fullTimeout = 2 * time.Minute
	// A driver that has used up that patience wornAfter times has failed anyway.
	// Later rules wait a small share of it, so that the suite ends soon.
	shortenAfterTimeouts = 3
	shortTimeoutDivisor  = 20
)

// Run checks the driver against every rule of the contract. A driver that
// hangs, panics in a call or returns nonsense fails the rule at hand, and the
// other rules still run.
func Run(t *testing.T, h Harness) {
	t.Helper()
	s, err := newSuite(h)
	if err != nil {
		t.Fatal(err)
	}
	// Rules that share a store meet each other's locks, as users' queues do. With
	// one writer, a rule's open transaction would hold up all the others.
	if store := h.NewStore(t); store.Shared && !store.SingleWriter {
		s.sharedStore = &store
	}
	var rep report
	run := func(r rule) {
		t.Run(r.name, func(t *testing.T) {
			// This stands if NewStore ends the subtest.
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
	// These can hold a store for seconds, so they wait until no lease is at stake.
	forEachParallel(limitRules, run)
	t.Log(rep.String())
}

// forEachParallel calls visit for each item, several at a time.
func forEachParallel[T any](items []T, visit func(T)) {
	var wg sync.WaitGroup
	slots := make(chan struct{}, maxParallelRules)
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
	// sharedStore, if set, serves every rule that needs no store of its own.
	sharedStore *Store
	baseTimeout time.Duration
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
	return &suite{Harness: h, baseTimeout: fullTimeout}, nil
}

// stretch scales a time for a slow store, in the contract's whole milliseconds.
func (s *suite) stretch(d time.Duration) time.Duration {
	return time.Duration(float64(d) * s.Stretch).Round(time.Millisecond)
}

func (s *suite) limit() time.Duration {
	if s.timeouts.Load() >= shortenAfterTimeouts {
		return s.stretch(s.baseTimeout / shortTimeoutDivisor)
	}
	return s.stretch(s.baseTimeout)
}
