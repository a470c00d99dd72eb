package testserver

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A program is one version of a server, and the ways to get it.
type program struct {
	name    string   // also its directory in the cache
	version string   // as the environment and Config spell it
	binary  string   // the server itself
	dirs    []string // where system packages put it
	onPath  bool     // also search PATH, since any version with this name will do
	apt     []string
	conda   []string
	brew    string
	image   string
}

var (
	postgres15 = program{
		name: "postgresql-15", version: "15", binary: "postgres",
		dirs: postgresDirs("15"),
		apt:  []string{"postgresql-15"}, conda: []string{"postgresql=15"}, brew: "postgresql@15", image: "postgres:15",
	}
	postgres18 = program{
		name: "postgresql-18", version: "18", binary: "postgres",
		dirs:  postgresDirs("18"),
		conda: []string{"postgresql=18"}, brew: "postgresql@18", image: "postgres:18",
	}
	mariadb = program{
		name: "mariadb", version: "mariadb", binary: "mariadbd",
		dirs: []string{"/usr/sbin", "/usr/libexec"}, onPath: true,
		apt: []string{"mariadb-server"}, brew: "mariadb", image: "mariadb:10.11",
	}
	mysql84 = program{
		name: "mysql-8.4", version: "8.4", binary: "mysqld",
		dirs:  brewDirs("mysql@8.4"),
		conda: []string{"mysql-server=8.4", "mysql-client=8.4"}, brew: "mysql@8.4", image: "mysql:8.4",
	}
	mongodb80 = program{
		name: "mongodb-8.0", binary: "mongod",
		dirs:  brewDirs("mongodb-community@8.0"),
		conda: []string{"mongodb=8.0"}, brew: "mongodb/brew/mongodb-community@8.0",
	}
	pgbouncer = program{
		name: "pgbouncer", binary: "pgbouncer",
		dirs: []string{"/usr/sbin"}, onPath: true,
		apt: []string{"pgbouncer"}, brew: "pgbouncer",
	}
	chromium = program{
		name: "chromium", binary: "chromium", onPath: true,
		apt: []string{"chromium"}, brew: "--cask chromium",
	}
)

func postgresDirs(major string) []string {
	return append(brewDirs("postgresql@"+major), "/usr/lib/postgresql/"+major+"/bin", "/usr/pgsql-"+major+"/bin")
}

func brewDirs(formula string) []string {
	return []string{"/opt/homebrew/opt/" + formula + "/bin", "/usr/local/opt/" + formula + "/bin"}
}

// candidatesFor lists the acceptable programs, best first. If version is empty, the
// environment chooses it, and if that is not set either, any version is acceptable.
func candidatesFor(kind Kind, version string) ([]program, error) {
	all, env := []program{postgres15, postgres18}, "ONEQ_TEST_POSTGRES_VERSION"
	switch kind {
	case Postgres:
	case MySQL:
		all, env = []program{mariadb, mysql84}, "ONEQ_TEST_MYSQL_VERSION"
	default:
		return nil, fmt.Errorf("testserver: unknown kind %q", kind)
	}
	version = cmp.Or(version, os.Getenv(env))
	if version == "" {
		return all, nil
	}
	i := slices.IndexFunc(all, func(p program) bool { return p.version == version })
	if i < 0 {
		return nil, fmt.Errorf("testserver: unknown %s version %q: %s takes %s or %s", kind, version, env, all[0].version, all[1].version)
	}
	return all[i : i+1], nil
}

// Image returns the container image of the server version that ONEQ_TEST_POSTGRES_VERSION
// or ONEQ_TEST_MYSQL_VERSION names.
func (k Kind) Image() (string, error) {
	candidates, err := candidatesFor(k, "")
	if err != nil {
		return "", err
	}
	return candidates[0].image, nil
}

// Chromium returns the path of the browser in which the dashboard is tested.
func Chromium() (string, error) {
	_, path, err := locate(chromium)
	return path, err
}

// locate returns the first of the candidates that is installed, and its binary.
func locate(candidates ...program) (program, string, error) {
	for _, p := range candidates {
		if path := p.path(); path != "" {
			return p, path, nil
		}
	}
	p := candidates[0]
	return p, "", fmt.Errorf("testserver: %s is not installed: run `go run ./internal/testing/testserver/install`, or %s", p.name, p.advice())
}

func (p program) path() string {
	var paths []string
	for _, dir := range append(slices.Clone(p.dirs), filepath.Join(p.prefix(), "bin")) {
		paths = append(paths, filepath.Join(dir, p.binary))
	}
	if p.onPath {
		paths = append(paths, p.binary)
	}
	for _, path := range paths {
		if found, err := exec.LookPath(path); err == nil {
			return found
		}
	}
	return ""
}

// prefix is where micromamba installs p. For root it is outside the home directory,
// because the servers then run as another user, who cannot read root's home.
func (p program) prefix() string {
	cache := "/var/cache"
	if !isRoot() {
		var err error
		if cache, err = os.UserCacheDir(); err != nil {
			cache = os.TempDir()
		}
	}
	return filepath.Join(cache, "oneq", p.name)
}

func (p program) condaArgs() []string {
	return append([]string{"create", "--yes", "--quiet", "--prefix", p.prefix(), "--override-channels", "--channel", "conda-forge"}, p.conda...)
}

func (p program) advice() string {
	var ways []string
	if p.apt != nil {
		ways = append(ways, "sudo apt-get install "+strings.Join(p.apt, " "))
	}
	if p.conda != nil {
		ways = append(ways, "micromamba "+strings.Join(p.condaArgs(), " "))
	}
	ways = append(ways, "brew install "+p.brew)
	return "install it with one of:\n\t" + strings.Join(ways, "\n\t")
}

func isRoot() bool { return os.Geteuid() == 0 }
