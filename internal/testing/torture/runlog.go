package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A runRecord is the summary of one finished run, as a line of the file that -log names.
type runRecord struct {
	Driver string `json:"driver"`
	Seed   uint64 `json:"seed"`
	Rate   int    `json:"rate"`
	Passed bool   `json:"passed"`
	Error  string `json:"error,omitzero"`

	Faults   map[fault]int    `json:"faults"`
	Overlaps map[string]int   `json:"overlaps,omitempty"`
	NotRun   map[fault]string `json:"not_run,omitempty"`
	// DuringSends is how many faults began while a send was in flight.
	DuringSends int `json:"during_sends"`

	Acknowledged int `json:"acknowledged"`
	Keyed        int `json:"keyed"`
	Grouped      int `json:"grouped"`
	Ticks        int `json:"ticks"`
	Repeats      int `json:"repeats"`
	FailedCalls  int `json:"failed_calls"`
	BusErrors    int `json:"bus_errors"`

	Seconds         float64 `json:"seconds"`
	SlowestRecovery float64 `json:"slowest_recovery_seconds"`
}

func (r result) record(failure error) runRecord {
	record := runRecord{
		Driver: r.scenario.driver.name, Seed: r.scenario.seed, Rate: r.scenario.rate, Passed: failure == nil,
		Faults: r.caused, Overlaps: r.overlaps, NotRun: r.notRun, DuringSends: r.duringSends,
		Acknowledged: r.acknowledged, Keyed: r.keyed, Grouped: r.grouped, Ticks: r.ticks,
		Repeats: r.redeliveries, FailedCalls: r.failed, BusErrors: r.busErrors,
		Seconds: r.took.Seconds(), SlowestRecovery: r.slowestRecovery.Seconds(),
	}
	if failure != nil {
		record.Error = fmt.Sprintf("%.2000s", failure)
	}
	return record
}

// openLog opens a log for appending. Each record is one write, so processes can share the file.
func openLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
}

func readLog(path string) ([]runRecord, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var records []runRecord
	for lines := json.NewDecoder(file); ; {
		var r runRecord
		err := lines.Decode(&r)
		switch {
		case errors.Is(err, io.EOF):
			return records, nil
		case err != nil:
			return nil, fmt.Errorf("%s: run %d: %w", path, len(records)+1, err)
		case !slices.Contains(driverNames(), r.Driver):
			return nil, fmt.Errorf("%s: run %d: unknown driver %q", path, len(records)+1, r.Driver)
		}
		records = append(records, r)
	}
}

// totals returns a Markdown table with a column for each driver. Only runs that passed count
// in it, since a failed run may not have been checked. Those, and the faults that were not
// run, are listed below it.
func totals(records []runRecord) string {
	passed, kinds := map[string][]runRecord{}, map[fault]int{}
	var notes []string
	for _, r := range records {
		if r.Passed {
			passed[r.Driver] = append(passed[r.Driver], r)
			maps.Copy(kinds, r.Faults)
		} else {
			reason, _, _ := strings.Cut(r.Error, "\n")
			notes = append(notes, fmt.Sprintf("- Failed, and not counted: `%s`, seed %d: %s\n", r.Driver, r.Seed, reason))
		}
		for f, reason := range r.NotRun {
			notes = append(notes, fmt.Sprintf("- Not run on `%s`: `%s`, as %s\n", r.Driver, f, reason))
		}
	}
	names := slices.DeleteFunc(driverNames(), func(name string) bool { return passed[name] == nil })
	var out strings.Builder
	out.WriteString("| |")
	for _, name := range names {
		fmt.Fprintf(&out, " `%s` |", name)
	}
	out.WriteString(" All |\n|---|" + strings.Repeat("--:|", len(names)+1) + "\n")
	row := func(title string, count func(runRecord) int) {
		all := 0
		fmt.Fprintf(&out, "| %s |", title)
		for _, name := range names {
			sum := 0
			for _, r := range passed[name] {
				sum += count(r)
			}
			all += sum
			fmt.Fprintf(&out, " %s |", withCommas(sum))
		}
		fmt.Fprintf(&out, " %s |\n", withCommas(all))
	}
	for _, f := range slices.Sorted(maps.Keys(kinds)) {
		row("`"+string(f)+"`", func(r runRecord) int { return r.Faults[f] })
	}
	row("**All faults**", func(r runRecord) int { return countFaults(r.Faults) })
	row("Faults that began during a send", func(r runRecord) int { return r.DuringSends })
	row("Runs", func(runRecord) int { return 1 })
	row("Acknowledged messages", func(r runRecord) int { return r.Acknowledged })
	row("Keyed", func(r runRecord) int { return r.Keyed })
	row("Grouped", func(r runRecord) int { return r.Grouped })
	row("Ticks", func(r runRecord) int { return r.Ticks })
	row("Repeats", func(r runRecord) int { return r.Repeats })
	row("Failed calls", func(r runRecord) int { return r.FailedCalls })
	row("Deaths by `SIGBUS`", func(r runRecord) int { return r.BusErrors })
	if slices.Sort(notes); len(notes) > 0 {
		out.WriteString("\n" + strings.Join(slices.Compact(notes), ""))
	}
	return out.String()
}

func countFaults(byKind map[fault]int) (total int) {
	for _, n := range byKind {
		total += n
	}
	return total
}

func withCommas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}
