package pgcheck

import (
	"fmt"
	"strconv"

	"github.com/oneq-go/queue/internal/store/connwatch"
)

// After SET ROLE, Postgres hides the details of the login role's sessions. So activitySQL
// first resets the role, until the end of the statement's transaction.
const activitySQL = `
	FROM (SELECT pg_catalog.set_config('role', 'none', true) AS reset OFFSET 0) r,
	LATERAL pg_catalog.pg_stat_get_activity(CASE WHEN r.reset IS NOT NULL THEN %s END) a`

const sessionIDSQL = `a.pid || '/' || coalesce(extract(epoch FROM a.backend_start)::text, '')`

// Sessions holds the statements and error tests that package connwatch needs for
// PostgreSQL.
var Sessions = connwatch.Server{
	Identify: `SELECT ` + sessionIDSQL + `, pg_catalog.pg_is_in_recovery() OR pg_catalog.current_setting('default_transaction_read_only')::bool` +
		fmt.Sprintf(activitySQL, `pg_catalog.pg_backend_pid()`),
	// A session that is briefly between two statements of a transaction counts as working.
	Sessions: `
		SELECT ` + sessionIDSQL + `, a.pid = pg_catalog.pg_backend_pid(),
		       CASE WHEN a.wait_event = 'ClientWrite' THEN 'sending'
		            WHEN a.wait_event_type IS DISTINCT FROM 'Client' THEN 'working'
		            WHEN a.xact_start IS NOT NULL AND a.state_change > clock_timestamp() - interval '1 second' THEN 'working'
		            ELSE 'idle' END,
		       extract(epoch FROM clock_timestamp() - coalesce(a.xact_start, a.state_change, a.backend_start, now()))::float8` +
		fmt.Sprintf(activitySQL, `NULL::int`) + `
		WHERE pg_catalog.pg_get_userbyid(a.usesysid) = session_user
		  AND a.datid = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())`,
	AgesTransactions: true,
	End: func(number int64) string {
		return `SELECT pg_catalog.pg_terminate_backend(a.pid)` + fmt.Sprintf(activitySQL, strconv.FormatInt(number, 10))
	},
	IsReadOnly: func(err error) bool { return Code(err) == ReadOnlyTransaction },
	Answered:   func(err error) bool { return Code(err) != "" },
}
