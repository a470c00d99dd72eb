// Package pgdb holds what the drivers on PostgreSQL share: reading a URL, and
// telling what an error means.
package pgdb

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/connwatch"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

// settings are the server settings that a URL may name directly. The list is needed
// because pgx treats every unknown key as a setting, even a mistyped option.
var settings = []string{
	"application_name", "client_encoding", "client_min_messages", "datestyle",
	"default_transaction_isolation", "default_transaction_read_only", "extra_float_digits",
	"idle_in_transaction_session_timeout", "idle_session_timeout", "intervalstyle", "jit",
	"lock_timeout", "options", "plan_cache_mode", "role", "search_path",
	"standard_conforming_strings", "statement_timeout", "synchronous_commit",
	"tcp_keepalives_count", "tcp_keepalives_idle", "tcp_keepalives_interval",
	"tcp_user_timeout", "timezone", "transaction_timeout", "work_mem",
}

// ParseURL reads a postgres:// or postgresql:// URL from which the driver has
// taken its own options. For database/sql, use the result's ConnConfig and
// MaxConns. Errors wrap [driver.ErrInvalid] and show no password. Besides pgx's
// parameters it takes those of libpq and other tools: see docs/reference/urls.md.
//
// If the URL lists several hosts and no target_session_attrs, connections go to
// the first that accepts writes.
func ParseURL(url string) (*pgxpool.Config, error) {
	if err := checkShape(url); err != nil {
		return nil, err
	}
	u := urlopt.Parse(url)
	for _, key := range u.Keys() {
		// Any key with a dot is accepted as a setting, so part of an unescaped password could
		// be taken for one.
		if value, _ := u.Value(key); u.Ambiguous() && strings.Contains(key, ".") && endsInServer.MatchString(value) {
			return nil, errStrayAt
		}
	}
	options := translate(u, !withoutHost.MatchString(url))
	url, err := u.Rest()
	if err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil && u.Ambiguous() {
		return nil, errStrayAt
	} else if err != nil {
		return nil, invalid("%s", parseFailure(err))
	}
	conn := config.ConnConfig
	for _, key := range slices.Sorted(maps.Keys(conn.RuntimeParams)) {
		switch {
		case slices.Contains(settings, strings.ToLower(key)) || settingOfExtension.MatchString(key):
		case u.Ambiguous():
			return nil, errStrayAt
		default:
			return nil, u.Unknown(key, "a server setting can go in options=-c%20NAME%3DVALUE")
		}
	}
	if conn.ConnectTimeout == 0 {
		// With no timeout, a host that drops packets would keep the next host from ever being tried.
		conn.ConnectTimeout = connwatch.ConnectTimeout
	}
	if Hosts(conn) > 1 && conn.ValidateConnect == nil {
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	if err := options.apply(conn); err != nil {
		return nil, err
	}
	return config, nil
}

var (
	withoutHost  = regexp.MustCompile(`^\w+://([^/?@]*@)?(:\d*)?([/?]|$)`)
	endsInServer = regexp.MustCompile(`@[^@]*[:/?]`)
	// The server allows only identifiers between the dots of an extension's setting.
	settingOfExtension = regexp.MustCompile(`^[\w$[:^ascii:]]+(\.[\w$[:^ascii:]]+)+$`)

	errStrayAt = invalid("the URL has an @ out of place: %s", urlopt.Encode)
)

// checkShape refuses a URL in which the end of a password would be parsed as a host or a
// database, because error messages show hosts and databases.
func checkShape(url string) error {
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return invalid("the URL must have the form postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	rest, _, _ = strings.Cut(rest, "?")
	if i := strings.IndexAny(rest, "@/"); i >= 0 && strings.Contains(rest[i+1:], "@") {
		return errStrayAt
	}
	return nil
}

// parseFailure returns pgx's reason without the URL, because pgx may fail to mask the
// password in a URL that it cannot parse.
func parseFailure(err error) string {
	const malformed = "the URL is malformed: check its brackets, its options and each %, and percent-encode special characters"
	parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return malformed
	}
	bare := *parseErr
	bare.ConnString = ""
	reason := strings.TrimPrefix(bare.Error(), "cannot parse ``: ")
	switch {
	case strings.HasPrefix(reason, "failed to parse as"):
		return malformed
	case strings.Contains(reason, `both "sslcert" and "sslkey"`):
		// In Prisma's URLs, sslcert is the authority's certificate.
		reason += ": for the certificate of the server's authority, write sslrootcert=FILE"
	}
	return "in the URL: " + reason
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", driver.ErrInvalid, fmt.Sprintf(format, args...))
}
