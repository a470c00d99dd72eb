package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/opening"
)

// doctorTimeout limits all the checks together, so that an unresponsive store is
// reported as a problem.
const doctorTimeout = 2 * time.Minute

type findingRecord struct {
	Severity doctor.Severity `json:"severity"`
	Area     doctor.Area     `json:"area"`
	Detail   string          `json:"detail"`
	Remedy   string          `json:"remedy"`
}

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the store, and say how to mend what is wrong",
		Long: `Check the connection, the server's settings, privileges, indexes and the clock, or for
a local store its disk. It changes no queue, and gives the remedy for each finding.

A problem can lose or stall messages, and makes the exit status 1. A warning does not.
Run it with the URL that your programs use, since privileges differ by user.`,
		Example: `  oneq doctor
  oneq --url postgres://localhost/app doctor --json`,
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			ctx, cancel := context.WithTimeout(a.stopping, doctorTimeout)
			defer cancel()
			findings := a.examine(ctx)
			if a.stopping.Err() != nil {
				return errInterrupted
			}
			return a.reportFindings(findings)
		},
	}
}

func (a *app) examine(ctx context.Context) []doctor.Finding {
	d, err := driver.Open(opening.ExistingOnly(ctx), a.storeURL())
	if err != nil {
		return []doctor.Finding{a.openFailure(err)}
	}
	a.stderr.notef("checking %s (%s)", a.storeName(), a.urlSource())
	c := queue.New(d)
	var findings []doctor.Finding
	if examiner, ok := d.(doctor.Examiner); ok {
		findings, err = examiner.Examine(ctx)
	} else if err = c.Ping(ctx); err == nil {
		findings = doctor.OrOK(nil, doctor.Connection, "the store answers; its driver has no other checks")
	}
	if err == nil {
		findings = append(findings, examineDeadLetters(ctx, d)...)
	}
	if err = a.closeStore(c, a.storeURL(), err); err != nil {
		findings = append(findings, doctor.Finding{
			Severity: doctor.Problem, Area: doctor.Connection,
			Detail: "the checks did not finish: " + err.Error(),
			Remedy: "check that the store is running and accepts writes from this user, then run oneq doctor again",
		})
	}
	return findings
}

// examineDeadLetters warns about default dead-letter queues that are missing and that
// this user cannot create. It ignores an error from List, which the driver's own
// findings already explain.
func examineDeadLetters(ctx context.Context, d driver.Driver) []doctor.Finding {
	list, err := d.List(ctx, driver.ListRequest{})
	if err != nil || !d.Features().DryRun {
		return nil
	}
	exists := map[string]bool{}
	for _, q := range list.Queues {
		exists[q.Name] = true
	}
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(exists)) {
		if dead := queue.DeadLetterName(name); !exists[dead] && !strings.HasSuffix(name, "_dead") {
			missing = append(missing, dead)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if _, err := d.Create(ctx, driver.CreateRequest{Queue: missing[0], DryRun: true}); err == nil {
		return nil
	}
	return []doctor.Finding{{
		Severity: doctor.Warning, Area: doctor.Privileges,
		Detail: "this user cannot create the dead-letter queues that are missing, so failed messages would stay in their queues: " + strings.Join(missing, ", "),
		Remedy: "as a user who may create queues, run: oneq create " + strings.Join(missing, "; oneq create "),
	}}
}

func (a *app) openFailure(err error) doctor.Finding {
	f := doctor.Finding{Severity: doctor.Problem, Area: doctor.Connection, Detail: fmt.Sprintf("cannot open the store (%s): %v", a.urlSource(), err)}
	switch scheme := schemeOf(a.storeURL()); {
	case errors.Is(err, opening.ErrNoStore):
		f.Severity, f.Area, f.Detail = doctor.Warning, doctor.Schema, a.describeMissing(err)
		f.Remedy = "name your store with --url or $" + urlVariable + ", or create this one with oneq create QUEUE"
	case errors.Is(err, queue.ErrFormat):
		f.Area, f.Remedy = doctor.Schema, "if a newer oneq wrote this store, upgrade; if another program did, name another path, database or prefix"
	case errors.Is(err, queue.ErrInvalid):
		f.Area, f.Remedy = doctor.Settings, "change the part of the URL or the server setting that the error names"
	case errors.Is(err, errors.ErrUnsupported):
		f.Remedy = "the server answers, but oneq cannot use it: reconfigure or upgrade it as the error says, or name another server"
	case errors.Is(err, fs.ErrPermission):
		f.Area, f.Remedy = doctor.Privileges, "let this user read and write the path that the error names, and its directory"
	case scheme == "badger":
		f.Remedy = "stop any other process that has the directory open, and check its permissions and free space"
	case strings.HasSuffix(scheme, "sqlite"):
		f.Remedy = "check the path, its permissions and free space, and that no other process holds the file locked"
	default:
		f.Remedy = "check that the server is running and reachable, and the URL's host, port, database, user, password and TLS options"
	}
	return f
}

// reportFindings prints the findings. It does not use a table, since a remedy may be a
// long SQL statement that must not be cut.
func (a *app) reportFindings(findings []doctor.Finding) error {
	records := make([]findingRecord, len(findings))
	var problems int64
	for i, f := range findings {
		records[i] = findingRecord{Severity: f.Severity, Area: f.Area, Detail: a.stderr.secrets.hide(f.Detail), Remedy: f.Remedy}
		if f.Severity == doctor.Problem {
			problems++
		}
	}
	write := a.printFindings
	if a.json {
		write = func(records []findingRecord) error { return printJSONLines(a.stdout, records) }
	}
	if err := write(records); err != nil || problems == 0 {
		return err
	}
	return fmt.Errorf("found %s that can lose or stall messages", count(problems, "problem"))
}

func (a *app) printFindings(records []findingRecord) error {
	w := bufio.NewWriter(a.stdout)
	for _, r := range records {
		text, severity, area := r.Detail, r.Severity, r.Area
		if r.Remedy != "" {
			text += "\nremedy: " + r.Remedy
		}
		for line := range strings.SplitSeq(text, "\n") {
			fmt.Fprintf(w, "%-7s  %-10s  %s\n", severity, area, escape(strings.ReplaceAll(line, "\t", "  ")))
			severity, area = "", ""
		}
	}
	return w.Flush()
}
