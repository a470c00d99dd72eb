package jeus

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus/internal/sqliteerr"
)

func (s *store) isNoTable(err error) bool {
	return hasCode(err, s.NoTable...) || sqliteerr.NoTable(err)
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
func (s *store) isTimeout(err error) bool { return hasCode(err, s.Timeouts...) }

// explain adds to the error of a write what the core or the user can do about it.
func (s *store) explain(err error) error {
	if err == nil {
		return nil
	}
	switch {
	case s.repairs == "" && hasCode(err, "23502"), hasCode(err, s.Refusals...), s.kind == SQLite && sqliteerr.ConstraintFailed(err):
		// One message may be the cause, so the core repeats each caller's share alone.
		return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	case hasCode(err, s.Denials...):
		return fmt.Errorf("%w: oneq doctor prints the GRANT that is missing", err)
	case hasCode(err, "23502", "23505", "1062", "1176", "1364") || sqliteerr.NoIndex(err) || s.isNoTable(err):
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
