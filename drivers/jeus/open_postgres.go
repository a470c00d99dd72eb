package jeus

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/opening"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// postgresState is what the store keeps only on Postgres.
type postgresState struct {
	// database is the value of databaseSQL on the driver's own connections.
	database pgcheck.Database
	// schema is the name of the schema that has the tables.
	schema string
	// policiesChecked is the Unix time, in seconds, of the last check that found
	// row-level security enabled but hiding no rows.
	policiesChecked atomic.Int64
}

// inspectPostgres reads the server's lock timeout, and refuses settings that would
// break the driver contract.
func (s *store) inspectPostgres(ctx context.Context) error {
	return s.readOnly(ctx, nil, func(s *session) error {
		server, err := pgcheck.Inspect(ctx, s.queryRow)
		if err != nil {
			return err
		}
		if err := server.RequireExactText(); err != nil {
			return err
		}
		s.lockTimeout = server.LockLimit
		findings, err := s.examineSearchPath(ctx)
		if err != nil {
			return err
		}
		for _, f := range findings {
			if f.Severity == doctor.Problem {
				return fmt.Errorf("%w: %s: %s", driver.ErrInvalid, f.Detail, f.Remedy)
			}
			s.logger.WarnContext(ctx, "oneq: "+f.Detail, "remedy", f.Remedy)
		}
		return pgcheck.RowSecurity(ctx, s.queryRow, s.tableNames()...)
	})
}

func (s *session) beforeCreateOnPostgres(ctx context.Context) error {
	var (
		database, path string
		first          sql.NullString
	)
	if _, err := s.queryOne(ctx, stmt(`SELECT current_database(), current_setting('search_path'), current_schema()`), &database, &path, &first); err != nil {
		return err
	}
	if err := opening.MayCreate(ctx, fmt.Sprintf("the tables %s_* of the database %q, with the search_path %s", s.prefix, database, path)); err != nil {
		return err
	}
	if !first.Valid {
		return fmt.Errorf("%w: the search_path %s names no schema that exists and that this role may use: create it and grant USAGE on it, or change search_path",
			driver.ErrInvalid, path)
	}
	return pgcheck.Writable(ctx, s.queryRow)
}

// checkPolicies fails if row-level security policies would hide messages. Call it when
// a query finds row-level security enabled. A good result is cached for up to a second.
func (s *session) checkPolicies(ctx context.Context) error {
	now := time.Now().Unix()
	if s.postgres.policiesChecked.Load() == now {
		return nil
	}
	err := pgcheck.RowSecurity(ctx, s.queryRow, s.tableNames()...)
	if err == nil {
		s.postgres.policiesChecked.Store(now)
	}
	return err
}

// The SQL comment on the meta table says whether a session may use the store if its
// search_path starts with another schema. Earlier releases wrote no comment, and
// allowed such sessions.
const (
	privateComment = "oneq: only for a search_path that starts with this schema"
	sharedComment  = "oneq: shared between schemas"
)

// examineSearchPath reports tables that resolve to a later schema of search_path, when
// the user may have wanted new tables in the first schema. Creating new tables would
// hide the messages of a user who relies on the old ones, and using the old ones could
// mix tenants. So the user must choose explicitly. A store made by an earlier release
// gets only a warning, because its programs must keep working.
//
// Nothing is reported if the role cannot create tables in the first schema, or if
// search_path is the server's default.
func (s *session) examineSearchPath(ctx context.Context) ([]doctor.Finding, error) {
	var first, home, comment string
	found, err := s.queryOne(ctx, stmt(`
		SELECT quote_ident(current_schema()), quote_ident(nspname), COALESCE(obj_description(c.oid, 'pg_class'), '')
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE c.oid = to_regclass('{meta}') AND current_schema() NOT IN (nspname, 'pg_catalog')
		  AND has_schema_privilege(current_schema(), 'CREATE') AND current_setting('search_path') <> '"$user", public'`),
		&first, &home, &comment)
	if err != nil || !found || comment == sharedComment {
		return nil, err
	}
	f := doctor.Finding{
		Severity: doctor.Warning, Area: doctor.Settings,
		Detail: fmt.Sprintf("search_path starts with the schema %s, but leads to the queues of the schema %s", first, home),
		Remedy: fmt.Sprintf("for queues of its own, open the store once with search_path=%s; to share those, run: COMMENT ON TABLE %s.%s_meta IS '%s'",
			first, home, s.prefix, sharedComment),
	}
	if comment == privateComment {
		f.Severity = doctor.Problem
	}
	return []doctor.Finding{f}, nil
}
