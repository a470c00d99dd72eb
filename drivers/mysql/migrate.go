package mysql

import (
	"context"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Migrate adds the side tables. All queues share the tables, so a grant covers later queues too.
func (s *store) Migrate(ctx context.Context, req driver.MigrateRequest) (result driver.MigrateResult, err error) {
	// The first grant finds an account that does not exist, before anything has changed.
	if err := s.grant(ctx, req.Grant, tableNames(schemaFor(s.friendica != nil))); err != nil {
		return result, err
	}
	if result.Applied, err = s.side.Migrate(ctx); err != nil {
		return result, err
	}
	return result, s.grant(ctx, req.Grant, sideSchema.TableNames())
}

func (s *store) grant(ctx context.Context, account string, tables []string) error {
	if account == "" {
		return nil
	}
	return s.runner.Auto(ctx, nil, func(q sqldb.Querier) error { return mysqlcheck.Grant(ctx, q, account, tables...) })
}

func tableNames(schema []tableDef) (names []string) {
	for _, def := range schema {
		names = append(names, def.name)
	}
	return names
}

func (s *store) checkCanMigrate(ctx context.Context) error {
	return s.runner.Auto(ctx, nil, func(q sqldb.Querier) error { return s.server.BeforeCreate(opening.Found(ctx), q) })
}

// copyGrants gives the side tables the grants of the message table.
func (s *store) copyGrants(ctx context.Context) error {
	return s.runner.Auto(ctx, nil, func(q sqldb.Querier) error {
		tables, err := sideSchema.ExistingTables(ctx, migrate.SQLConn(q))
		if err != nil {
			return err
		}
		denied, err := mysqlcheck.CopyGrants(ctx, q, "oneq_workerqueue", tables...)
		if len(denied) > 0 {
			s.logger.WarnContext(ctx, "oneq: other accounts cannot use the tables that were just added", "remedy", strings.Join(denied, "; "))
		}
		return err
	})
}
