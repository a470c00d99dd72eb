package jeus

import (
	"context"
	"fmt"
	"os"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/pgcheck"
)

// databaseSQL returns an SQL expression that identifies the session's database. It is
// used to detect a caller's transaction on another database that has the same tables.
func (s *store) databaseSQL() string {
	switch s.kind {
	case Postgres:
		// Include the schema's name, because each schema may hold a separate store.
		return pgcheck.DatabaseSQL + ` || '.' || (pg_identify_object('pg_catalog.pg_class'::regclass, '{dest}'::regclass, 0)).schema`
	case MySQL:
		return s.mysql.Location.Elsewhere()
	}
	return `(SELECT file FROM pragma_database_list WHERE name = 'main')`
}

func (s *session) readDatabase(ctx context.Context) (database string, err error) {
	_, err = s.queryOne(ctx, stmt(`SELECT `+s.databaseSQL()), &database)
	return database, err
}

// recordDatabase records which database and schema the driver's pool is on, on Postgres.
func (s *store) recordDatabase(ctx context.Context) error {
	err := s.readOnly(ctx, nil, func(s *session) error {
		database, err := s.readDatabase(ctx)
		if s.postgres.database.Set(database); err == nil {
			_, err = s.queryOne(ctx, stmt(`SELECT nspname FROM pg_namespace n JOIN pg_class c ON n.oid = relnamespace WHERE c.oid = '{dest}'::regclass`), &s.postgres.schema)
		}
		return err
	})
	if err != nil && isNoTable(err) {
		// inspectTables reports the missing table later.
		return nil
	}
	return err
}

// checkDatabase fails with ErrInvalid if the caller's transaction is on another
// database. If queues is not empty it normally needs no query, because findQueues has
// already read the database's identity.
func (s *session) checkDatabase(ctx context.Context, queues destinations) (err error) {
	var theirs string
	for _, q := range queues {
		theirs = q.database
		break
	}
	if s.kind == MySQL {
		if theirs == "0" {
			return nil
		}
		return s.mysql.Location.Check(ctx, s.conn, s.pool)
	}
	if theirs == "" {
		if theirs, err = s.readDatabase(ctx); err != nil {
			return err
		}
	}
	if s.kind == SQLite {
		return s.checkFile(ctx, theirs)
	}
	return s.postgres.database.Check(theirs, func() (ours string, err error) {
		_, err = s.onSpareConn(ctx, func(s *session) (err error) {
			ours, err = s.readDatabase(ctx)
			return err
		})
		return ours, err
	})
}

// checkFile is checkDatabase for SQLite. main is the main database file of the caller's
// transaction.
func (s *session) checkFile(ctx context.Context, main string) error {
	if main == s.sqlite.path {
		return nil
	}
	// The caller may have attached the driver's file with ATTACH. SQLite resolves a
	// table name to the first database that has the table.
	file := main
	_, err := s.queryOne(ctx, stmt(`
		SELECT d.file FROM pragma_database_list d JOIN pragma_table_list t ON t.schema = d.name
		WHERE t.name = '{dest}' ORDER BY d.seq LIMIT 1`), &file)
	if err != nil {
		return err
	}
	s.attached = file != main
	theirs, theirErr := os.Stat(file)
	ours, ourErr := os.Stat(s.sqlite.path)
	if theirErr == nil && ourErr == nil && os.SameFile(theirs, ours) {
		return nil
	}
	return fmt.Errorf("%w: the transaction must be on the driver's database, %q, and is on %q", driver.ErrInvalid, s.sqlite.path, file)
}
