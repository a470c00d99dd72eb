package release

import (
	"archive/zip"
	"cmp"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

// format is one way in which messages are stored.
type format struct {
	name string
	// create returns the URL of an empty store, and a function that saves the store as a sample.
	create func(t *testing.T) (url string, save func(dir string))
	// restore returns the URL of a new copy of a sample.
	restore func(t *testing.T, dir string) string
	// adopted is a queue under another program's name.
	adopted string
}

var formats = []format{
	onDisk("badger", "badger:"),
	onDisk("jeus-sqlite", "sqlite:"),
	onServer("postgres", testserver.Postgres, "", ""),
	onServer("jeus-postgres", testserver.Postgres, "jeus+", ""),
	onServer("mysql", testserver.MySQL, "", `Contact\Remove`),
	onServer("jeus-mysql", testserver.MySQL, "jeus+", ""),
	onMongoDB,
}

func onDisk(name, scheme string) format {
	return format{
		name: name,
		create: func(t *testing.T) (string, func(string)) {
			home := t.TempDir()
			return scheme + filepath.Join(home, "store"), func(dir string) {
				f, err := os.Create(filepath.Join(dir, "store.zip"))
				ok(t, err)
				w := zip.NewWriter(f)
				ok(t, cmp.Or(w.AddFS(os.DirFS(home)), w.Close(), f.Close()))
			}
		},
		restore: func(t *testing.T, dir string) string {
			r, err := zip.OpenReader(filepath.Join(dir, "store.zip"))
			ok(t, err)
			defer r.Close()
			home := t.TempDir()
			ok(t, os.CopyFS(home, r))
			return scheme + filepath.Join(home, "store")
		},
	}
}

// onServer keeps a sample as the server's own dump, so each test of it is also
// one of a dump and restore.
func onServer(name string, kind testserver.Kind, prefix, adopted string) format {
	scratch := map[testserver.Kind]func(testing.TB) string{testserver.Postgres: testserver.PostgresURL, testserver.MySQL: testserver.MySQLURL}[kind]
	storeURL := func(t *testing.T, database string) string {
		u, err := url.Parse(database)
		ok(t, err)
		if query := u.Query(); adopted != "" {
			query.Set("friendica", "true")
			u.RawQuery = query.Encode()
		}
		return prefix + u.String()
	}
	return format{
		name:    name,
		adopted: adopted,
		create: func(t *testing.T) (string, func(string)) {
			database := scratch(t)
			return storeURL(t, database), func(dir string) {
				ok(t, os.WriteFile(filepath.Join(dir, "store.sql"), []byte(dump(t, kind, database)), 0o644))
			}
		},
		restore: func(t *testing.T, dir string) string {
			script, err := os.ReadFile(filepath.Join(dir, "store.sql"))
			ok(t, err)
			database := scratch(t)
			db := scriptRunner(t, kind, database)
			_, err = db.ExecContext(t.Context(), string(script))
			ok(t, cmp.Or(err, db.Close()))
			return storeURL(t, database)
		},
	}
}

// dumpNoise is the comments, blank lines and client commands of a dump.
var dumpNoise = regexp.MustCompile(`(?m)^(--.*|\\.*|/\*M!.*|)\n`)

// dump needs pg_dump or mariadb-dump on the path.
func dump(t *testing.T, kind testserver.Kind, database string) string {
	command := []string{"pg_dump", "--no-owner", "--no-privileges", "--inserts", database}
	if kind == testserver.MySQL {
		config, err := testserver.MySQLConfig(database)
		ok(t, err)
		host, port, _ := strings.Cut(config.Addr, ":")
		command = []string{"mariadb-dump", "--hex-blob", "--skip-add-drop-table", "--skip-add-locks", "--skip-disable-keys",
			"--host=" + host, "--port=" + port, "--user=" + config.User, "--password=" + config.Passwd, config.DBName}
	}
	return dumpNoise.ReplaceAllString(run(t, ".", nil, command...), "")
}

// scriptRunner returns a pool that takes several statements at once.
func scriptRunner(t *testing.T, kind testserver.Kind, database string) *sql.DB {
	if kind == testserver.Postgres {
		return testserver.DB(t, database)
	}
	config, err := testserver.MySQLConfig(database)
	ok(t, err)
	config.MultiStatements = true
	db, err := sql.Open("mysql", config.FormatDSN())
	ok(t, err)
	return db
}
