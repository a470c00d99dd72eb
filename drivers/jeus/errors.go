package jeus

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
)

func (d *dialect) isNoTable(err error) bool {
	// SQLite has no code for it.
	return hasCode(err, d.noTable...) || strings.Contains(err.Error(), "no such table")
}

// hasCode reports whether err is the server's answer with one of the codes. The
// clients' error types are out of reach, since this package links none.
func hasCode(err error, codes ...string) bool {
	if err == nil {
		return false
	}
	var postgres interface{ SQLState() string }
	if errors.As(err, &postgres) {
		return slices.Contains(codes, postgres.SQLState())
	}
	return slices.ContainsFunc(codes, func(code string) bool { return strings.Contains(err.Error(), "Error "+code) })
}

// isTimeout reports that the server cancelled a statement for taking too long.
func (d *dialect) isTimeout(err error) bool { return hasCode(err, d.timeouts...) }

// explain adds to the error of a write what the core or the user can do about it.
func (s *store) explain(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	switch {
	case s.repairs == "" && hasCode(err, "23502"), hasCode(err, s.refusals...), s.kind == SQLite && strings.Contains(text, "constraint failed"):
		// One message may be the cause, so the core repeats each caller's share alone.
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	case hasCode(err, s.denials...):
		return fmt.Errorf("%w: oneq doctor prints the GRANT that is missing", err)
	case hasCode(err, "23502", "23505", "1062", "1176", "1364") || strings.Contains(text, "no such index") || s.isNoTable(err):
		// A duplicate key, a missing index, or an ID column that draws no ID.
		if s.repairs != "" {
			return fmt.Errorf("%w: to repair the tables, run: %s", err, s.repairs)
		}
		return fmt.Errorf("%w: if the tables were restored or altered, oneq doctor prints the statements that repair them", err)
	case hasCode(err, "25006"):
		return fmt.Errorf("%w: the server is a standby, or default_transaction_read_only is on", err)
	}
	return err
}
