package dashboard

import (
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

func byteSize(n int) string { return humanize.IBytes(uint64(n)) }

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

// compact writes a number in a few characters.
func compact(n float64) string {
	switch {
	case n < 10:
		return strconv.FormatFloat(math.Round(10*n)/10, 'f', -1, 64)
	case n < 10_000:
		return humanize.Comma(int64(math.Round(n)))
	}
	return strings.ReplaceAll(humanize.SIWithDigits(n, 1, ""), " ", "")
}

// roughly writes a duration in its one or two largest units.
func roughly(d time.Duration) string {
	two := func(large, small time.Duration, largeUnit, smallUnit string) string {
		return strings.TrimSuffix(fmt.Sprintf("%d%s %d%s", d/large, largeUnit, d%large/small, smallUnit), " 0"+smallUnit)
	}
	switch {
	case d < time.Second:
		return "<1s"
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return two(time.Minute, time.Second, "m", "s")
	case d < day:
		return two(time.Hour, time.Minute, "h", "m")
	}
	return two(day, time.Hour, "d", "h")
}

func relative(t time.Time) string {
	switch until := time.Until(t); {
	case until >= time.Second:
		return "in " + roughly(until)
	case until <= -time.Second:
		return roughly(time.Since(t)) + " ago"
	}
	return "just now"
}

func absolute(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// cut shortens a text to n characters, and mends invalid UTF-8.
func cut(text string, n int) string {
	if runes := []rune(text[:min(len(text), 4*n+4)]); len(runes) > n {
		return string(runes[:n]) + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// durationText writes a duration exactly, as parseDuration reads it. Zero is empty.
func durationText(d time.Duration) (text string) {
	if d >= day {
		text = fmt.Sprintf("%dd", d/day)
	}
	if d %= day; d != 0 {
		text += strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
	}
	return text
}

var leadingDays = regexp.MustCompile(`^(?:(\d{1,4})d)?(.*)$`)

// parseDuration reads Go's form of a duration, with days allowed in front. Empty is zero.
func parseDuration(field, text string) (time.Duration, error) {
	if parts := leadingDays.FindStringSubmatch(strings.ReplaceAll(text, " ", "")); parts != nil {
		days, _ := strconv.Atoi("0" + parts[1]) // The pattern allows only digits.
		if parts[2] == "" {
			parts[2] = "0"
		}
		rest, err := time.ParseDuration(parts[2])
		if d := time.Duration(days)*day + rest; err == nil && rest >= 0 && d >= 0 {
			return d, nil
		}
	}
	return 0, refuse(http.StatusBadRequest, "%s must be a duration such as 30s, 1h30m or 7d, not %.40q.", field, text)
}

// parseCount reads a whole number that is not negative. Empty is zero.
func parseCount(field, text string) (int64, error) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, refuse(http.StatusBadRequest, "%s must be a whole number, not %.40q.", field, text)
	}
	return n, nil
}
