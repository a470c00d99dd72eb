// Package mysqldb holds what the drivers on MySQL and MariaDB share:
// connecting, checking the server, and telling its errors apart.
package mysqldb

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/urlopt"
)

// Config says how to reach a server.
type Config struct {
	*mysql.Config
	// PoolSize is the most connections to open.
	PoolSize int
}

var (
	schemePattern   = regexp.MustCompile(`(?i)^([a-z]+\+)?(mysql|mariadb)://`)
	networkPattern  = regexp.MustCompile(`^[a-z0-9-]+\(.*\)/[^/]*$`)
	variablePattern = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	// A password must not go to the server as a variable, whose errors quote it.
	passwordPattern = regexp.MustCompile(`(^|_)(pass|passwd|password|pwd)$`)
)

// Parse reads a URL (mysql://user:pass@host:port/db), a go-sql-driver DSN
// (user:pass@tcp(host:port)/db), or such a DSN after mysql://. It first hands
// the options to take, which may be nil, for the driver to take its own.
//
// The other options are pool_size, socket, go-sql-driver's parameters and
// session variables. Every error is an ErrInvalid, and none repeats the source.
func Parse(source string, take func(*urlopt.URL)) (*Config, error) {
	rest := schemePattern.ReplaceAllString(source, "")
	// A DSN's password is not escaped, so it is set aside before the options are
	// looked for. A DSN's options follow its last slash, and so its last @.
	native, credentials := rest == source, ""
	at := strings.LastIndex(rest[:strings.LastIndex(rest, "/")+1], "@")
	if address, _, _ := strings.Cut(rest[at+1:], "?"); native || networkPattern.MatchString(address) {
		native, credentials, rest = true, rest[:at+1], rest[at+1:]
	}

	options := urlopt.Parse("mysql://" + rest)
	if take != nil {
		take(options)
	}
	poolSize, socket := 16, ""
	options.Int("pool_size", &poolSize)
	options.Text("socket", &socket)
	rest, err := options.Rest()
	if err != nil {
		return nil, err
	}
	base, query, _ := strings.Cut(rest, "?")

	var cfg *mysql.Config
	if native {
		cfg, err = parseDSN(credentials+strings.TrimPrefix(base, "mysql://"), query)
	} else {
		cfg, err = parseURL(base, query)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	case cfg.DBName == "":
		return nil, fmt.Errorf("%w: the URL names no database, as in mysql://USER:PASSWORD@HOST/DATABASE", driver.ErrInvalid)
	case poolSize < 1:
		return nil, fmt.Errorf("%w: URL option pool_size must be at least 1", driver.ErrInvalid)
	}
	if socket != "" {
		cfg.Net, cfg.Addr = "unix", socket
	}
	return &Config{Config: cfg, PoolSize: poolSize}, nil
}

func parseURL(base, query string) (*mysql.Config, error) {
	u, err := url.Parse(base)
	// An @ after the host is likely to end a password, of which later errors would show a part.
	if err != nil || strings.Contains(base, "#") || strings.Contains(u.EscapedPath()+query, "@") {
		return nil, errors.New("the URL is not of the form mysql://USER:PASSWORD@HOST:PORT/DATABASE: percent-encode the special characters of the password and options")
	}
	// Without its @, the user and the password would be looked up as the host.
	if strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(u.Host, "[") {
		return nil, errors.New("the URL is not of the form mysql://USER:PASSWORD@HOST:PORT/DATABASE: its host has a colon")
	}
	host := u.Host
	if u.Port() == "" {
		// go-sql-driver brackets an IPv6 address as it adds the default port.
		host = u.Hostname()
	}
	cfg, err := parseDSN("tcp("+host+")/"+url.PathEscape(strings.TrimPrefix(u.Path, "/")), query)
	if err != nil {
		return nil, err
	}
	cfg.User = u.User.Username()
	cfg.Passwd, _ = u.User.Password()
	return cfg, nil
}

// parseDSN drops go-sql-driver's errors, which quote what they did not understand.
func parseDSN(base, query string) (*mysql.Config, error) {
	if cfg, err := mysql.ParseDSN(base); err != nil || strings.Contains(cfg.Net, ":") {
		return nil, errors.New("the DSN is not of the form USER:PASSWORD@tcp(HOST:PORT)/DATABASE")
	}
	query = strings.ReplaceAll(query, "/", "%2F")
	for pair := range strings.SplitSeq(query, "&") {
		if err := checkOption(pair); err != nil {
			return nil, err
		}
	}
	cfg, err := mysql.ParseDSN(base + "?" + query)
	if err != nil {
		return nil, errors.New("the URL's options do not go together: interpolateParams needs a character set such as utf8mb4")
	}
	return cfg, nil
}

// checkOption refuses what can be neither a parameter of go-sql-driver nor a
// session variable. Only the server knows which variables exist.
func checkOption(pair string) error {
	if pair == "" {
		return nil
	}
	key, _, hasValue := strings.Cut(pair, "=")
	if !hasValue {
		return fmt.Errorf("URL option %.40q has no value", key)
	}
	// ParseDSN panics on this one.
	if key == "strict" {
		return errors.New(`unknown URL option "strict"`)
	}
	cfg, err := mysql.ParseDSN("/?" + pair)
	switch {
	case err != nil:
		return fmt.Errorf("URL option %.40q has a value that go-sql-driver/mysql does not take", key)
	case len(cfg.Params) > 0 && (!variablePattern.MatchString(key) || passwordPattern.MatchString(key)):
		return fmt.Errorf("unknown URL option %.40q", key)
	}
	return nil
}
