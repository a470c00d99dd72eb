package jeus

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/internal/store/mysqlcheck"
)

// inspectMySQL learns the facts that differ between servers, and refuses the
// settings that break the contract.
func (s *store) inspectMySQL(ctx context.Context) (err error) {
	// A watched connection reads numbers, which one of the refused settings prevents.
	if s.mysql, err = mysqlcheck.Inspect(ctx, s.db); err != nil {
		return err
	}
	s.mysql.Warn(ctx, s.logger)
	s.maxPacket, s.pipelined, s.lockTimeout = s.mysql.MaxPacket, s.mysql.Pipelines, s.mysql.LockLimit
	if !s.mysql.ReadCommitted {
		s.begin = slices.Insert(s.begin, 0, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
	}
	return nil
}
