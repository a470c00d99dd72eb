package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/oneq-go/queue/bench/internal/report"
	"github.com/oneq-go/queue/bench/internal/workload"
	"github.com/oneq-go/queue/internal/testing/release"
)

const (
	// ofRelease is the share of the release's speed that this code must keep.
	ofRelease = 0.97

	// The release has no -alone. Replacing one line of its compare.go has the same effect.
	releaseWithPeers = "sides := c.sides(ctx, result)"
	releaseAlone     = "sides := []*side{{Contender: c.ratios[0].subject}}; c.noCeiling = true"
)

// releaseRows compare oneq with the release, in each row that the release has too.
func releaseRows(scale float64) (rows []row) {
	for _, original := range releasedRows(scaler(scale)) {
		compare := func(ctx context.Context, r *runner, result *report.Row) error {
			return r.compareWithRelease(ctx, original, result)
		}
		rows = append(rows, row{name: "release/" + original.name, title: original.title, store: original.store, run: compare})
	}
	return rows
}

// compareWithRelease runs this program and the release's in turn, on one server. Each run
// is a new process, so that neither side has an older heap.
func (r *runner) compareWithRelease(ctx context.Context, original row, result *report.Row) (err error) {
	if r.releaseProgram == "" {
		if r.releaseProgram, err = buildRelease(ctx, &r.cleanup); err != nil {
			return fmt.Errorf("building release %s: %w", release.Last, err)
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	env, err := original.store.ServerVariables(ctx, &r.cleanup)
	if err != nil {
		return err
	}
	saved := filepath.Join(filepath.Dir(r.releaseProgram), "run.json")
	args := []string{"-rows", "^" + regexp.QuoteMeta(original.name) + "$", "-runs", "1", "-time", r.runTime.String(), "-scale", fmt.Sprint(r.scale), "-json", saved}
	commands := [][]string{{self, "-alone"}, {r.releaseProgram}}
	sides := []report.Side{{Name: "oneq"}, {Name: release.Last}}
	err = inTurns(r.runs, []int{0, 1}, func(i int) error {
		run, err := runOnce(ctx, env, slices.Concat(commands[i], args), saved)
		if err != nil {
			return fmt.Errorf("%s: %w", sides[i].Name, err)
		}
		sides[i].Runs = append(sides[i].Runs, run)
		return nil
	})
	if err != nil {
		return err
	}

	now, then := sides[0].Median(), sides[1].Median()
	figure := report.Figure{Name: "median rate, oneq / " + release.Last, Value: now.Rate / then.Rate, AtLeast: ofRelease}
	// The wake row sleeps between its sends, so its rate says nothing.
	latency := strings.HasSuffix(original.name, "/wake")
	if latency {
		figure.Name, figure.Value = "median p99, "+release.Last+" / oneq", then.P99/now.P99
	}
	result.Sides, result.Figures = sides, []report.Figure{figure}
	result.Ratios = []report.Ratio{{Subject: sides[0].Name, Peer: sides[1].Name, Latency: latency}}
	return nil
}

// runOnce runs a benchmark command that writes one run to the file saved.
func runOnce(ctx context.Context, env, command []string, saved string) (report.Run, error) {
	if _, err := release.Command(ctx, ".", env, command...); err != nil {
		return report.Run{}, err
	}
	var results report.Results
	if err := results.Merge(saved); err != nil {
		return report.Run{}, err
	}
	if len(results.Rows) != 1 || len(results.Rows[0].Sides) != 1 {
		return report.Run{}, fmt.Errorf("it measured nothing: %s", results.Markdown())
	}
	return results.Rows[0].Sides[0].Median(), nil
}

// buildRelease builds the release's benchmark from git's history, and returns its path.
func buildRelease(ctx context.Context, cleanup *workload.Cleanup) (string, error) {
	dir, err := os.MkdirTemp("", "oneq-bench-")
	if err != nil {
		return "", err
	}
	cleanup.Add(func() error { return os.RemoveAll(dir) })
	if err := release.Extract(ctx, dir); err != nil {
		return "", err
	}
	module := filepath.Join(dir, "bench")
	if err := removePeers(filepath.Join(module, "compare.go")); err != nil {
		return "", err
	}
	program := filepath.Join(dir, "release.exe") // Windows needs the suffix, and others ignore it
	if _, err := release.Command(ctx, module, nil, "go", "build", "-o", program, "."); err != nil {
		return "", err
	}
	return program, nil
}

func removePeers(path string) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, after, found := strings.Cut(string(source), releaseWithPeers)
	if !found {
		return fmt.Errorf("%s lacks the line %q", path, releaseWithPeers)
	}
	return os.WriteFile(path, []byte(before+releaseAlone+after), 0o644)
}
