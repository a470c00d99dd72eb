// Package doctor holds the types in which drivers report to "oneq doctor".
package doctor

import (
	"context"
	"fmt"
	"time"
)

// Examiner is a driver that can check its store.
type Examiner interface {
	// Examine changes nothing. It returns at least one finding for each area that
	// applies to the store. After an error the findings so far still count.
	Examine(context.Context) ([]Finding, error)
}

// Severity says how bad a finding is.
type Severity string

// The severities.
const (
	// OK is a check that passed.
	OK Severity = "ok"
	// Warning costs speed or convenience, or is a risk that the user chose.
	Warning Severity = "warning"
	// Problem can lose or stall messages, and makes the command exit with 1.
	Problem Severity = "problem"
)

// Area is what a finding is about.
type Area string

// The areas.
const (
	Connection Area = "connection"
	Settings   Area = "settings"
	Privileges Area = "privileges"
	// Schema covers tables, indexes and the driver's bookkeeping rows.
	Schema Area = "schema"
	Clock  Area = "clock"
	Disk   Area = "disk"
)

// Finding is the outcome of one check.
type Finding struct {
	Severity Severity
	Area     Area
	// Detail says what was found, and what follows from it.
	Detail string
	// Remedy is the statement, command or URL option that mends it. Only a
	// finding that is OK has none.
	Remedy string
}

// OrOK returns the findings, or if there are none, one that says the area is sound.
func OrOK(findings []Finding, area Area, detail string) []Finding {
	if len(findings) == 0 {
		return []Finding{{Severity: OK, Area: area, Detail: detail}}
	}
	return findings
}

// CheckClock compares the store's clock, which now reads, with this machine's.
func CheckClock(now func() (time.Time, error)) (Finding, error) {
	const tolerance = 2 * time.Second
	before := time.Now()
	theirs, err := now()
	if err != nil {
		return Finding{}, fmt.Errorf("read the store's clock: %w", err)
	}
	skew := max(before.Sub(theirs), time.Until(theirs))
	if skew <= tolerance {
		return Finding{Severity: OK, Area: Clock, Detail: "the store's clock agrees with this machine's"}, nil
	}
	return Finding{
		Severity: Warning, Area: Clock,
		Detail: fmt.Sprintf("the store's clock differs from this machine's by %v: delays and leases go by the store's, and shift when it is corrected", skew.Round(time.Second)),
		Remedy: "synchronize both clocks with NTP",
	}, nil
}
