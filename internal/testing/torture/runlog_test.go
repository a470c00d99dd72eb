package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTotalsCountOnlyRunsThatPassed(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "runs.jsonl")
	add := func(d driverSpec, r result, failure error) {
		log, err := openLog(path)
		must(t, err)
		r.scenario = scenario{driver: d, seed: 7}
		must(t, errors.Join(json.NewEncoder(log).Encode(r.record(failure)), log.Close()))
	}
	add(sqliteDriver, result{caused: map[fault]int{killWorker: 1000, deploy: 2}, tally: tally{acknowledged: 1_002_003}}, nil)
	add(badgerDriver, result{caused: map[fault]int{killWorker: 3}, notRun: map[fault]string{powerCut: "it needs Linux"}}, nil)
	add(sqliteDriver, result{caused: map[fault]int{killWorker: 5}}, nil)
	add(sqliteDriver, result{caused: map[fault]int{killWorker: 9}}, errors.New("broken\ndetail"))
	records, err := readLog(path)
	must(t, err)
	got := totals(records)
	for _, want := range []string{
		"| | `badger` | `sqlite` | All |",
		"| `deploy` | 0 | 2 | 2 |",
		"| `kill-worker` | 3 | 1,005 | 1,008 |",
		"| **All faults** | 3 | 1,007 | 1,010 |",
		"| Acknowledged messages | 0 | 1,002,003 | 1,002,003 |",
		"- Failed, and not counted: `sqlite`, seed 7: broken",
		"- Not run on `badger`: `power-cut`, as it needs Linux",
	} {
		if !strings.Contains(got, want+"\n") {
			t.Errorf("the totals lack the line %s:\n%s", want, got)
		}
	}
}

func TestADamagedLogIsRefused(t *testing.T) {
	t.Parallel()
	for _, content := range []string{`{"driver":"badger"`, `{"driver":"memory"}`} {
		path := filepath.Join(t.TempDir(), "runs.jsonl")
		must(t, os.WriteFile(path, []byte(content), 0o600))
		if _, err := readLog(path); err == nil {
			t.Errorf("%s was accepted", content)
		}
	}
}

func TestAFaultThatCannotBeCausedIsNamed(t *testing.T) {
	t.Parallel()
	possible, notRun := possibleKinds(t.Context(), []fault{killWorker, overlap})
	if summary := (result{notRun: notRun}).String(); len(possible) != 1 || !strings.Contains(summary, "NOT RUN: overlap") {
		t.Errorf("the possible faults are %v, and the summary is: %s", possible, summary)
	}
}
