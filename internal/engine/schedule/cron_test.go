package schedule

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/oneq-go/queue/driver"
)

const layout = "2006-01-02 15:04 -0700"

func TestTicks(t *testing.T) {
	for name, c := range map[string]struct {
		line, zone, from string
		want             []string
	}{
		"a skipped time runs right after the gap": {"30 2 * * *", "Europe/Berlin", "2027-03-27 12:00 +0100",
			[]string{"2027-03-28 03:00 +0200", "2027-03-29 02:30 +0200"}},
		"skipped times collapse with the first after the gap": {"0,30 2,3 * * *", "Europe/Berlin", "2027-03-28 01:00 +0100",
			[]string{"2027-03-28 03:00 +0200", "2027-03-28 03:30 +0200", "2027-03-29 02:00 +0200"}},
		"a repeated time runs once": {"30 2 * * *", "Europe/Berlin", "2027-10-30 12:00 +0200",
			[]string{"2027-10-31 02:30 +0200", "2027-11-01 02:30 +0100"}},
		"a repeated time is over once its first pass is": {"30 2 * * *", "Europe/Berlin", "2027-10-31 02:10 +0100",
			[]string{"2027-11-01 02:30 +0100"}},
		"the time after a repeated hour runs": {"0 3 * * *", "Europe/Berlin", "2027-10-30 12:00 +0200",
			[]string{"2027-10-31 03:00 +0100"}},
		"a frequent line runs through both passes": {"*/30 * * * *", "Europe/Berlin", "2027-10-31 01:45 +0200",
			[]string{"2027-10-31 02:00 +0200", "2027-10-31 02:30 +0200", "2027-10-31 02:00 +0100", "2027-10-31 02:30 +0100", "2027-10-31 03:00 +0100"}},
		"an hourly line has no extra tick at the gap": {"30 * * * *", "Europe/Berlin", "2027-03-28 01:00 +0100",
			[]string{"2027-03-28 01:30 +0100", "2027-03-28 03:30 +0200"}},
		"a skipped midnight": {"@daily", "America/Santiago", "2027-09-04 12:00 -0400",
			[]string{"2027-09-05 01:00 -0300", "2027-09-06 00:00 -0300"}},
		"a change of half an hour": {"45 1 * * *", "Australia/Lord_Howe", "2027-04-03 12:00 +1100",
			[]string{"2027-04-04 01:45 +1100", "2027-04-05 01:45 +1030"}},
		"the last day of a leap year beyond the zone's table": {"0 12 * * *", "Europe/Berlin", "2040-12-30 13:00 +0100",
			[]string{"2040-12-31 12:00 +0100", "2041-01-01 12:00 +0100"}},
		"a leap day across a century": {"0 0 29 2 *", "", "2096-03-01 00:00 +0000", []string{"2104-02-29 00:00 +0000"}},
		"either the day of the month or of the week": {"0 0 13 * FRI", "", "2027-01-07 00:00 +0000",
			[]string{"2027-01-08 00:00 +0000", "2027-01-13 00:00 +0000", "2027-01-15 00:00 +0000"}},
		"seven is Sunday": {"0 0 * * 7", "", "2027-01-01 00:00 +0000", []string{"2027-01-03 00:00 +0000"}},
	} {
		t.Run(name, func(t *testing.T) {
			times, err := Parse(c.line, c.zone)
			now, badTime := time.Parse(layout, c.from)
			if err = errors.Join(err, badTime); err != nil {
				t.Fatal(err)
			}
			var got []string
			for range c.want {
				now = times.Next(now, now.Add(3*time.Millisecond))
				got = append(got, now.In(times.zone).Format(layout))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAnIntervalKeepsItsPhaseAndCollapsesMissedTicks(t *testing.T) {
	times, err := Parse("@every 90s", "")
	if err != nil {
		t.Fatal(err)
	}
	last := time.Unix(1000, 0)
	for late, want := range map[time.Duration]time.Duration{0: 90 * time.Second, time.Second: 90 * time.Second, 200 * time.Second: 270 * time.Second} {
		if got := times.Next(last, last.Add(late)).Sub(last); got != want {
			t.Errorf("%v late: the next tick is %v after the last, want %v", late, got, want)
		}
	}
}

func TestABadLineOrZoneSaysWhatIsWrong(t *testing.T) {
	for _, c := range []struct{ line, zone, cause string }{
		{"", "", "empty"},
		{"* * * *", "", "5 fields"},
		{"* * * * * *", "", "5 fields"},
		{"61 * * * *", "", "61"},
		{"0 0 30 2 *", "", "matches no time"},
		{"0 0 L * *", "", "not supported"},
		{"TZ=UTC", "", "zone apart"},
		{"@every 10ms", "", "a second"},
		{"@every soon", "", "soon"},
		{"@every", "", "@every"},
		{"@daily", "Mars/Olympus", "Mars/Olympus"},
		{"@daily", "Local", "Local"},
		{"@daily", "../etc/passwd", "unknown"},
	} {
		if _, err := Parse(c.line, c.zone); !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%q in %q: got %v, want an ErrInvalid that says %q", c.line, c.zone, err, c.cause)
		}
	}
}
