package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
)

// As in classic cron, a line that names both a day of the month and a day of the week matches either.
var parser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom).
	WithMaxSearchYears(9)

// Times is a parsed cron line in its zone.
type Times struct {
	// every is set for "@every", and spec for any other line.
	every time.Duration
	// spec is evaluated in UTC, on the zone's wall-clock times.
	spec *cron.SpecSchedule
	zone *time.Location
}

// Parse parses a cron line and the name of a zone, which is UTC if it is empty.
func Parse(line, zone string) (t Times, err error) {
	if t.zone, err = time.LoadLocation(zone); err != nil || zone == "Local" {
		return t, fmt.Errorf("%w: time zone %.64q is unknown: use an IANA name such as Europe/Berlin, and import time/tzdata if this machine has no zone database",
			driver.ErrInvalid, zone)
	}
	invalid := func(why error) error { return fmt.Errorf("%w: cron line %.100q: %w", driver.ErrInvalid, line, why) }
	fields := strings.Fields(line)
	if len(fields) == 2 && fields[0] == "@every" {
		if t.every, err = time.ParseDuration(fields[1]); err != nil {
			return t, invalid(err)
		}
		if t.every < time.Second || t.every > limits.Duration {
			return t, invalid(fmt.Errorf("the interval %v is not from a second to 10 years", t.every))
		}
		return t, nil
	}
	if strings.Contains(line, "TZ=") {
		return t, invalid(errors.New("give the zone apart from the line"))
	}
	parsed, err := parser.Parse(strings.Join(fields, " "))
	if err != nil {
		if strings.Contains(err.Error(), " option") {
			err = errors.New("the extensions L, W, H and # are not supported") // The parser's text names its own options.
		}
		return t, invalid(err)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if ok {
		spec.Location = time.UTC
	}
	if !ok || spec.Next(time.Unix(0, 0).UTC()).IsZero() {
		return t, invalid(errors.New("it matches no time"))
	}
	t.spec = spec
	return t, nil
}

// Next returns the first tick after now. last is the tick before, or now if there was none:
// "@every" keeps its phase.
func (t Times) Next(last, now time.Time) time.Time {
	if t.every > 0 {
		return last.Add(max(0, now.Sub(last)).Truncate(t.every) + t.every).UTC()
	}
	// A line that runs in every hour follows the clock through its changes. Any other names fixed
	// times, which run once: at the first pass of a repeated hour, or right after a skipped one.
	const everyHour = 1<<24 - 1
	fixed := t.spec.Hour&everyHour != everyHour
	// Each round searches one stretch of time in which the zone's offset is constant.
	for after, within := now, now; ; {
		start, end := within.In(t.zone).ZoneBounds()
		if !end.IsZero() && !end.After(within) {
			end = within.Add(time.Hour) // ZoneBounds ends a leap year a day early.
		}
		offset := t.offsetAt(within)
		if repeated := t.offsetAt(start.Add(-time.Second)) - offset; fixed && !start.IsZero() && repeated > 0 && after.Before(start.Add(repeated)) {
			after = start.Add(repeated - time.Second)
		}
		wall := t.spec.Next(after.Add(offset).UTC())
		if tick := wall.Add(-offset); end.IsZero() || tick.Before(end) {
			return tick
		}
		if fixed && wall.Before(end.Add(t.offsetAt(end))) {
			return end.UTC()
		}
		after, within = end.Add(-time.Second), end
	}
}

func (t Times) offsetAt(instant time.Time) time.Duration {
	_, seconds := instant.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}
