package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Markdown returns the results as tables, aligned so that they read well in a terminal too.
func (r Results) Markdown() string {
	ratios := table{{"Row", "Workload", "Compared", "Ratio", "Spread", "Target", "Met"}}
	sides := table{{"Row", "Contender", "Messages/s", "p50", "p99", "Allocations", "Ceiling", "Share of it"}}
	figures := table{{"Row", "Measure", "Value", "Target", "Met"}}
	periods := table{{"Row", "Until", "Messages/s", "Heap", "Disk"}}
	loads := table{{"Row", "Load", "Offered/s", "Contender", "p50", "p99", "Spread of p99", "Messages"}}
	var failures, settings []string
	for _, row := range r.Rows {
		for _, ratio := range row.Ratios {
			ratios = append(ratios, ratioCells(row, ratio))
		}
		for _, side := range row.Sides {
			sides = append(sides, sideCells(row, side))
		}
		for _, figure := range row.Figures {
			figures = append(figures, figureCells(row, figure))
		}
		for _, p := range row.Periods {
			periods = append(periods, []string{
				row.Name, duration(p.Seconds), number(p.Rate), humanize.IBytes(uint64(p.Heap)), humanize.IBytes(uint64(p.Disk)),
			})
		}
		for _, load := range row.Loads {
			loads = append(loads, loadCells(row, load))
		}
		if row.Failure != "" {
			failures = append(failures, fmt.Sprintf("- FAILED: %s: %s\n", row.Name, oneLine(row.Failure)))
		}
		if line := "- " + row.Setting + "\n"; row.Setting != "" && !slices.Contains(settings, line) {
			settings = append(settings, line)
		}
	}
	return ratios.String() + sides.String() + loads.String() + figures.String() + periods.String() + strings.Join(slices.Concat(settings, r.leftOut(), failures), "")
}

// leftOut gives each reason once, with the rows that it affects.
func (r Results) leftOut() (notes []string) {
	rows := map[string][]string{}
	for _, row := range r.Rows {
		for _, reason := range row.LeftOut {
			rows[reason] = append(rows[reason], row.Name)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(rows)) {
		notes = append(notes, fmt.Sprintf("- Left out of %s: %s\n", strings.Join(rows[reason], ", "), oneLine(reason)))
	}
	return notes
}

func ratioCells(row Row, ratio Ratio) []string {
	spread := row.spread(ratio)
	target, met := "-", "-"
	if ratio.Target > 0 {
		target, met = number(ratio.Target)+"x", verdict(spread.Median >= ratio.Target)
	}
	return []string{row.Name, row.Title, ratio.label(), number(spread.Median) + "x", number(spread.Min) + " to " + number(spread.Max), target, met}
}

func (r Ratio) label() string {
	if r.Latency {
		return "p99 of " + r.Peer + " / " + r.Subject
	}
	return r.Subject + " / " + r.Peer
}

func sideCells(row Row, side Side) []string {
	run := side.Median()
	ceiling, share := "-", "-"
	if row.Ceiling != nil {
		rate := row.Ceiling.Median().Rate
		ceiling, share = number(rate)+" ("+row.Ceiling.Name+")", number(100*run.Rate/rate)+"%"
	}
	return []string{row.Name, side.Name, number(run.Rate), duration(run.P50), duration(run.P99), number(run.Allocations), ceiling, share}
}

func loadCells(row Row, l Load) []string {
	p99s := spreadOf(l.RunP99s)
	return []string{
		row.Name, l.Share, number(l.Rate), l.Contender, duration(l.P50), duration(l.P99),
		duration(p99s.Min) + " to " + duration(p99s.Max), humanize.Comma(int64(l.Messages)),
	}
}

func figureCells(row Row, f Figure) []string {
	if f.AtLeast == 0 && f.AtMost == 0 {
		return []string{row.Name, f.Name, number(f.Value), "-", "-"}
	}
	bound, met := "at least "+number(f.AtLeast), f.Value >= f.AtLeast
	if f.AtMost > 0 {
		bound, met = "at most "+number(f.AtMost), f.Value <= f.AtMost
	}
	return []string{row.Name, f.Name, number(f.Value), bound, verdict(met)}
}

func verdict(met bool) string {
	if met {
		return "yes"
	}
	return "NO"
}

// number keeps three significant digits, which is more than the noise allows.
func number(f float64) string {
	rounded, err := strconv.ParseFloat(strconv.FormatFloat(f, 'g', 3, 64), 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return "-"
	}
	return humanize.Commaf(rounded)
}

func duration(seconds float64) string {
	switch {
	case seconds == 0:
		return "-"
	case seconds < 1e-3:
		return number(seconds*1e6) + " µs"
	case seconds < 1:
		return number(seconds*1e3) + " ms"
	}
	return time.Duration(seconds * float64(time.Second)).Round(100 * time.Millisecond).String()
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

// table is a heading and its lines. One with no lines prints as nothing.
type table [][]string

func (t table) String() string {
	if len(t) == 1 {
		return ""
	}
	widths := make([]int, len(t[0]))
	for _, cells := range t {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var rule []string
	for _, width := range widths {
		rule = append(rule, strings.Repeat("-", width))
	}
	var b strings.Builder
	for _, cells := range slices.Concat(t[:1], table{rule}, t[1:]) {
		for i, cell := range cells {
			fmt.Fprintf(&b, "| %-*s ", widths[i], cell)
		}
		b.WriteString("|\n")
	}
	return b.String() + "\n"
}

// Summary is the row's outcome in a line, for showing progress.
func (r Row) Summary() string {
	var parts []string
	for _, ratio := range r.Ratios {
		parts = append(parts, ratio.label()+" "+number(r.spread(ratio).Median)+"x")
	}
	for _, figure := range r.Figures {
		parts = append(parts, figure.Name+" "+number(figure.Value))
	}
	if len(r.LeftOut) > 0 {
		parts = append(parts, "left out: "+r.LeftOut[0])
	}
	if r.Failure != "" {
		parts = append(parts, "FAILED: "+r.Failure)
	}
	return oneLine(strings.Join(parts, "; "))
}
