package testserver

import (
	"context"
	"maps"
	"net/url"
	"strings"
	"testing"
)

// Replica is [Server.StartReplica] for a test, which removes the replica when it ends.
func (s *Server) Replica(tb testing.TB) *Server {
	tb.Helper()
	replica, err := s.StartReplica(context.Background())
	closeLater(tb, replica, err)
	return replica
}

// StartReplica starts a read-only server that has the databases, users and
// settings of s, and follows its commits. Clients may use s meanwhile, but a
// MariaDB without a binary log is first restarted with one. The caller closes
// the replica.
func (s *Server) StartReplica(ctx context.Context) (*Server, error) {
	if s.kind == MySQL {
		return s.startMySQLReplica(ctx)
	}
	return s.Standby(ctx)
}

// SwitchOver makes a replica of s the primary, and loses no commit. It leaves s
// up and read-only, with its connections open, as managed services do. Moving
// the clients' address is left to [Proxy.Retarget].
//
// Postgres gets default_transaction_read_only, and SwitchOver waits for open
// transactions to end. MySQL gets super_read_only. MariaDB gets read_only, which does
// not apply to an administrator, so connect with [Server.OrdinaryURL].
func (s *Server) SwitchOver(ctx context.Context, replica *Server) error {
	var err error
	if s.kind == MySQL {
		err = s.demoteMySQL(ctx, replica)
	} else {
		err = s.demotePostgres(ctx)
	}
	if err != nil {
		return err
	}
	return replica.Promote(ctx)
}

// Promote makes a replica a primary, and waits until it takes writes. MySQL
// replicates asynchronously, so without [Server.SwitchOver] it may lack commits.
func (s *Server) Promote(ctx context.Context) error {
	if s.kind == MySQL {
		return s.promoteMySQL(ctx)
	}
	return s.promotePostgres(ctx)
}

// OrdinaryURL returns databaseURL, which names a database on s, with a new user
// who may do anything in that database and has no right over the server.
func (s *Server) OrdinaryURL(ctx context.Context, databaseURL string) (string, error) {
	u, err := parseURL(databaseURL)
	if err != nil {
		return "", err
	}
	database, user, password := strings.TrimPrefix(u.Path, "/"), "user_"+randomName(), randomName()
	u.User = url.UserPassword(user, password)
	if s.kind == MySQL {
		err = Exec(ctx, s.URL(), "CREATE USER "+user+" IDENTIFIED BY '"+password+"'", "GRANT ALL ON "+database+".* TO "+user)
	} else {
		err = Exec(ctx, s.URL(), "CREATE USER "+user+" PASSWORD '"+password+"'", "ALTER DATABASE "+database+" OWNER TO "+user)
	}
	return u.String(), err
}

// newReplica returns a server that is set up as s is, and has no data yet.
func (s *Server) newReplica() (*Server, error) {
	replica, err := newServer(s.kind, s.program)
	if err != nil {
		return nil, err
	}
	replica.password, replica.settings = s.password, maps.Clone(s.settings)
	return replica, nil
}
