package testserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
)

// A replicationDialect holds what MariaDB and MySQL spell differently.
type replicationDialect struct {
	client, dumper string
	// dumpPosition is the flag that puts the binary log's position into a dump.
	dumpPosition string
	// follow is the statement that names the primary. It is a format string for the
	// port, user and password.
	follow       string
	showPosition string
	// awaitPosition takes a file, an offset and a timeout in seconds.
	awaitPosition string
	readOnly      string
}

func (s *Server) replicationDialect() replicationDialect {
	if s.program.name == mariadb.name {
		return replicationDialect{
			client: "mariadb", dumper: "mariadb-dump", dumpPosition: "--master-data",
			follow:       "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = '%s', MASTER_PASSWORD = '%s', MASTER_CONNECT_RETRY = 1",
			showPosition: "SHOW MASTER STATUS", awaitPosition: "SELECT MASTER_POS_WAIT(?, ?, ?)",
			readOnly: "SET GLOBAL read_only = ON",
		}
	}
	return replicationDialect{
		client: "mysql", dumper: "mysqldump", dumpPosition: "--source-data",
		follow: "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = '%s', SOURCE_PASSWORD = '%s', " +
			"SOURCE_CONNECT_RETRY = 1, GET_SOURCE_PUBLIC_KEY = 1",
		showPosition: "SHOW BINARY LOG STATUS", awaitPosition: "SELECT SOURCE_POS_WAIT(?, ?, ?)",
		readOnly: "SET GLOBAL super_read_only = ON",
	}
}

func (s *Server) startMySQLReplica(ctx context.Context) (*Server, error) {
	// MySQL has a binary log of rows by default.
	if s.program.name == mariadb.name && s.settings["log_bin"] == "" {
		s.Set("log_bin", "binlog")
		s.Set("binlog_format", "ROW")
		if err := s.Restart(ctx); err != nil {
			return nil, err
		}
	}
	replica, err := s.newReplica()
	if err != nil {
		return nil, err
	}
	// The replica's server_id must differ from the primary's, which is 1 by default.
	replica.Set("server_id", strconv.Itoa(2+rand.IntN(1<<30)))
	if _, err := replica.firstStart(ctx, replica.initMySQL(ctx)); err != nil {
		return nil, err
	}
	if err := replica.followMySQL(ctx, s); err != nil {
		return nil, errors.Join(err, replica.Close())
	}
	return replica, nil
}

// followMySQL loads a dump of the primary into s, and replicates from where the dump was taken.
func (s *Server) followMySQL(ctx context.Context, primary *Server) error {
	dialect, dump := s.replicationDialect(), s.file("dump.sql")
	// Name the primary before loading the dump. Naming it resets the binary log
	// position, which the dump then sets.
	if err := Exec(ctx, s.URL(), fmt.Sprintf(dialect.follow, primary.port, adminUser, primary.password)); err != nil {
		return err
	}
	// Skip gtid_slave_pos, where a MariaDB that was once a replica keeps its own
	// replication position.
	err := s.run(ctx, dialect.dumper, primary.clientArgs("--all-databases", "--routines", "--events", "--flush-privileges",
		"--single-transaction", "--hex-blob", "--ignore-table=mysql.gtid_slave_pos", dialect.dumpPosition, "--result-file="+dump)...)
	if err != nil {
		return err
	}
	if err := s.run(ctx, dialect.client, s.clientArgs("--execute=source "+dump)...); err != nil {
		return err
	}
	if err := Exec(ctx, s.URL(), dialect.readOnly, "START REPLICA"); err != nil {
		return err
	}
	return s.catchUp(ctx, primary)
}

// clientArgs returns the arguments with which a MySQL tool connects to s, and then more.
func (s *Server) clientArgs(more ...string) []string {
	return append([]string{"--no-defaults", "--host=127.0.0.1", "--port=" + strconv.Itoa(s.port), "--user=" + adminUser, "--password=" + s.password}, more...)
}

// demoteMySQL makes s read-only, and returns once the replica has every commit.
// The setting waits for commits that are under way, and fails later ones.
func (s *Server) demoteMySQL(ctx context.Context, replica *Server) error {
	if err := Exec(ctx, s.URL(), s.replicationDialect().readOnly); err != nil {
		return err
	}
	return replica.catchUp(ctx, s)
}

func (s *Server) promoteMySQL(ctx context.Context) error {
	// Turning read_only off turns super_read_only off too.
	return Exec(ctx, s.URL(), "STOP REPLICA", "SET GLOBAL read_only = OFF", "RESET REPLICA ALL")
}

// catchUp waits until s has applied all that the primary has logged so far.
func (s *Server) catchUp(ctx context.Context, primary *Server) error {
	file, offset, err := primary.binlogPosition(ctx)
	if err != nil {
		return fmt.Errorf("testserver: read the binary log's position: %w", err)
	}
	db, err := OpenDB(s.URL())
	if err != nil {
		return err
	}
	defer db.Close()
	// The result is NULL if replication has stopped, and -1 after the timeout.
	var events sql.NullInt64
	if err := db.QueryRowContext(ctx, s.replicationDialect().awaitPosition, file, offset, int(waitTimeout.Seconds())).Scan(&events); err != nil {
		return fmt.Errorf("testserver: wait for the replica: %w", err)
	}
	if !events.Valid || events.Int64 < 0 {
		return fmt.Errorf("testserver: the replica did not catch up; its log ends:\n%s", s.logEnd())
	}
	return nil
}

func (s *Server) binlogPosition(ctx context.Context) (file string, offset int64, err error) {
	db, err := OpenDB(s.URL())
	if err != nil {
		return "", 0, err
	}
	defer db.Close()
	rows, err := db.QueryContext(ctx, s.replicationDialect().showPosition)
	if err != nil {
		return "", 0, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return "", 0, err
	}
	if !rows.Next() {
		return "", 0, errors.Join(errors.New("the server has no binary log"), rows.Err())
	}
	// Which columns follow the first two depends on the version.
	targets := []any{&file, &offset}
	for range columns[len(targets):] {
		targets = append(targets, new(sql.RawBytes))
	}
	err = rows.Scan(targets...)
	return file, offset, err
}
