package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/report"
	"github.com/oneq-go/queue/bench/internal/workload"
)

func TestRowsHaveDistinctNames(t *testing.T) {
	seen := map[string]bool{}
	for _, row := range slices.Concat(tableRows(1), latencyRows(), steadyRows(), growthRows(1e6), releaseRows(1)) {
		if seen[row.name] {
			t.Errorf("two rows are named %s, so merging would lose one", row.name)
		}
		seen[row.name] = true
	}
}

func TestBadFlagsAreRefusedBeforeAnythingRuns(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing", "file")
	for want, args := range map[string][]string{
		"no row":           {"-rows", "nothing"},
		"none of table":    {"-mode", "fast"},
		"needs -merge":     {"-mode", "report"},
		"above zero":       {"-runs", "0"},
		"-scale must":      {"-scale", "NaN"},
		"choose rows with": {"postgres"},
		"holds no results": {"-merge", "go.mod"},
		"open " + missing:  {"-json", missing},
		missing + ".pprof": {"-cpuprofile", missing + ".pprof"},
	} {
		if err := run(t.Context(), args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want %q", args, err, want)
		}
	}
}

func TestARunThatLeavesOutEveryRowFails(t *testing.T) {
	absent := contender.Contender{Name: "peer", Needs: func(context.Context) error { return errors.New("it is not installed") }}
	rows := []row{taking(lone, versus(oneqOn(contender.Memory), absent, 1)).in(contender.Memory, "read", "")}
	var results report.Results
	if err := newRunner(options{runs: 1}).runAll(t.Context(), rows, &results); err == nil || !strings.Contains(err.Error(), "nothing was measured") {
		t.Errorf("got %v", err)
	}
}

func TestBothContendersAreOfferedSharesOfTheLowerPeak(t *testing.T) {
	for want, peaks := range map[string][]float64{
		"a 10, b 10, a 50, b 50, a 40, a 200": {400, 100},
		"a 10, b 10, a 50, b 50":              {100, 400},
	} {
		var got []string
		for _, o := range offersFor([]contender.Contender{{Name: "a"}, {Name: "b"}}, peaks) {
			got = append(got, fmt.Sprint(o.Name, " ", o.rate))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("the peaks %v gave %q, want %s", peaks, got, want)
		}
	}
}

func TestGrowthRowsShareTheirBacklogs(t *testing.T) {
	r := newRunner(options{runs: 2, runTime: time.Nanosecond})
	sessions := map[*workload.Session]bool{}
	var rows []row
	for _, kind := range backlogs(1) {
		measured := growthRow(contender.Memory, kind, 1, bodySize, 1000)
		run := measured.run
		measured.run = func(ctx context.Context, r *runner, result *report.Row) error {
			err := run(ctx, r, result)
			for _, s := range r.shared {
				sessions[s] = true
			}
			return err
		}
		rows = append(rows, measured)
	}
	var results report.Results
	if err := r.runAll(t.Context(), rows, &results); err != nil {
		t.Fatal(err)
	}
	if len(sessions) != 2 || len(r.shared) != 0 {
		t.Errorf("the rows shared %d backlogs and left %d open, want 2 and none", len(sessions), len(r.shared))
	}
}

func TestContendersAlternateAndAnAbsentPeerIsNamed(t *testing.T) {
	var order []string
	logged := func(name string) contender.Contender {
		return contender.Contender{Name: name, Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
			order = append(order, name)
			return oneqOn(contender.Memory).Open(ctx, cleanup)
		}}
	}
	absent := contender.Contender{Name: "c", Needs: func(context.Context) error { return errors.New("it is not installed") }}
	c := taking(lone, versus(logged("a"), absent, 1), versus(logged("a"), logged("b"), 1))

	// No run is too short to count.
	r := newRunner(options{runs: 3, runTime: time.Nanosecond, json: filepath.Join(t.TempDir(), "results.json")})
	var results report.Results
	if err := r.runAll(t.Context(), []row{c.in(contender.Memory, "read", "")}, &results); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(order, ""); got != "abbaab" {
		t.Errorf("ran in the order %s", got)
	}
	saved, err := os.ReadFile(r.json)
	if err != nil || !strings.Contains(string(saved), "a / c, as it is not installed") || len(results.Rows[0].Ratios) != 1 {
		t.Errorf("saved %s, error %v", saved, err)
	}
}
