package testserver

import (
	"context"
	"fmt"
	"strconv"
)

func (s *Server) initMySQL(ctx context.Context) error {
	// --no-defaults must come first. --skip-name-resolve limits the passwordless root
	// account to the Unix socket, which is in a private directory.
	common := []string{"--no-defaults", "--datadir=" + s.file("data"), "--skip-name-resolve"}
	isMariaDB := s.program.name == mariadb.name
	if !isMariaDB {
		s.Set("mysqlx", "OFF")
	}
	s.args = func() ([]string, error) {
		return s.withSettings(append(common[:len(common):len(common)],
			"--bind-address=127.0.0.1", "--port="+strconv.Itoa(s.port), "--socket="+s.file("socket"),
			"--pid-file="+s.file("pid"), "--init-file="+s.file("init.sql"))...), nil
	}
	err := s.write("init.sql", fmt.Sprintf(`CREATE USER IF NOT EXISTS '%[1]s'@'%%' IDENTIFIED BY '%[2]s';
GRANT ALL ON *.* TO '%[1]s'@'%%' WITH GRANT OPTION;
`, adminUser, s.password))
	if err != nil {
		return err
	}
	if isMariaDB {
		return s.run(ctx, "mariadb-install-db", append(common, "--skip-test-db")...)
	}
	return s.run(ctx, "mysqld", append(common, "--initialize-insecure")...)
}
