package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/migrate"
	"github.com/oneq-go/queue/internal/store/mysqlcheck"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// examinePrivileges checks the driver's own tables, and the side tables that exist.
func (s *store) examinePrivileges(ctx context.Context, q sqldb.Querier) ([]doctor.Finding, error) {
	existing, err := sideSchema.ExistingTables(ctx, migrate.SQLConn(q))
	if err != nil {
		return nil, err
	}
	needs := s.needs()
	for _, table := range existing {
		needs = append(needs, mysqlcheck.NeedAll(table, "queue_id"))
	}
	findings, err := s.server.ExaminePrivileges(ctx, q, needs...)
	if err != nil {
		return findings, err
	}
	// The server does not tell an account whether a table exists, unless it has a privilege on it.
	var hidden []string
	for _, step := range sideSchema.Steps {
		for _, t := range step.Tables {
			if name := sideSchema.Name(t.Name); !slices.Contains(existing, name) && !canReadTable(ctx, q, name) {
				hidden = append(hidden, name)
			}
		}
	}
	if len(hidden) == 0 {
		return findings, nil
	}
	return append(slices.DeleteFunc(findings, func(f doctor.Finding) bool { return f.Severity == doctor.OK }), doctor.Finding{
		Severity: doctor.Warning, Area: doctor.Privileges,
		Detail: "the account has no privilege on " + strings.Join(hidden, ", ") + ", so it cannot use or obey the settings, keys or groups that are stored there",
		Remedy: "have an administrator run oneq migrate --grant USER@HOST",
	}), nil
}

// examineFollowers finds parked messages that no group will promote, as after a restore without
// the side tables.
func examineFollowers(ctx context.Context, q sqldb.Querier) (findings []doctor.Finding, err error) {
	const from = `oneq_queues oq STRAIGHT_JOIN oneq_workerqueue w FORCE INDEX (due) ON w.done = 0 AND w.command = oq.name`
	lost := isParked
	if _, err := q.ExecContext(ctx, `SELECT 1 FROM oneq_group_members LIMIT 0`); err == nil {
		lost += ` AND NOT EXISTS (SELECT 1 FROM oneq_group_members m WHERE m.queue_id = ` + queueIDColumn + ` AND m.message_id = w.id)`
	} else if !mysqlerr.Is(err, mysqlerr.NoTable) {
		return nil, err
	}
	err = sqldb.Each(ctx, q, `SELECT oq.name, COUNT(*) FROM `+from+` WHERE `+lost+` GROUP BY oq.name ORDER BY oq.name`, nil,
		func(rows *sql.Rows) error {
			var (
				name  string
				count int64
			)
			err := rows.Scan(&name, &count)
			findings = append(findings, schemaProblem(
				fmt.Sprintf("queue %q has %d blocked messages whose groups are lost: restore the side tables, or release the messages out of order", name, count),
				`UPDATE `+from+` SET w.next_try = `+unparked+` WHERE oq.name = `+mysqltext.Bytes(name)+` AND `+lost))
			return err
		})
	return findings, err
}
