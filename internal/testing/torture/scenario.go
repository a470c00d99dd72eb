package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/oneq-go/queue/internal/testing/release"
)

// A scenario is one run on one store.
type scenario struct {
	driver driverSpec
	seed   uint64
	// The run ends once it has had this many faults and acknowledged messages.
	faults, messages int
	kinds            []fault
	// roles has one entry for each worker slot. An entry lists the roles that the slot's
	// workers take in rotation, moving to the next role after each kill.
	roles          [][]role
	publishPercent int
	// features is passed to the workload.
	features   bool
	visibility time.Duration
	// rate, unless it is zero, caps the mean number of messages sent in a second.
	rate int
	// These four are passed to each worker. The type spec describes them.
	cancelsAndReleases, abandons, loseMessage, skipSyncs bool
	limit                                                time.Duration
	// faultsFor, unless it is zero, ends the faults and the load early.
	faultsFor time.Duration
	verbose   bool
}

// fullScenario is the scenario with every kind of call, and every fault that
// applies to the driver.
func fullScenario(d driverSpec) scenario {
	s := scenario{driver: d, kinds: faultsOf(d), roles: workerRoles(d, 3), publishPercent: 30, features: true, visibility: time.Second, cancelsAndReleases: true, abandons: true}
	if d.isMongo() {
		// A deployment's processes share one machine with the workers. With more workers or shorter
		// leases, a small machine spends its time on conflicts and on leases that lapse.
		s.roles, s.visibility = workerRoles(d, 2), 3*time.Second
		if runtime.NumCPU() < 4 {
			// With no cap, each recovery there takes so long that a full run passes its limit.
			s.rate = 300
		}
	}
	return s
}

// workerRoles returns the roles of n workers that both send and read. It returns one
// worker if only one process may open the store.
func workerRoles(d driverSpec, n int) [][]role {
	if d.exclusive {
		n = 1
	}
	return slices.Repeat([][]role{{doesBoth}}, n)
}

// run returns an error if a promise was broken or the run could not finish.
func (s scenario) run(ctx context.Context) (_ result, err error) {
	began := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, s.limit, fmt.Errorf("the run passed its limit of %v", s.limit))
	defer cancel()
	var notRun map[fault]string
	if s.kinds, notRun = possibleKinds(ctx, s.kinds); len(s.kinds) == 0 && s.faults > 0 {
		return result{scenario: s, notRun: notRun}, errors.New("none of the faults can be caused")
	}
	sup := newSupervisor(s)
	if slices.Contains(s.kinds, deploy) {
		sup.releasedWorker, err = release.Build(ctx, "./internal/torture")
	}
	if err == nil {
		sup.store, err = newStore(ctx, s.driver, s.kinds, len(s.roles))
	}
	if err != nil {
		return result{scenario: s, notRun: notRun}, err
	}
	err = errors.Join(sup.supervise(ctx), sup.store.close())
	return result{
		scenario: s, tally: sup.ledger.tally(), caused: sup.caused, overlaps: sup.overlaps, notRun: notRun, duringSends: sup.duringSends,
		busErrors: sup.busErrors, smallDisk: sup.store.disk != nil, slowestRecovery: sup.slowestRecovery, took: time.Since(began),
	}, err
}
