package friendica

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// Ready returns the commands that have a visible job. No index is cheap for every backlog, so
// it alternates between two queries with a growing limit: the due jobs of all commands, and
// all jobs of the given commands. The total cost is close to that of the query with fewer
// rows.
func (*Table) Ready(ctx context.Context, q sqldb.Querier, commands []string) ([]string, error) {
	searches := []string{
		`(done_priority_next_try)` + JoinSideTable + ` WHERE w.done = 0 AND ` + anyPriority + ` AND w.next_try <= UTC_TIMESTAMP() + INTERVAL 1 SECOND`,
		`(done_command_parameter)` + JoinSideTable + ` WHERE w.done = 0 AND w.command IN (` + mysqltext.BytesList("_utf8mb4 ", commands) + `)`,
	}
	for limit := 500; ; limit *= 10 {
		for _, search := range searches {
			visible, seen := map[string]bool{}, 0
			err := sqldb.Each(ctx, q, fmt.Sprintf(`
				SELECT name, COUNT(*), MAX(is_visible) FROM (
					SELECT CONVERT(w.command USING binary) AS name, %s <= %s AS is_visible FROM workerqueue w FORCE INDEX %s LIMIT %d
				) jobs GROUP BY name`, VisibleAt, mysqltext.Now, search, limit), nil,
				func(rows *sql.Rows) error {
					var (
						name sql.NullString
						jobs int
						some sql.NullBool
					)
					err := rows.Scan(&name, &jobs, &some)
					visible[name.String], seen = some.Bool, seen+jobs
					return err
				})
			if err != nil {
				return nil, err
			}
			ready := slices.DeleteFunc(slices.Clone(commands), func(name string) bool { return !visible[name] })
			if seen < limit || len(ready) == len(commands) {
				return ready, nil
			}
		}
	}
}
