// Command torture checks that the durable drivers lose nothing under faults.
//
// Worker processes send, publish and consume, while a supervisor kills or
// freezes them, kills or demotes the server, breaks the network, holds rows, fills the
// disk and cuts its power. The workers report each call through a pipe to the supervisor's ledger,
// which is checked against the contract at the end. docs/reference/reliability.md lists
// the promises.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	_ "github.com/oneq-go/queue/drivers/all"
)

func main() {
	os.Exit(runProcess(command))
}

// runProcess runs this process as a worker or as the supervisor. Workers are copies of
// this same program.
func runProcess(supervise func() int) int {
	if spec := os.Getenv(workerEnv); spec != "" {
		if err := work(spec); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return 0
	}
	if code, ran := rerunWithPrivateMounts(); ran {
		return code
	}
	return supervise()
}

func command() int {
	var (
		names    = flag.String("drivers", strings.Join(driverNames(), ","), "the drivers to torture")
		only     = flag.String("only", "", "the kinds of fault to cause, separated by commas (default all that apply)")
		seed     = flag.Uint64("seed", rand.Uint64N(1e9), "decides the messages and the faults")
		faults   = flag.Int("faults", 100, "faults for each driver")
		messages = flag.Int("messages", 0, "the least number of acknowledged messages for each driver (default 100000, or 1 with -rate)")
		rate     = flag.Int("rate", 0, "cap the mean load at this many messages a second, in bursts around the faults (default no cap, but 300 for MongoDB on fewer than four cores)")
		logPath  = flag.String("log", "", "append each run's summary to this `file`, as a line of JSON")
		sumPath  = flag.String("totals", "", "run nothing, and print the totals of a `file` that -log wrote, as a Markdown table")
		limit    = flag.Duration("limit", 30*time.Minute, "the time after which a driver's run fails")
		within   = flag.Duration("for", 0, "cause no more faults after this long, and check what was done (default no limit)")
		verbose  = flag.Bool("v", false, "log each fault to standard error")
		plant    = flag.Bool("plant", false, "make the driver lose one message, to see the run fail")
		noSync   = flag.Bool("plant-no-sync", false, "make the workers' syncs do nothing, to see power-cut fail the run")
	)
	flag.Parse()
	if *sumPath != "" {
		return printTotals(*sumPath)
	}
	if *rate > 0 {
		*messages = cmp.Or(*messages, 1)
	}
	*messages = cmp.Or(*messages, 100_000)
	scenarios, err := choose(strings.Split(*names, ","), *only)
	if err == nil && (flag.NArg() > 0 || *faults < 0 || *within < 0 || *rate < 0 || *messages < 1 || *limit <= 0) {
		err = errors.New("-limit must be positive, -faults, -messages, -rate and -for must not be negative, and there are no arguments")
	}
	var log *os.File
	if err == nil && *logPath != "" {
		log, err = openLog(*logPath)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "torture:", err)
		return 2
	}
	if log != nil {
		defer log.Close()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	code := 0
	for _, s := range scenarios {
		s.seed, s.faults, s.messages, s.limit, s.loseMessage = *seed, *faults, *messages, *limit, *plant
		s.faultsFor, s.verbose, s.rate, s.skipSyncs = *within, *verbose, cmp.Or(*rate, s.rate), *noSync
		result, err := s.run(ctx)
		fmt.Println(result)
		if log != nil {
			err = errors.Join(err, json.NewEncoder(log).Encode(result.record(err)))
		}
		if err != nil {
			fmt.Printf("FAIL %s: %v\n", s.driver.name, err)
			code = 1
		}
		if ctx.Err() != nil {
			break
		}
	}
	return code
}

func printTotals(path string) int {
	records, err := readLog(path)
	if err != nil {
		fmt.Fprintln(os.Stderr, "torture:", err)
		return 2
	}
	fmt.Print(totals(records))
	return 0
}

// choose returns the full scenario for each named driver. The caller sets the seed,
// counts and time limit.
func choose(names []string, only string) ([]scenario, error) {
	var scenarios []scenario
	for _, name := range names {
		i := slices.Index(driverNames(), name)
		if i < 0 {
			return nil, fmt.Errorf("unknown driver %q: choose from %s", name, strings.Join(driverNames(), ", "))
		}
		s := fullScenario(drivers[i])
		if only != "" {
			all := s.kinds
			s.kinds = nil
			for kind := range strings.SplitSeq(only, ",") {
				if !slices.Contains(all, fault(kind)) {
					return nil, fmt.Errorf("%s has no fault %q: choose from %v", name, kind, all)
				}
				s.kinds = append(s.kinds, fault(kind))
			}
		}
		scenarios = append(scenarios, s)
	}
	return scenarios, nil
}
