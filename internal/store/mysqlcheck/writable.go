package mysqlcheck

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// readOnlyError is the error that CheckWritable returns. Like a write that a read-only server
// refused, it makes connwatch replace the pool's connections.
type readOnlyError string

func (e readOnlyError) Error() string { return string(e) }

func isReadOnly(err error) bool {
	_, found := errors.AsType[readOnlyError](err)
	return found || mysqlerr.ReadOnly(err)
}

// CheckWritable returns an error that names the setting if the server is read-only. It takes
// one round trip. It fails even for an administrator, who may write in spite of read_only,
// because messages written to a replica would be lost.
func (s Server) CheckWritable(ctx context.Context, db sqldb.Querier) error {
	reason, remedy, err := s.readOnly(ctx, db)
	if reason != "" {
		return readOnlyError(reason + ": " + remedy)
	}
	return err
}

func (s Server) readOnly(ctx context.Context, db sqldb.Querier) (reason, remedy string, err error) {
	sessions := s.transactionVariable("read_only")
	values, err := selectText(ctx, db, "@@read_only", "@@innodb_read_only", "@@"+sessions)
	switch {
	case err != nil:
		return "", "", err
	case isOn(values[0]):
		return "the server is read-only, as read_only is on", "connect to the primary, or run SET GLOBAL read_only = OFF", nil
	case isOn(values[1]):
		return "the server is read-only, as innodb_read_only is on", "connect to the primary, or restart the server without that setting", nil
	case isOn(values[2]):
		return "the sessions are read-only, as " + sessions + " is on", "connect to the primary, or add " + sessions + "=0 to the URL or DSN", nil
	}
	return "", "", nil
}

// BeforeCreate must be called before a driver creates tables. It fails if the context forbids
// creating them, if the server is read-only, or if the server would force an engine other than
// InnoDB.
func (s Server) BeforeCreate(ctx context.Context, db sqldb.Querier) error {
	if err := opening.MayCreate(ctx, fmt.Sprintf("the database %q", s.Database)); err != nil {
		return err
	}
	if err := s.CheckWritable(ctx, db); err != nil {
		return fmt.Errorf("create oneq's tables: %w", err)
	}
	engine, err := optionalVariable(ctx, db, "enforce_storage_engine")
	if engine != "" && !strings.EqualFold(engine, "InnoDB") {
		return fmt.Errorf("%w: enforce_storage_engine is %.60q, and a queue needs InnoDB's transactions: run SET GLOBAL enforce_storage_engine = NULL while oneq creates its tables",
			driver.ErrInvalid, engine)
	}
	return err
}
