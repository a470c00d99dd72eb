package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

func (s *store) CheckHealth(ctx context.Context, _ driver.CheckHealthRequest) (driver.CheckHealthResult, error) {
	return driver.CheckHealthResult{}, s.runner.Auto(ctx, nil, func(q sqldb.Querier) error {
		if err := s.server.CheckWritable(ctx, q); err != nil {
			return err
		}
		// A cluster node that is cut off from the other nodes still answers queries that read
		// no table, so this query reads a table.
		_, err := q.ExecContext(ctx, `SELECT 1 FROM oneq_queues LIMIT 1`)
		return err
	})
}

// need describes a table on which the account needs SELECT and the given privileges.
func need(table, column string, privileges ...mysqlcheck.Privilege) mysqlcheck.Need {
	return mysqlcheck.Need{Table: table, Column: column, Privileges: append(privileges, mysqlcheck.Select)}
}

func (s *store) needs() []mysqlcheck.Need {
	needs := []mysqlcheck.Need{
		need("oneq_queues", "name", mysqlcheck.Insert, mysqlcheck.Delete),
		mysqlcheck.NeedAll("oneq_workerqueue", "done"),
		mysqlcheck.NeedAll("oneq_removed", "removed"),
		need("oneq_archive", "id", mysqlcheck.Insert, mysqlcheck.Delete),
		mysqlcheck.NeedAll("oneq_subscriptions", "topic"),
	}
	if s.friendica != nil {
		needs = append(needs, mysqlcheck.NeedAll("workerqueue", "done"), need("oneq_friendica", "token", mysqlcheck.Insert, mysqlcheck.Update))
	}
	return needs
}

// Examine implements doctor.Examiner.
func (s *store) Examine(ctx context.Context) (findings []doctor.Finding, err error) {
	err = s.runner.Auto(ctx, nil, func(q sqldb.Querier) (err error) {
		findings, err = s.examine(ctx, q)
		return err
	})
	return findings, err
}

func (s *store) examine(ctx context.Context, q sqldb.Querier) ([]doctor.Finding, error) {
	findings, err := s.server.Examine(ctx, q)
	if err != nil {
		return findings, err
	}
	missing, defects, err := inspect(ctx, q, schemaFor(s.friendica != nil))
	if err != nil {
		return findings, err
	}
	var schema []doctor.Finding
	for _, def := range missing {
		schema = append(schema, schemaProblem(fmt.Sprintf("table %s is missing, or hidden from this account", def.name), "restart the program: Open creates it"))
	}
	for _, f := range defects {
		finding := schemaProblem(f.detail, f.repair)
		if f.performanceOnly {
			finding.Severity = doctor.Warning
		}
		schema = append(schema, finding)
	}
	if len(missing) > 0 {
		return append(findings, schema...), nil
	}
	privileges, err := s.examinePrivileges(ctx, q)
	if findings = append(findings, privileges...); err != nil {
		return append(findings, schema...), err
	}
	for _, examine := range []func(context.Context, sqldb.Querier) ([]doctor.Finding, error){examineOrphans, examineCounter, examineFollowers, s.examineForeignKey} {
		found, err := examine(ctx, q)
		// A missing privilege is reported by ExaminePrivileges, so it is ignored here.
		if err != nil && !mysqlerr.Denied(err) {
			return append(findings, schema...), err
		}
		schema = append(schema, found...)
	}
	return slices.Concat(findings, doctor.OrOK(schema, doctor.Schema, "the tables, indexes and queue list are complete")), nil
}

func schemaProblem(detail, remedy string) doctor.Finding {
	return doctor.Finding{Severity: doctor.Problem, Area: doctor.Schema, Detail: detail, Remedy: remedy}
}

// examineOrphans finds queues that have messages or a subscription but no row in oneq_queues,
// as can happen after a partial restore.
func examineOrphans(ctx context.Context, q sqldb.Querier) (findings []doctor.Finding, err error) {
	err = sqldb.Each(ctx, q, `
		SELECT command FROM (
			SELECT command FROM oneq_workerqueue WHERE done = 0 GROUP BY done, command
			UNION SELECT command FROM oneq_subscriptions
		) used WHERE command NOT IN (SELECT name FROM oneq_queues) ORDER BY command`, nil,
		func(rows *sql.Rows) error {
			var name string
			err := rows.Scan(&name)
			findings = append(findings, schemaProblem(
				fmt.Sprintf("queue %q has messages or a subscription but no row in oneq_queues, so it is not listed, and a Send or Publish to it fails", name),
				fmt.Sprintf("oneq create %q", name)))
			return err
		})
	return findings, err
}

// examineCounter detects an AUTO_INCREMENT counter that TRUNCATE or a restore has reset. It
// takes the highest ID in the table as the counter, because MySQL's information_schema caches
// the real value for a day. That ID is reliable because the driver inserts a sentinel row
// above every row that it removes.
func examineCounter(ctx context.Context, q sqldb.Querier) ([]doctor.Finding, error) {
	var archived, last int64
	err := q.QueryRowContext(ctx, `
		SELECT IFNULL(MAX(a.id), 0), (SELECT IFNULL(MAX(id), 0) FROM oneq_workerqueue)
		FROM (SELECT command, MAX(id) AS id FROM oneq_archive GROUP BY command) a JOIN oneq_queues q ON q.name = a.command`).Scan(&archived, &last)
	if err != nil || archived <= last {
		return nil, err
	}
	return []doctor.Finding{schemaProblem(
		fmt.Sprintf("the archive has ID %d and oneq_workerqueue ends at %d, so IDs may be given again, and Archive then fails", archived, last),
		fmt.Sprintf("INSERT INTO oneq_workerqueue (id, command, parameter, created, next_try, done) VALUES (%d, x'', x'', NOW(), NOW(), 1)", archived+1),
	)}, nil
}

func (s *store) examineForeignKey(ctx context.Context, q sqldb.Querier) ([]doctor.Finding, error) {
	if s.friendica == nil {
		return nil, nil
	}
	var keys int
	err := q.QueryRowContext(ctx, `
		SELECT COUNT(*) FROM information_schema.key_column_usage
		WHERE table_schema = DATABASE() AND table_name = 'oneq_friendica' AND referenced_table_name = 'workerqueue'`).Scan(&keys)
	if err != nil || keys > 0 {
		return nil, err
	}
	return []doctor.Finding{{
		Severity: doctor.Warning, Area: doctor.Schema,
		Detail: "table oneq_friendica has no foreign key to workerqueue, so its rows stay when their jobs are removed",
		Remedy: "DELETE FROM oneq_friendica WHERE id NOT IN (SELECT id FROM workerqueue); ALTER TABLE oneq_friendica ADD " + sideTableKey,
	}}, nil
}
