// Package owned makes a JEUS driver that owns its connection pool, and closes the pool
// on Close.
package owned

import (
	"context"
	"database/sql"
	"errors"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/jeus"
	"github.com/oneq-go/queue/internal/store/doctor"
)

type owner struct {
	driver.Driver
	db *sql.DB
}

// New returns a driver whose Close closes db. If it fails, it closes db itself.
func New(ctx context.Context, db *sql.DB, opts jeus.Options) (driver.Driver, error) {
	d, err := jeus.New(ctx, db, opts)
	if err != nil {
		db.Close()
		return nil, err
	}
	return owner{Driver: d, db: db}, nil
}

// Examine is not a method of driver.Driver, so embedding does not pass it on.
func (o owner) Examine(ctx context.Context) ([]doctor.Finding, error) {
	return o.Driver.(doctor.Examiner).Examine(ctx)
}

func (o owner) Close() error {
	return errors.Join(o.Driver.Close(), o.db.Close())
}
