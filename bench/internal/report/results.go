// Package report holds the results of a benchmark, and writes them as JSON,
// Markdown and SVG.
package report

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"time"
)

// version is the version of the JSON format of Results.
const version = 1

// Results are the rows of one run, or of several merged.
type Results struct {
	Version int   `json:"version"`
	Rows    []Row `json:"rows"`
}

// Row is one workload on one store.
type Row struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	// Setting names the machine, the server and the flags. Each row has its own,
	// since rows of separate runs may be merged.
	Setting string `json:"setting,omitempty"`

	Sides   []Side   `json:"sides,omitempty"`
	Ratios  []Ratio  `json:"ratios,omitempty"`
	Ceiling *Side    `json:"ceiling,omitempty"`
	Figures []Figure `json:"figures,omitempty"`
	Periods []Period `json:"periods,omitempty"`
	Loads   []Load   `json:"loads,omitempty"`

	// LeftOut says what could not be run and why, and Failure what went wrong.
	LeftOut []string `json:"left_out,omitempty"`
	Failure string   `json:"failure,omitempty"`
}

// Side is one contender's runs, in order.
type Side struct {
	Name string `json:"name"`
	Runs []Run  `json:"runs"`
}

// Run is one timed run. Its latencies are those of a call, and zero for a consumer.
type Run struct {
	Messages    int     `json:"messages"`
	Rate        float64 `json:"messages_per_second"`
	P50         float64 `json:"p50_seconds"`
	P99         float64 `json:"p99_seconds"`
	Allocations float64 `json:"allocations_per_message"`
	// ServerCPU and ClientCPU are zero in a row that does not measure them.
	ServerCPU float64 `json:"server_cpu_seconds_per_message,omitempty"`
	ClientCPU float64 `json:"client_cpu_seconds_per_message,omitempty"`
}

// Ratio compares two sides, round by round. More is better for the subject.
type Ratio struct {
	Subject string `json:"subject"`
	Peer    string `json:"peer"`
	// Latency divides the peer's p99 by the subject's, in place of comparing rates.
	Latency bool `json:"latency,omitempty"`
	// Target is the lowest acceptable ratio, or zero for none.
	Target float64 `json:"target,omitempty"`
}

// Figure is a single measurement, which may have a bound.
type Figure struct {
	Name    string  `json:"name"`
	Value   float64 `json:"value"`
	AtLeast float64 `json:"at_least,omitempty"`
	AtMost  float64 `json:"at_most,omitempty"`
}

// Period is one part of a steady run.
type Period struct {
	Seconds float64 `json:"end_seconds"`
	Rate    float64 `json:"messages_per_second"`
	Heap    int64   `json:"heap_bytes"`
	Disk    int64   `json:"disk_bytes"`
}

// Load is a contender's latency at one offered rate, over the messages of all its runs.
type Load struct {
	Contender string `json:"contender"`
	// Share says how the rate was chosen.
	Share    string  `json:"share"`
	Rate     float64 `json:"messages_per_second"`
	Messages int     `json:"messages"`
	P50      float64 `json:"p50_seconds"`
	P99      float64 `json:"p99_seconds"`
	// RunP99s has the p99 of each run, in order.
	RunP99s []float64 `json:"run_p99_seconds"`
}

// NewLoad sums up the latencies of each run.
func NewLoad(contender, share string, rate float64, runs [][]time.Duration) Load {
	all := slices.Concat(runs...)
	slices.Sort(all)
	load := Load{Contender: contender, Share: share, Rate: rate, Messages: len(all), P50: Percentile(all, 50).Seconds(), P99: Percentile(all, 99).Seconds()}
	for _, run := range runs {
		load.RunP99s = append(load.RunP99s, Percentile(slices.Sorted(slices.Values(run)), 99).Seconds())
	}
	return load
}

// Spread sums up repeated measurements.
type Spread struct{ Median, Min, Max float64 }

func spreadOf(values []float64) Spread {
	if len(values) == 0 {
		return Spread{}
	}
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return Spread{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[0], sorted[n-1]}
}

// Percentile returns the least of the sorted values that is not below p
// percent of them, or zero if there are none.
func Percentile[T ~int64](sorted []T, p float64) T {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[max(0, int(math.Ceil(p*float64(len(sorted))/100))-1)]
}

// Median returns a run made of the median of each measure.
func (s Side) Median() Run {
	of := func(measure func(Run) float64) float64 {
		var values []float64
		for _, run := range s.Runs {
			values = append(values, measure(run))
		}
		return spreadOf(values).Median
	}
	return Run{
		Rate:        of(func(r Run) float64 { return r.Rate }),
		P50:         of(func(r Run) float64 { return r.P50 }),
		P99:         of(func(r Run) float64 { return r.P99 }),
		Allocations: of(func(r Run) float64 { return r.Allocations }),
		ServerCPU:   of(func(r Run) float64 { return r.ServerCPU }),
		ClientCPU:   of(func(r Run) float64 { return r.ClientCPU }),
	}
}

func (r Row) side(name string) Side {
	if i := slices.IndexFunc(r.Sides, func(s Side) bool { return s.Name == name }); i >= 0 {
		return r.Sides[i]
	}
	return Side{Name: name}
}

// spread computes the ratio separately for each round, so that changes in the
// machine's speed between rounds cancel out.
func (r Row) spread(ratio Ratio) Spread {
	subject, peer := r.side(ratio.Subject).Runs, r.side(ratio.Peer).Runs
	values := make([]float64, min(len(subject), len(peer)))
	for i := range values {
		values[i] = subject[i].Rate / peer[i].Rate
		if ratio.Latency {
			values[i] = peer[i].P99 / subject[i].P99
		}
	}
	return spreadOf(values)
}

// Ran reports whether the row measured anything or failed, and was not left out entirely.
func (r Row) Ran() bool { return len(r.Sides)+len(r.Figures)+len(r.Loads) > 0 || r.Failure != "" }

// Add appends a row, or replaces the row with the same name. A row that was skipped
// entirely does not replace an existing row.
func (r *Results) Add(row Row) {
	i := slices.IndexFunc(r.Rows, func(old Row) bool { return old.Name == row.Name })
	switch {
	case i < 0:
		r.Rows = append(r.Rows, row)
	case row.Ran():
		r.Rows[i] = row
	}
}

// Merge adds the rows of a file that holds what JSON returned.
func (r *Results) Merge(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var saved Results
	if err := json.Unmarshal(text, &saved); err != nil {
		return fmt.Errorf("%s holds no results: %w", path, err)
	}
	if saved.Version != version {
		return fmt.Errorf("%s holds results of version %d, and this program reads version %d", path, saved.Version, version)
	}
	for _, row := range saved.Rows {
		r.Add(row)
	}
	return nil
}

// JSON returns the results with every run.
func (r Results) JSON() ([]byte, error) {
	r.Version = version
	text, err := json.MarshalIndent(r, "", " ")
	return append(text, '\n'), err
}
