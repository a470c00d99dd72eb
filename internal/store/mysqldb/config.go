// Package mysqldb holds what the drivers on MySQL and MariaDB share:
// connecting, checking the server, and telling its errors apart.
package mysqldb

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

// Config says how to reach a server.
type Config struct {
	*mysql.Config
	// PoolSize is the most connections to open.
	PoolSize int
	// StallTimeout is how long a connection may be silent.
	StallTimeout time.Duration
}

var (
	schemePattern  = regexp.MustCompile(`(?i)^([a-z]+\+)?(mysql|mariadb)://`)
	networkPattern = regexp.MustCompile(`^[a-z0-9-]+\(.*\)/[^/@]*$`)
	passwordOption = regexp.MustCompile(`[?&]password=`)
	// A DSN that names no database ends in its address. A slash in its password then passes for the database's.
	addressInName   = regexp.MustCompile(`@[a-z0-9-]+\([^/]*$`)
	variablePattern = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	// A password must not go to the server as a variable, whose errors quote it.
	passwordPattern = regexp.MustCompile(`(^|_)(pass|passwd|password|pwd)$`)
)

// Parse reads a URL (mysql://user:pass@host:port/db), a go-sql-driver DSN
// (user:pass@tcp(host:port)/db), or such a DSN after mysql://. It first hands
// the options to take, which may be nil, for the driver to take its own.
//
// The other options are pool_size, socket, go-sql-driver's parameters, those of other
// tools (see docs/reference/urls.md) and session variables. Every error is an ErrInvalid, and none repeats the source.
func Parse(source string, take func(*urlopt.URL)) (*Config, error) {
	source = strings.TrimRight(source, "\r\n")
	rest := schemePattern.ReplaceAllString(source, "")
	if addressInName.MatchString(rest) {
		return nil, errNoDatabaseInURL
	}
	// A DSN's password is not escaped, so it is set aside before the options are
	// looked for. A DSN's options follow its last slash, and so its last @.
	native, credentials := rest == source, ""
	at := strings.LastIndex(rest[:strings.LastIndex(rest, "/")+1], "@")
	if address, _, _ := strings.Cut(rest[at+1:], "?"); native || networkPattern.MatchString(address) && !passwordOption.MatchString(rest[:at+1]) {
		native, credentials, rest = true, rest[:at+1], rest[at+1:]
	}

	options := urlopt.Parse("mysql://" + rest)
	if take != nil {
		take(options)
	}
	translate(options)
	poolSize, socket, user, password := 16, "", "", ""
	options.Int("pool_size", &poolSize)
	options.Text("socket", &socket)
	options.Text("user", &user)
	options.Text("password", &password)
	security := takeTLS(options)
	stallTimeout := connwatch.TakeTimeout(options)
	rest, err := options.Rest()
	if err != nil {
		return nil, err
	}
	base, query, _ := strings.Cut(rest, "?")

	var cfg *mysql.Config
	switch {
	case native:
		cfg, err = parseDSN(credentials+strings.TrimPrefix(base, "mysql://"), query, options)
	case options.Ambiguous() && !strings.Contains(socket, "@"):
		// The @ is likely to end a password, of which later errors would show a part.
		err = errNotURL
	default:
		cfg, err = parseURL(base, query, options)
	}
	switch {
	case err != nil:
		return nil, err
	case cfg.DBName == "":
		return nil, errNoDatabaseInURL
	case password != "" && user == "" && cfg.User == "":
		return nil, invalidURL("the URL has a password but no user: add user=NAME")
	case poolSize < 1:
		return nil, invalidURL("URL option pool_size must be at least 1")
	}
	if err := security.apply(cfg); err != nil {
		return nil, err
	}
	cfg.User, cfg.Passwd = cmp.Or(user, cfg.User), cmp.Or(password, cfg.Passwd)
	if socket != "" {
		cfg.Net, cfg.Addr = "unix", socket
	}
	return &Config{Config: cfg, PoolSize: poolSize, StallTimeout: stallTimeout}, nil
}

var (
	errNotURL          = invalidURL("the URL is not of the form mysql://USER:PASSWORD@HOST:PORT/DATABASE: %s", urlopt.Encode)
	errNoDatabaseInURL = invalidURL("the URL names no database, as in mysql://USER:PASSWORD@HOST/DATABASE")
)

func invalidURL(format string, args ...any) error {
	return fmt.Errorf("%w: %s", driver.ErrInvalid, fmt.Sprintf(format, args...))
}

func parseURL(base, query string, options *urlopt.URL) (*mysql.Config, error) {
	u, err := url.Parse(base)
	// An @ after the host is likely to end a password, of which later errors would show a part.
	if err != nil || strings.Contains(base, "#") || strings.Contains(u.EscapedPath()+query, "@") {
		return nil, errNotURL
	}
	if strings.Contains(u.Host, ",") {
		return nil, invalidURL("the URL lists several hosts: name one, such as a proxy or a DNS name that leads to the primary")
	}
	// Without its @, the user and the password would be looked up as the host.
	if strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(u.Host, "[") {
		return nil, invalidURL("the URL is not of the form mysql://USER:PASSWORD@HOST:PORT/DATABASE: its host has a colon")
	}
	host := u.Host
	if u.Port() == "" {
		// go-sql-driver brackets an IPv6 address as it adds the default port.
		host = u.Hostname()
	}
	cfg, err := parseDSN("tcp("+host+")/"+url.PathEscape(strings.TrimPrefix(u.Path, "/")), query, options)
	if err != nil {
		return nil, err
	}
	cfg.User = u.User.Username()
	cfg.Passwd, _ = u.User.Password()
	return cfg, nil
}

// parseDSN drops go-sql-driver's errors, which quote what they did not understand.
func parseDSN(base, query string, options *urlopt.URL) (*mysql.Config, error) {
	if cfg, err := mysql.ParseDSN(base); err != nil || strings.Contains(cfg.Net, ":") {
		return nil, invalidURL("the DSN is not of the form USER:PASSWORD@tcp(HOST:PORT)/DATABASE")
	}
	query = strings.ReplaceAll(query, "/", "%2F")
	for pair := range strings.SplitSeq(query, "&") {
		if err := checkOption(pair, options); err != nil {
			return nil, err
		}
	}
	cfg, err := mysql.ParseDSN(base + "?" + query)
	if err != nil {
		return nil, invalidURL("the URL's options do not go together: interpolateParams needs a character set such as utf8mb4")
	}
	return cfg, nil
}

// checkOption refuses what can be neither a parameter of go-sql-driver nor a
// session variable. Only the server knows which variables exist.
func checkOption(pair string, options *urlopt.URL) error {
	if pair == "" {
		return nil
	}
	key, _, hasValue := strings.Cut(pair, "=")
	if !hasValue {
		return options.Unknown(key, "an option is NAME=VALUE")
	}
	// ParseDSN panics on this one.
	if key == "strict" {
		return options.Unknown(key, optionsAdvice)
	}
	// ParseDSN fails only on a key of its own, which is safe to name.
	cfg, err := mysql.ParseDSN("/?" + pair)
	switch {
	case err != nil && strings.HasSuffix(strings.ToLower(key), "timeout"):
		return invalidURL("URL option %s must be a duration with its unit, such as 5s", key)
	case err != nil && key == "tls":
		return invalidURL("URL option tls must be true, false, skip-verify, preferred or a name that the program has registered: for your own authority, write ssl-mode=VERIFY_IDENTITY&ssl-ca=FILE")
	case err != nil:
		return invalidURL("URL option %.40q has a value that go-sql-driver/mysql does not take", key)
	case len(cfg.Params) > 0 && (!variablePattern.MatchString(key) || passwordPattern.MatchString(key)):
		return options.Unknown(key, optionsAdvice)
	}
	return nil
}

const optionsAdvice = "the URL takes pool_size, socket, user, password, ssl-mode, ssl-ca, ssl-cert, ssl-key, go-sql-driver's parameters and session variables"
