package cli

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/oneq-go/queue/internal/wait"
)

const sparklineLength = 20

// watchRecord is a measurement, with the rates and the length history computed from
// earlier measurements.
type watchRecord struct {
	metricsRecord
	// The rates are nil until there are two measurements.
	In      *float64 `json:"in_per_sec"`
	Out     *float64 `json:"out_per_sec"`
	lengths []int64
}

var watchLayout = layout{"QUEUE", ">VISIBLE", ">DELAYED", ">IN FLIGHT", ">WAITING", ">IN/S", ">OUT/S", "LENGTH"}

func (r watchRecord) cells() []string {
	return []string{
		r.label(), humanize.Comma(r.Visible), humanize.Comma(r.Delayed), humanize.Comma(r.InFlight),
		r.OldestVisibleAge.String(), formatRate(r.In), formatRate(r.Out), sparkline(r.lengths),
	}
}

func formatRate(rate *float64) string {
	switch {
	case rate == nil:
		return "-"
	case *rate > 0 && *rate < 10:
		return fmt.Sprintf("%.1f", *rate)
	}
	return humanize.Comma(int64(math.Round(*rate)))
}

// sparkline draws values as a row of bars. The scale starts at zero, so that a steady
// backlog looks steady, and the lowest bar is used only for an empty queue.
func sparkline(values []int64) string {
	marks := []rune("▁▂▃▄▅▆▇█")
	top := max(slices.Max(values), 1)
	line := make([]rune, len(values))
	for i, v := range values {
		line[i] = marks[(v*int64(len(marks)-1)+top-1)/top]
	}
	return string(line)
}

// addRates returns the new measurements with their rates and length history, computed
// from the previous records.
func addRates(before []watchRecord, now []metricsRecord) []watchRecord {
	byName := make(map[string]watchRecord, len(before))
	for _, r := range before {
		byName[r.Queue] = r
	}
	records := make([]watchRecord, len(now))
	for i, m := range now {
		old, known := byName[m.Queue]
		r := watchRecord{metricsRecord: m, lengths: append(old.lengths[max(len(old.lengths)-sparklineLength+1, 0):], m.Length)}
		// If the total fell, the queue was dropped and created again, so no rate can be computed.
		if elapsed := m.ScrapedAt.Sub(old.ScrapedAt).Seconds(); known && elapsed > 0 && m.Total >= old.Total {
			arrived := m.Total - old.Total
			r.In = new(float64(arrived) / elapsed)
			r.Out = new(float64(max(arrived-(m.Length-old.Length), 0)) / elapsed)
		}
		records[i] = r
	}
	return records
}

// watch shows the metrics until the first signal. It fails only if the first
// measurement fails. Later errors are shown and it continues, since the user may be
// watching an outage.
func (a *app) watch(m *monitor, interval time.Duration) error {
	measured, err := m.measure(a.stopping)
	if err != nil {
		return err
	}
	show := a.printFrame
	if !a.json && isScreen(a.stdout) {
		fmt.Fprint(a.stdout, enterFullScreen)
		defer fmt.Fprint(a.stdout, leaveFullScreen)
		show = func(records []watchRecord, failure error) error { return a.drawFrame(interval, records, failure) }
	}
	var records []watchRecord
	for a.stopping.Err() == nil {
		if err == nil {
			records = addRates(records, measured)
		}
		if err := show(records, err); err != nil {
			return err
		}
		if wait.For(a.stopping, interval) == nil {
			measured, err = m.measure(a.stopping)
		}
	}
	return nil
}

func (a *app) printFrame(records []watchRecord, failure error) error {
	if failure != nil {
		a.stderr.report(failure)
		return nil
	}
	return printRecords(a, watchLayout, records)
}

func (a *app) drawFrame(interval time.Duration, records []watchRecord, failure error) error {
	status := fmt.Sprintf("%s  every %v  Ctrl-C quits", formatTime(time.Now()), interval)
	if failure != nil {
		status = "not up to date: " + escape(a.stderr.secrets.hide(failure.Error()))
	}
	lines := append([]string{status, ""}, renderTable(watchLayout, records)...)
	width, height := screenSize(a.stdout)
	if len(lines) > height {
		lines = append(lines[:height-1], fmt.Sprintf("and %s", count(int64(len(lines)-height+1), "more queue")))
	}
	for i, line := range lines {
		// Leave the last column empty, because clearLine would erase a character there.
		lines[i] = truncate(line, width-1) + clearLine
	}
	_, err := io.WriteString(a.stdout, cursorHome+strings.Join(lines, "\n")+clearBelow)
	return err
}
