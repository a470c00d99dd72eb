// Command bench runs oneq beside the best queue of each store, and prints how
// they compare. README.md has the method and the flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/oneq-go/queue/bench/internal/contender"
	"github.com/oneq-go/queue/bench/internal/report"
	"github.com/oneq-go/queue/bench/internal/workload"
)

type options struct {
	mode                string
	pattern             *regexp.Regexp
	list, alone         bool
	runs, size          int
	scale               float64
	runTime, duration   time.Duration
	merge               []string
	json, markdown, svg string
	cpuProfile          string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal removes the scratch stores, and a second ends the program at once.
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:]); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if address := os.Getenv(workload.ReaderVariable); address != "" {
		return echo(ctx, address)
	}
	o, err := parseFlags(args)
	if err != nil {
		return err
	}
	rows, err := o.rows()
	if err != nil {
		return err
	}
	if o.list {
		for _, row := range rows {
			fmt.Printf("%-44s %s\n", row.name, row.title)
		}
		return nil
	}
	var results report.Results
	for _, path := range o.merge {
		if err := results.Merge(path); err != nil {
			return err
		}
	}
	r := newRunner(o)
	err = r.runAll(ctx, rows, &results)
	fmt.Print(results.Markdown())
	return errors.Join(err, r.closeShared(), r.cleanup.Close(), contender.StopServers())
}

func parseFlags(args []string) (options, error) {
	o := options{pattern: regexp.MustCompile("")}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.StringVar(&o.mode, "mode", "table", "what to run: table, latency, steady, growth, release, or report, which only merges and writes")
	flags.Func("rows", "run the rows whose names match this `regexp`", func(s string) (err error) {
		o.pattern, err = regexp.Compile(s)
		return err
	})
	flags.BoolVar(&o.list, "list", false, "name the rows and run none")
	flags.BoolVar(&o.alone, "alone", false, "run only the first contender of each row, with no peer and no ceiling")
	flags.IntVar(&o.runs, "runs", 5, "runs of each contender in a row")
	flags.DurationVar(&o.runTime, "time", 800*time.Millisecond, "how long a run should last")
	flags.Float64Var(&o.scale, "scale", 1, "factor on the table's fixed backlogs, such as its 1M delayed messages")
	flags.DurationVar(&o.duration, "duration", 10*time.Minute, "length of a steady run")
	flags.IntVar(&o.size, "size", 1_000_000, "growth backlog in messages of 256 bytes; larger bodies fill as many bytes")
	flags.Func("merge", "start from the results in this JSON `file`; may be repeated", func(path string) error {
		o.merge = append(o.merge, path)
		return nil
	})
	flags.StringVar(&o.json, "json", "", "write the results to this `file` as JSON")
	flags.StringVar(&o.markdown, "markdown", "", "write the tables to this `file`")
	flags.StringVar(&o.svg, "svg", "", "write a chart to this `file`")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile of oneq's timed runs to this `file`")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: choose rows with -rows", flags.Arg(0))
	case o.runs <= 0 || o.runTime <= 0 || o.duration <= 0 || o.size <= 0:
		return o, errors.New("-runs, -time, -duration and -size must be above zero")
	case !(o.scale > 0 && o.scale <= 1000):
		return o, errors.New("-scale must be above zero and at most 1000")
	}
	return o, nil
}

func (o options) rows() ([]row, error) {
	var rows []row
	switch o.mode {
	case "table":
		rows = tableRows(o.scale)
	case "latency":
		rows = latencyRows()
	case "steady":
		rows = steadyRows()
	case "growth":
		rows = growthRows(o.size)
	case "release":
		rows = releaseRows(o.scale)
	case "report":
		if len(o.merge) == 0 {
			return nil, errors.New("-mode report needs -merge")
		}
		return nil, nil
	default:
		return nil, fmt.Errorf("-mode %q is none of table, latency, steady, growth, release and report", o.mode)
	}
	rows = slices.DeleteFunc(rows, func(r row) bool { return !o.pattern.MatchString(r.name) })
	if len(rows) == 0 {
		return nil, fmt.Errorf("no row of -mode %s matches %q: see -list", o.mode, o.pattern)
	}
	return rows, nil
}

// row is one line of the results.
type row struct {
	name, title string
	store       contender.Store
	run         func(context.Context, *runner, *report.Row) error
	// family, if set, is the same for consecutive rows that share backlogs.
	family string
}

type runner struct {
	options
	profile  *workload.Profile
	ceilings map[string]*report.Side
	// shared has the backlogs of the current family of rows.
	shared map[string]*workload.Session
	// releaseProgram is the path of the release's benchmark, once it is built.
	releaseProgram string
	// cleanup removes what outlives a row.
	cleanup workload.Cleanup
}

func newRunner(o options) *runner {
	r := &runner{options: o, ceilings: map[string]*report.Side{}, shared: map[string]*workload.Session{}}
	if o.cpuProfile != "" {
		r.profile = &workload.Profile{}
	}
	return r
}

// runAll runs every row, even after one fails. It saves the results before the first
// row and after each row, so that a bad output path fails early and an interruption
// loses only one row.
func (r *runner) runAll(ctx context.Context, rows []row, results *report.Results) error {
	if err := r.save(*results); err != nil {
		return err
	}
	if r.profile != nil {
		if err := os.WriteFile(r.cpuProfile, nil, 0o644); err != nil {
			return err
		}
	}
	var failures []error
	ran := false
	for i, row := range rows {
		fmt.Fprintf(os.Stderr, "[%d/%d] %s ", i+1, len(rows), row.name)
		start := time.Now()
		result, err := r.runRow(ctx, row, i == len(rows)-1 || rows[i+1].family != row.family)
		if ctx.Err() != nil {
			fmt.Fprintln(os.Stderr)
			return context.Cause(ctx)
		}
		fmt.Fprintf(os.Stderr, "(%.1fs) %s\n", time.Since(start).Seconds(), result.Summary())
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", row.name, err))
		}
		ran = ran || result.Ran()
		results.Add(result)
		if err := r.save(*results); err != nil {
			return err
		}
	}
	if len(rows) > 0 && !ran {
		return errors.New("every row was left out, so nothing was measured")
	}
	if r.profile != nil {
		failures = append(failures, r.profile.Save(r.cpuProfile))
	}
	return errors.Join(failures...)
}

func (r *runner) runRow(ctx context.Context, row row, endsFamily bool) (report.Row, error) {
	result := report.Row{Name: row.name, Title: row.title}
	server, unavailable := row.store.Version(ctx)
	if unavailable != nil {
		result.LeftOut = []string{unavailable.Error()}
		return result, nil //nolint:nilerr // a missing server is reported, and is no failure
	}
	err := row.run(ctx, r, &result)
	if err == nil && endsFamily {
		err = r.auditShared(ctx)
	}
	// After a failure the next row starts afresh, since a backlog may be half filled.
	if err != nil || endsFamily {
		err = errors.Join(err, r.closeShared())
	}
	if err != nil {
		return report.Row{Name: row.name, Title: row.title, Failure: err.Error()}, err
	}
	if !result.Ran() {
		return result, nil
	}
	setting := fmt.Sprintf("%s, %s/%s, %d CPUs, %s", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), server)
	result.Setting = strings.TrimSuffix(setting, ", ")
	if len(result.Sides)+len(result.Loads) > 0 {
		result.Setting += fmt.Sprintf("; -runs %d -time %v", r.runs, r.runTime)
		if r.scale != 1 {
			result.Setting += fmt.Sprintf(" -scale %v", r.scale)
		}
	}
	return result, nil
}

func (o options) save(results report.Results) error {
	json, err := results.JSON()
	if err != nil {
		return err
	}
	for path, text := range map[string]string{o.json: string(json), o.markdown: results.Markdown(), o.svg: results.SVG()} {
		if path != "" {
			err = errors.Join(err, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return err
}

// echo is the other process of a row that reads in other processes.
func echo(ctx context.Context, address string) error {
	var cleanup workload.Cleanup
	consumer, err := contender.Attach(ctx, address, &cleanup)
	if err == nil {
		err = workload.Echo(ctx, consumer)
	}
	return errors.Join(err, cleanup.Close())
}
