package jeus

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/internal/store/mysqlcheck"
)

// inspectMySQL reads the server's limits and capabilities, and refuses settings that
// would break the driver contract.
func (s *store) inspectMySQL(ctx context.Context) (err error) {
	// Use s.db and not s.pool. The pool's stall detection reads numbers from the server,
	// which fails under one of the settings that Inspect refuses.
	if s.mysql, err = mysqlcheck.Inspect(ctx, s.db); err != nil {
		return err
	}
	s.mysql.Warn(ctx, s.logger)
	s.maxPacket, s.pipelined, s.lockTimeout = s.mysql.MaxPacket, s.mysql.Pipelines, s.mysql.LockLimit
	if !s.mysql.ReadCommitted {
		s.defaultBegin = slices.Insert(s.defaultBegin, 0, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
	}
	return nil
}
