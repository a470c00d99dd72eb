package testserver

import (
	"context"
	"strconv"
	"syscall"
)

// isPostgres is false for a PgBouncer, whose kind is Postgres too.
func (s *Server) isPostgres() bool { return s.program.binary == "postgres" }

func (s *Server) initPostgres(ctx context.Context) error {
	s.runAsPostgres()
	if err := s.write("password", s.password); err != nil {
		return err
	}
	// --no-sync concerns initdb's own writes, not the server's.
	return s.run(ctx, "initdb", "--pgdata", s.file("data"), "--username", adminUser, "--pwfile", s.file("password"),
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync")
}

func (s *Server) runAsPostgres() {
	s.stopSignal, s.orphanSignal = syscall.SIGINT, syscall.SIGQUIT
	s.args = func() ([]string, error) {
		return s.withSettings("-D", s.file("data"), "-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "--unix_socket_directories="), nil
	}
}
