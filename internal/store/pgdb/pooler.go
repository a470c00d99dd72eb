package pgdb

import "github.com/jackc/pgx/v5"

// Pooled reports whether a pooler stands between a connection and its server,
// given what pg_backend_pid() returned on it. A pooler makes up the process ID
// that it greets a client with.
func Pooled(conn *pgx.Conn, backendPID int64) bool {
	return backendPID != int64(conn.PgConn().PID())
}
