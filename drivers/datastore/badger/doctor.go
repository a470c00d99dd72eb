package badger

import (
	"context"
	"fmt"

	"github.com/oneq-go/queue/drivers/datastore/badger/internal/dbdir"
	"github.com/oneq-go/queue/internal/store/doctor"
)

func (s *store) CheckHealth(ctx context.Context) error {
	return s.withDB(ctx, func() error {
		if err := s.checkWrite(); err != nil {
			return err
		}
		if !dbdir.Writable(s.dir.Path) {
			return dbdir.Unusable(s.dir.Path, dbdir.ErrReadOnly)
		}
		free := s.space.measure() + s.space.ballast.Load()
		if needed := s.space.unflushed.Load() + marginBytes + deleteReserveBytes; free < needed {
			return fullError(free, needed)
		}
		return nil
	})
}

// Examine implements [doctor.Examiner].
func (o *ownedStoreDriver) Examine(ctx context.Context) ([]doctor.Finding, error) {
	findings, err := o.Driver.(doctor.Examiner).Examine(ctx)
	opened := doctor.Finding{Severity: doctor.OK, Area: doctor.Connection, Detail: fmt.Sprintf("the Badger database in %q is open", o.store.dir.Path)}
	return append([]doctor.Finding{opened}, findings...), err
}
