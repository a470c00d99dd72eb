package testserver

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// emptyCommit commits a write-ahead log record without changing any table.
const emptyCommit = "SELECT pg_logical_emit_message(true, 'oneq', '')"

// Standby is [Server.StartReplica] for Postgres. It returns once replication is
// synchronous, so that s acknowledges no commit before the standby has flushed it.
// From then on, commits on s block while the standby is down.
func (s *Server) Standby(ctx context.Context) (*Server, error) {
	if !s.isPostgres() {
		return nil, errors.New("testserver: only Postgres has standbys")
	}
	standby, err := s.newReplica()
	if err != nil {
		return nil, err
	}
	standby.runAsPostgres()
	// A standby names itself to its primary by its cluster_name.
	name := "standby_" + randomName()
	standby.Set("cluster_name", name)
	err = standby.run(ctx, "pg_basebackup", "--dbname", s.URL(), "--pgdata", standby.file("data"),
		"--write-recovery-conf", "--checkpoint", "fast", "--no-sync")
	if _, err := standby.firstStart(ctx, err); err != nil {
		return nil, err
	}
	// The standby copied its primary's settings. Reset this one, or after promotion its
	// commits would wait for a standby that it does not have.
	err = Exec(ctx, standby.URL(), "ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
	if err == nil {
		err = Exec(ctx, s.URL(), "ALTER SYSTEM SET synchronous_standby_names = '"+name+"'", "SELECT pg_reload_conf()")
	}
	if err == nil {
		err = s.await(ctx, "SELECT count(*) > 0 FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'")
	}
	if err == nil {
		// Commits become synchronous only once the checkpointer has seen the setting. The
		// first synchronous commit also waits for all earlier commits to reach the
		// standby.
		err = Exec(ctx, s.URL(), "CHECKPOINT", emptyCommit)
	}
	if err != nil {
		return nil, errors.Join(err, standby.Close())
	}
	return standby, nil
}

func (s *Server) promotePostgres(ctx context.Context) error {
	if err := Exec(ctx, s.URL(), "SELECT pg_promote(wait => false)"); err != nil {
		return err
	}
	return s.await(ctx, "SELECT NOT pg_is_in_recovery()")
}

// demotePostgres makes s read-only, and returns once its standby has every commit.
// Replication stays synchronous. So if a session overrides the read-only setting, its
// commit blocks for ever and is never acknowledged.
func (s *Server) demotePostgres(ctx context.Context) error {
	if err := Exec(ctx, s.URL(), "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()"); err != nil {
		return err
	}
	if err := s.await(ctx, "SELECT current_setting('transaction_read_only')::bool"); err != nil {
		return err
	}
	// Wait for the transactions that began before the reload, since they may still write.
	err := s.await(ctx, fmt.Sprintf("SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'client backend' AND xact_start < '%s'",
		time.Now().UTC().Format(time.RFC3339Nano)))
	if err != nil {
		return err
	}
	// A synchronous commit also replicates the earlier commits of sessions that have
	// synchronous_commit off.
	return Exec(ctx, s.URL(), emptyCommit)
}
