// Package mysqldb holds the code that the MySQL and MariaDB drivers share and that needs
// go-sql-driver/mysql: parsing URLs and DSNs, TLS, connecting, and converting the client's
// errors.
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
	// StallTimeout is how long a connection may go without a response before it counts as
	// stalled.
	StallTimeout time.Duration
}

var (
	schemePattern  = regexp.MustCompile(`(?i)^([a-z]+\+)?(mysql|mariadb)://`)
	networkPattern = regexp.MustCompile(`^[a-z0-9-]+\(.*\)/[^/@]*$`)
	passwordOption = regexp.MustCompile(`[?&]password=`)
	// addressInName matches a DSN that ends in its address, and so names no database. If its
	// password has a slash, the parser would take the rest of the password for the database
	// name.
	addressInName   = regexp.MustCompile(`@[a-z0-9-]+\([^/]*$`)
	variablePattern = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	// passwordPattern matches the names of options that may hold a password. Such an option
	// must not be sent as a session variable, because the server's error would quote its
	// value.
	passwordPattern = regexp.MustCompile(`(^|_)(pass|passwd|password|pwd)$`)
)

// Parse reads a URL (mysql://user:pass@host:port/db), a go-sql-driver DSN
// (user:pass@tcp(host:port)/db), or such a DSN after mysql://. It first calls take, unless
// that is nil, so that the driver can remove its own options.
//
// The other options are pool_size, socket, go-sql-driver's parameters, the options of other
// tools (see docs/reference/urls.md) and session variables. Every error is an ErrInvalid. No
// error quotes source, which may contain a password.
func Parse(source string, take func(*urlopt.URL)) (*Config, error) {
	source = strings.TrimRight(source, "\r\n")
	rest := schemePattern.ReplaceAllString(source, "")
	if addressInName.MatchString(rest) {
		return nil, errNoDatabaseInURL
	}
	// A DSN's password is not escaped, so split the credentials off before parsing the
	// options. A DSN's options come after its last slash, and so after its last @.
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
		// The @ probably ends an unescaped password. Stop here, because later errors could
		// show part of that password.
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
	// An @ after the host probably ends an unescaped password. Stop here, because later errors
	// could show part of that password.
	if err != nil || strings.Contains(base, "#") || strings.Contains(u.EscapedPath()+query, "@") {
		return nil, errNotURL
	}
	if strings.Contains(u.Host, ",") {
		return nil, invalidURL("the URL lists several hosts: name one, such as a proxy or a DNS name that leads to the primary")
	}
	// If the URL lacks its @, "user:password" would be looked up as a host name.
	if strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(u.Host, "[") {
		return nil, invalidURL("the URL is not of the form mysql://USER:PASSWORD@HOST:PORT/DATABASE: its host has a colon")
	}
	host := u.Host
	if u.Port() == "" {
		// Remove the brackets of an IPv6 address, because go-sql-driver adds them again with
		// the default port.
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

// parseDSN replaces go-sql-driver's errors with its own, because those errors quote the input,
// which may contain a password.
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

// checkOption returns an error for an option that is neither a parameter of go-sql-driver nor
// a plausible name of a session variable. Only the server knows which variables exist.
func checkOption(pair string, options *urlopt.URL) error {
	if pair == "" {
		return nil
	}
	key, _, hasValue := strings.Cut(pair, "=")
	if !hasValue {
		return options.Unknown(key, "an option is NAME=VALUE")
	}
	// ParseDSN panics on the option "strict".
	if key == "strict" {
		return options.Unknown(key, optionsAdvice)
	}
	// ParseDSN fails only for its own parameters. The key therefore cannot be part of a
	// password, and errors may quote it.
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
