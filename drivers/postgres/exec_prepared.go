package postgres

import "github.com/jackc/pgx/v5"

// prepared tracks which statements pgx has prepared on a connection. Preparing a statement
// locks its tables in a separate round trip, before the batch sets the lock timeout, so
// the driver must set the timeout first. pgx does not expose its cache, so this is an
// estimate. A wrong estimate costs a round trip, or lets one statement wait with no
// timeout.
type prepared struct {
	// never says that pgx prepares nothing ahead, and parses each statement within its
	// batch.
	never    bool
	capacity int
	sql      map[string]struct{}
}

func preparedOn(conn *pgx.Conn) *prepared {
	const key = "oneq.prepared"
	data := conn.PgConn().CustomData()
	if p, ok := data[key].(*prepared); ok {
		return p
	}
	p := &prepared{sql: map[string]struct{}{}}
	switch config := conn.Config(); config.DefaultQueryExecMode {
	case pgx.QueryExecModeCacheStatement:
		p.capacity = config.StatementCacheCapacity
	case pgx.QueryExecModeCacheDescribe:
		p.capacity = config.DescriptionCacheCapacity
	case pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol:
		p.never = true
	}
	data[key] = p
	return p
}

// use records that sql is about to run, and reports whether pgx will prepare it first.
func (p *prepared) use(sql string) (willPrepare bool) {
	if _, known := p.sql[sql]; known || p.never {
		return false
	}
	if len(p.sql) >= p.capacity {
		clear(p.sql)
	}
	if p.capacity > 0 {
		p.sql[sql] = struct{}{}
	}
	return true
}

// forget must be called after a statement fails, because pgx then drops the statement from
// its cache.
func (p *prepared) forget(sql string) { delete(p.sql, sql) }
