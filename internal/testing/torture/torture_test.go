package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
)

var (
	full = flag.Bool("full", false, "run at full size, which takes minutes")
	seed = flag.Uint64("seed", 1, "decides the messages and the faults")
)

func TestMain(m *testing.M) {
	os.Exit(runProcess(func() int {
		if code := m.Run(); code != 0 {
			return code
		}
		if err := goleak.Find(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return 0
	}))
}

func size(short, long int) int {
	if *full {
		return long
	}
	return short
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func attempt(t *testing.T, s scenario) (result, error) {
	t.Helper()
	s.seed, s.limit = *seed, time.Duration(size(8, 30))*time.Minute
	r, err := s.run(t.Context())
	t.Log(r)
	return r, err
}

func pass(t *testing.T, s scenario) result {
	t.Helper()
	r, err := attempt(t, s)
	must(t, err)
	if r.acknowledged < s.messages || r.settled == 0 {
		t.Fatalf("%d messages were acknowledged and %d settled, want %d", r.acknowledged, r.settled, s.messages)
	}
	return r
}

func onEveryDriver(t *testing.T, test func(*testing.T, driverSpec)) {
	t.Parallel()
	for _, d := range drivers {
		if d.isMongo() && !*full {
			continue // a deployment of several processes takes too long for make test
		}
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			test(t, d)
		})
	}
}

// At the small size each of these slow faults comes on one of the servers only.
var onOneServer = map[fault]string{overlap: "postgres", dropPackets: "mysql", deploy: "jeus+postgres", freezeWorker: "jeus+mysql"}

func TestEveryFaultLosesNothing(t *testing.T) {
	onEveryDriver(t, func(t *testing.T, d driverSpec) {
		s := fullScenario(d)
		if !*full && d.server != "" {
			s.kinds = slices.DeleteFunc(s.kinds, func(f fault) bool { return cmp.Or(onOneServer[f], d.name) != d.name })
		}
		s.faults, s.messages = size(len(s.kinds), 100), size(1000, 100_000)
		r := pass(t, s)
		if len(r.caused)+len(r.notRun) != len(s.kinds) {
			t.Errorf("caused %v, want each of %v", r.caused, s.kinds)
		}
		if r.keyed == 0 || r.grouped == 0 || r.ticks == 0 {
			t.Error("the load lacked keys, groups or ticks")
		}
	})
}

func TestPlantedLossIsCaught(t *testing.T) {
	t.Parallel()
	s := fullScenario(badgerDriver)
	s.kinds, s.faults, s.messages, s.loseMessage = []fault{killWorker}, 1, 300, true
	_, err := attempt(t, s)
	got, _ := errors.AsType[violations](err)
	if len(got) != 1 || got[0].promise != noLoss || got[0].at != (messageCopy{directQueue, lostKey}) {
		t.Fatalf("got %v, want the loss of message %v alone", err, lostKey)
	}
}

func TestPlantedMissingSyncIsCaught(t *testing.T) {
	t.Parallel()
	if err := whyNoPowerCut(); err != nil {
		t.Skipf("NOT RUN: %s, as %v", powerCut, err)
	}
	for _, d := range []driverSpec{badgerDriver, sqliteDriver} {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			s := fullScenario(d)
			s.kinds, s.faults, s.messages, s.skipSyncs = []fault{powerCut}, 1, 1000, true
			_, err := attempt(t, s)
			got, _ := errors.AsType[violations](err)
			if !slices.ContainsFunc(got, func(v violation) bool { return v.promise == noLoss }) {
				t.Errorf("got %v, want a lost message", err)
			}
			if *full {
				// A kill leaves the kernel's cache intact, so it does not show the bug.
				s.kinds = []fault{killWorker}
				pass(t, s)
			}
		})
	}
}

func TestCappedLoadKeepsItsMeanAndBursts(t *testing.T) {
	t.Parallel()
	s := fullScenario(badgerDriver)
	s.kinds, s.faults, s.messages, s.rate = []fault{killWorker}, 4, 1000, 500
	r := pass(t, s)
	// The last burst may overdraw the budget, by at most ten of the largest batches.
	if most := int(r.took.Seconds()*float64(s.rate)) + 10*(bulk+45); r.acknowledged > most {
		t.Errorf("%d messages were acknowledged in %v, want at most %d", r.acknowledged, r.took, most)
	}
	if r.duringSends == 0 {
		t.Error("no fault began during a send")
	}
}

// Badger belongs to one process, so the sender and the reader take turns, and
// each is killed ten times, or twenty at full size.
func TestKilledSenderAndReaderLoseNothingOnBadger(t *testing.T) {
	t.Parallel()
	r := pass(t, scenario{
		driver: badgerDriver, roles: [][]role{{sends, reads}}, visibility: time.Second,
		kinds: []fault{killWorker}, faults: size(20, 40), messages: size(2000, 50_000), abandons: true,
	})
	if r.redeliveries == 0 {
		t.Error("no leased message came back")
	}
}

func TestFourProcessesOutlastAKillAndARestartOnPostgres(t *testing.T) {
	t.Parallel()
	pass(t, scenario{
		driver: postgresDriver, roles: workerRoles(postgresDriver, 4), visibility: 2 * time.Second,
		kinds: []fault{killWorker, restartServer}, faults: 2, messages: size(4000, 200_000),
	})
}

func TestEightProcessesShareOneSQLiteFileWithNoError(t *testing.T) {
	t.Parallel()
	r := pass(t, scenario{driver: sqliteDriver, roles: workerRoles(sqliteDriver, 8), visibility: 10 * time.Minute, messages: size(2000, 100_000)})
	if r.failed > 0 || r.redeliveries > 0 {
		t.Errorf("%d messages came twice and %d calls failed (%s)", r.redeliveries, r.failed, r.lastError)
	}
}

func TestSubscriptionsGetTheirSharesAcrossAKilledPublisher(t *testing.T) {
	onEveryDriver(t, func(t *testing.T, d driverSpec) {
		roles := [][]role{{sends}, {reads}}
		if d.exclusive {
			roles = workerRoles(d, 1)
		}
		pass(t, scenario{
			driver: d, roles: roles, publishPercent: 100, visibility: 2 * time.Second,
			kinds: []fault{killWorker}, faults: size(1, 5), messages: size(1000, 100_000),
		})
	})
}

func TestScheduleDependsOnTheSeedAlone(t *testing.T) {
	t.Parallel()
	schedule := func(seed uint64) []fault {
		s := fullScenario(postgresDriver)
		s.seed, s.faults = seed, 100
		return newSupervisor(s).schedule()
	}
	if first := schedule(1); !slices.Equal(first, schedule(1)) || slices.Equal(first, schedule(2)) {
		t.Error("equal seeds must give equal schedules, and others different ones")
	}
}

func TestUnknownDriverOrFaultIsRefused(t *testing.T) {
	t.Parallel()
	if _, err := choose([]string{"memory"}, ""); err == nil {
		t.Error("memory was taken for a durable driver")
	}
	if _, err := choose([]string{"badger"}, string(killServer)); err == nil {
		t.Error("badger was taken to have a server")
	}
}
