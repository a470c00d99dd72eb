package testserver

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// startPgBouncer starts a PgBouncer in transaction mode in front of the Postgres
// at url. Its URL method reaches the same database as the same user. The caller
// closes it.
func startPgBouncer(ctx context.Context, url string) (*Server, error) {
	target, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	s, err := newServer(Postgres, pgbouncer)
	if err != nil {
		return nil, err
	}
	s.url = func() string {
		u, query := *target, target.Query()
		query.Set("sslmode", "disable")
		u.Host, u.RawQuery = s.Addr(), query.Encode()
		return u.String()
	}
	// server_round_robin rotates the server connections instead of reusing the last one.
	// A client that relies on session state then fails at once, and not only under load.
	s.args = func() ([]string, error) {
		return []string{s.file("pgbouncer.ini")}, s.write("pgbouncer.ini", fmt.Sprintf(`[databases]
* = host=%s port=%s

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
server_round_robin = 1
max_client_conn = 1000
log_connections = 0
log_disconnections = 0
`, target.Hostname(), cmp.Or(target.Port(), "5432"), s.port))
	}
	password, _ := target.User.Password()
	quote := func(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }
	return s.firstStart(ctx, s.write("users.txt", quote(target.User.Username())+" "+quote(password)+"\n"))
}
