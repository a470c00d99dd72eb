package friendica

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/store/mysqltext"
	"github.com/oneq-go/queue/internal/store/sqldb"
)

// MetricsQuery returns the query for a command's metrics. A job that Friendica is running or
// has deferred counts as in flight. No job is blocked.
func (*Table) MetricsQuery(command string) string {
	return fmt.Sprintf(`
		SELECT COUNT(IF(visible <= %[1]s, 1, NULL)), COUNT(IF(visible > %[1]s, 1, NULL)), COUNT(IF(visible > %[1]s AND taken, 1, NULL)),
			COUNT(*), %[2]s, %[3]s, %[4]s, %[5]s, COUNT(IF(visible > %[1]s AND taken AND noted, 1, NULL)), 0, NULL
		FROM (
			SELECT IF(w.done = 0, %[6]s, NULL) AS visible, IF(w.done = 0, %[7]s, NULL) AS created,
				NOT (%[10]s) OR w.retrial > 0 OR s.read_count > 0 AS taken, %[10]s AND %[11]s AS noted
			FROM workerqueue w %[8]s
			WHERE %[9]s
		) jobs`,
		mysqltext.Now, mysqltext.Micros("MIN(created)"), mysqltext.Micros("MAX(created)"), mysqltext.Micros("MIN(IF(visible <= "+mysqltext.Now+", visible, NULL))"), mysqltext.Micros(mysqltext.Now),
		VisibleAt, CreatedAt, JoinSideTable, IsCommand(command), NotRunning, statement.HasNoteAt("s.headers", "s.read_count"))
}

// ListCommands returns the commands that have at least one job and can be used as queue names.
// The creation time of a command is that of its oldest job.
func ListCommands(ctx context.Context, q sqldb.Querier) (commands []driver.QueueInfo, err error) {
	err = sqldb.Each(ctx, q, `
		SELECT CONVERT(w.command USING binary), `+mysqltext.Micros("MIN("+CreatedAt+")")+`
		FROM workerqueue w WHERE w.command IS NOT NULL GROUP BY 1`, nil,
		func(rows *sql.Rows) error {
			var info driver.QueueInfo
			err := rows.Scan(&info.Name, mysqltext.ScanMicros(&info.CreatedAt))
			if !limits.Portable(info.Name) && CheckCommand(info.Name) == nil {
				commands = append(commands, info)
			}
			return err
		})
	return commands, err
}
