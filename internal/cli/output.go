package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"
)

// record is a result that can be printed as JSON or as a table row.
type record interface {
	cells() []string
}

// layout names a table's columns. A heading that starts with > is aligned right.
type layout []string

// printRecords prints JSON lines, or a table.
func printRecords[R record](a *app, columns layout, records []R) error {
	if a.json || len(records) == 0 {
		return printJSONLines(a.stdout, records)
	}
	_, err := fmt.Fprintln(a.stdout, strings.Join(renderTable(columns, records), "\n"))
	return err
}

func printJSONLines[R any](out io.Writer, records []R) error {
	w := bufio.NewWriter(out)
	for _, r := range records {
		if err := writeJSON(w, r); err != nil {
			return err
		}
	}
	return w.Flush()
}

// printList is like printRecords, but prints the note none if there are no records and
// --json is not set.
func printList[R record](a *app, columns layout, records []R, none string) error {
	if len(records) == 0 && !a.json {
		a.stderr.notef("%s", none)
	}
	return printRecords(a, columns, records)
}

// printResult reports a change. With --json it prints result, and otherwise the
// formatted sentence.
func (a *app) printResult(result any, format string, args ...any) error {
	if a.json {
		return writeJSON(a.stdout, result)
	}
	_, err := fmt.Fprintln(a.stdout, escape(fmt.Sprintf(format, args...)))
	return err
}

// printFields prints names and their values, one pair a line.
func (a *app) printFields(fields []row) error {
	_, err := fmt.Fprintln(a.stdout, strings.Join(renderTable(layout{"", ""}, fields)[1:], "\n"))
	return err
}

func writeJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// renderTable aligns the columns by display width. text/tabwriter counts characters,
// so it misaligns wide ones.
func renderTable[R record](columns layout, records []R) []string {
	rows := [][]string{slices.Clone(columns)}
	for i, heading := range columns {
		rows[0][i] = strings.TrimPrefix(heading, ">")
	}
	for _, r := range records {
		rows = append(rows, r.cells())
	}
	last := len(columns) - 1
	for i, heading := range columns {
		right, width := strings.HasPrefix(heading, ">"), 0
		for _, row := range rows {
			row[i] = escape(row[i])
			width = max(width, uniseg.StringWidth(row[i]))
		}
		for _, row := range rows {
			if right {
				row[i] = strings.Repeat(" ", width-uniseg.StringWidth(row[i])) + row[i]
			} else if i < last {
				row[i] += strings.Repeat(" ", width-uniseg.StringWidth(row[i]))
			}
		}
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = strings.Join(row, "  ")
	}
	return lines
}

// escape replaces with Go escape sequences whatever a terminal would interpret or
// hide: control characters, bidirectional marks, and bytes that are not UTF-8.
func escape(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if !unicode.IsGraphic(r) || (r == utf8.RuneError && size == 1) {
			quoted := strconv.Quote(text[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// truncate cuts text to a width on screen, and marks the cut.
func truncate(text string, width int) string {
	fits, used := 0, 0
	for g := uniseg.NewGraphemes(text); g.Next(); {
		// Count a zero-width character as one column, so that the result's length is bounded too.
		if used += max(g.Width(), 1); used > width {
			return text[:fits] + "…"
		} else if used < width {
			_, fits = g.Positions()
		}
	}
	return text
}

// count writes a number with its noun, as in "1 message" and "1,024 messages".
func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

// formatDuration rounds a duration to what a person would read.
func formatDuration(d time.Duration) string {
	switch {
	case d >= 10*time.Second:
		d = d.Round(time.Second)
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	case d >= 10*time.Millisecond:
		d = d.Round(time.Millisecond)
	case d >= time.Millisecond:
		d = d.Round(100 * time.Microsecond)
	case d >= time.Microsecond:
		d = d.Round(time.Microsecond)
	}
	return d.String()
}

// jsonTime returns t in UTC, clamped to the years that RFC 3339 allows. A row written
// by another program may have any year.
func jsonTime(t time.Time) time.Time {
	switch t = t.UTC(); {
	case t.Year() < 0:
		return time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)
	case t.Year() > 9999:
		return time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)
	}
	return t
}

func formatTime(t time.Time) string {
	return t.Local().Format(time.DateTime)
}

// formatOptionalTime returns an empty string for the zero time.
func formatOptionalTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return formatTime(t)
}

func orDash(text string) string {
	if text == "" {
		return "-"
	}
	return text
}
