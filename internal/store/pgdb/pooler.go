package pgdb

import "github.com/jackc/pgx/v5"

// Pooled reports whether a connection goes through a pooler. backendPID is what
// pg_backend_pid() returned on the connection. A pooler sends a made-up process ID at
// startup, so the two IDs differ.
func Pooled(conn *pgx.Conn, backendPID int64) bool {
	return backendPID != int64(conn.PgConn().PID())
}
