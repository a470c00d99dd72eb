package jeus

import (
	"context"
	"slices"

	"github.com/oneq-go/queue/internal/store/mysqlcheck"
)

// inspectMySQL learns the facts that differ between servers, and refuses the
// settings that break the contract.
func (s *store) inspectMySQL(ctx context.Context) error {
	err := s.look(ctx, nil, func(s *session) (err error) {
		s.mysql, err = mysqlcheck.Inspect(ctx, s.conn)
		return err
	})
	if err != nil {
		return err
	}
	s.mysql.Warn(ctx, s.logger)
	s.maxPacket, s.pipelined = s.mysql.MaxPacket, s.mysql.Pipelines
	if !s.mysql.ReadCommitted {
		s.begin = slices.Insert(s.begin, 0, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
	}
	return nil
}
