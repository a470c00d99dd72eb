package production

import (
	"net/url"
	"strings"
	"testing"

	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// asUser runs the statements, with {user} for a new user's name, and returns that user's URL.
func asUser(t *testing.T, admin string, statements ...string) string {
	u := storetest.Must(url.Parse(admin))(t)
	name := u.Path[1:]
	for _, statement := range statements {
		storetest.OK(t, testserver.Exec(t.Context(), admin, strings.ReplaceAll(statement, "{user}", name)))
	}
	u.User = url.UserPassword(name, "x")
	return u.String()
}

func TestAPostgresRoleThatMayNotUpdateCanPurge(t *testing.T) {
	t.Parallel()
	admin := testserver.PostgresURL(t)
	send(t, storetest.Must(storetest.Open(t, admin).Create(t.Context(), "jobs"))(t), "a")
	narrow := asUser(t, admin, "CREATE ROLE {user} LOGIN PASSWORD 'x'", "GRANT USAGE ON SCHEMA pgmq TO {user}",
		"GRANT SELECT, DELETE ON ALL TABLES IN SCHEMA pgmq TO {user}")
	if n := storetest.Must(storetest.Open(t, narrow).Queue("jobs").Purge(t.Context()))(t); n != 1 {
		t.Errorf("Purge removed %d messages, want 1", n)
	}
}

func TestAMySQLSenderThatSeesOnlyPartOfTheTablesCanOpenAndSend(t *testing.T) {
	t.Parallel()
	admin := testserver.MySQLURL(t)
	q := storetest.Must(storetest.Open(t, admin).Create(t.Context(), "jobs"))(t)
	narrow := asUser(t, admin, "CREATE USER {user} IDENTIFIED BY 'x'", "GRANT SELECT ON oneq_queues TO {user}", "GRANT INSERT ON oneq_workerqueue TO {user}",
		"GRANT SELECT (command) ON oneq_archive TO {user}", "GRANT DELETE ON oneq_removed TO {user}", "GRANT SELECT ON oneq_subscriptions TO {user}")
	send(t, storetest.Open(t, narrow).Queue("jobs"), "a")
	if n := storetest.Must(q.Metrics(t.Context()))(t).Length; n != 1 {
		t.Errorf("the queue has %d messages, want 1", n)
	}
}
