package pgdb

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/internal/store/urlopt"
	"github.com/oneq-go/queue/internal/store/urlopt/tlsopt"
)

// ignoredOptions tune other clients. They affect neither security nor which database is
// reached.
var ignoredOptions = []string{
	// libpq. Of several hosts only one accepts writes, so there is nothing to balance.
	"sslcompression", "gsslib", "gssdelegation", "load_balance_hosts",
	// Supabase, node-postgres and lib/pq.
	"supa", "workaround", "uselibpqcompat", "binary_parameters",
	// Prisma and SQLAlchemy.
	"pool_timeout", "socket_timeout", "statement_cache_size", "max_connection_lifetime", "max_idle_connection_lifetime", "prepared_statement_cache_size",
	// Rails.
	"encoding", "timeout", "checkout_timeout", "idle_timeout", "reaping_frequency", "reconnect", "advisory_locks",
	// JDBC.
	"socketTimeout", "tcpKeepAlive", "reWriteBatchedInserts", "stringtype", "loggerLevel", "defaultRowFetchSize", "loadBalanceHosts",
	"assumeMinServerVersion", "preparedStatementCacheQueries", "preparedStatementCacheSizeMiB",
}

// dialOptions are libpq's parameters that pgx lacks, and that ParseURL applies itself.
type dialOptions struct {
	// keepAlive is nil if the URL leaves keepalives as they are.
	keepAlive      *net.KeepAliveConfig
	hostAddr       string
	minTLS, maxTLS uint16
}

// translate rewrites other tools' options as pgx's options, and removes and returns the
// options that pgx lacks.
func translate(u *urlopt.URL, hasHost bool) dialOptions {
	u.Ignore(ignoredOptions...)
	u.Alias("user", "username")
	u.Alias("application_name", "ApplicationName", "fallback_application_name")
	u.Alias("connect_timeout", "connectTimeout", "loginTimeout")
	u.Alias("pool_max_conns", "connection_limit", "pool_size", "pool")
	u.Alias("search_path", "currentSchema", "schema_search_path")
	u.Refuse("a queue needs an ordinary connection, so remove it", "replication")
	translatePooler(u)
	translateTLS(u)

	var serverType string
	switch u.Text("targetServerType", &serverType); serverType {
	case "", "any":
	case "primary", "master", "preferPrimary":
		u.Default("target_session_attrs", "read-write")
	default:
		u.Failf("URL option targetServerType must be primary: a queue writes")
	}

	o := dialOptions{keepAlive: takeKeepAlive(u)}
	o.minTLS, _ = tlsopt.TakeVersions(u, "ssl_min_protocol_version")
	_, o.maxTLS = tlsopt.TakeVersions(u, "ssl_max_protocol_version")
	if !hasHost && !u.Has("host") {
		u.Alias("host", "hostaddr")
	}
	u.Text("hostaddr", &o.hostAddr)

	for _, key := range u.Keys() {
		// In a URL with no path, pgx would take what comes before an @ for the user.
		u.EscapeValue(key, "@")
	}
	// Neon and PostgreSQL's manual leave "=" and spaces unescaped in this option, and a
	// base64 password ends in "=".
	u.EscapeValue("options", "= ")
	u.EscapeValue("password", "=")
	return o
}

// translatePooler handles the options with which other tools declare a connection pooler.
// It also handles Prisma's schema option, whose translation depends on the pooler.
func translatePooler(u *urlopt.URL) {
	pooler, prepared, threshold := false, true, 1
	u.Bool("pgbouncer", &pooler)
	u.Bool("prepared_statements", &prepared)
	u.Int("prepareThreshold", &threshold)
	if pooler || !prepared || threshold == 0 {
		u.Default("default_query_exec_mode", "exec")
	}
	var schema string
	// PgBouncer refuses a search_path, and Prisma writes schema=public in every URL.
	if u.Text("schema", &schema); schema != "" && (!pooler || schema != "public") {
		u.Default("search_path", pgx.Identifier{schema}.Sanitize())
	}
}

func translateTLS(u *urlopt.URL) {
	const choices = "disable, allow, prefer, require, verify-ca or verify-full"
	mode := tlsopt.TakeMode(u, choices, "sslmode", "sslMode", "ssl-mode", "ssl_mode")
	// The option ssl comes from JDBC, where sslmode=disable overrides it.
	if ssl := tlsopt.TakeSSL(u, tlsopt.Require, "write sslmode=verify-full&sslrootcert=FILE"); mode != tlsopt.Disable {
		mode = max(mode, ssl)
	}
	mode = max(mode, tlsopt.TakeSwitch(u, tlsopt.Require, tlsopt.Unset, "requiressl"), tlsopt.TakeAccept(u))

	var factory string
	switch u.Text("sslfactory", &factory); strings.TrimPrefix(factory, "org.postgresql.ssl.") {
	case "", "NonValidatingFactory":
	case "DefaultJavaSSLFactory", "LibPQFactory":
		mode = max(mode, tlsopt.VerifyFull)
	default:
		u.Failf("URL option sslfactory is not supported: write sslmode=verify-full&sslrootcert=FILE")
	}
	if mode != tlsopt.Unset {
		u.Set("sslmode", mode.String())
	}

	u.Alias("channel_binding", "channelBinding")
	u.Alias("gssencmode", "gssEncMode")
	var gss string
	if u.Text("gssencmode", &gss); gss != "" && gss != "disable" && gss != "allow" && gss != "prefer" {
		u.Failf("URL option gssencmode must be disable or prefer: there is no GSSAPI encryption, so write sslmode=verify-full in its place")
	}
	u.Refuse("revocation lists are not checked, so remove it only if you can do without that check", "sslcrl", "sslcrldir")
	u.Refuse("the user of the server's process is not checked, so remove it only if you can do without that check", "requirepeer")
	u.Refuse("convert the PKCS #12 file to PEM, and write sslcert=FILE&sslkey=FILE", "sslidentity")
	u.Refuse("remove it", "sslkeylogfile")
	u.Refuse("log in with a password or a client certificate",
		"oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope", "scram_client_key", "scram_server_key")
}

func takeKeepAlive(u *urlopt.URL) *net.KeepAliveConfig {
	enable, idle, interval, count := 1, 0, 0, 0
	u.Int("keepalives", &enable)
	u.Int("keepalives_idle", &idle)
	u.Int("keepalives_interval", &interval)
	u.Int("keepalives_count", &count)
	if enable != 0 && idle <= 0 && interval <= 0 && count <= 0 {
		return nil
	}
	return &net.KeepAliveConfig{Enable: enable != 0, Idle: time.Duration(idle) * time.Second, Interval: time.Duration(interval) * time.Second, Count: count}
}

func (o dialOptions) apply(conn *pgx.ConnConfig) error {
	if o.keepAlive != nil {
		// KeepAlive counts only if KeepAliveConfig is not enabled.
		conn.DialFunc = (&net.Dialer{Timeout: conn.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: *o.keepAlive}).DialContext
	}
	if o.hostAddr != "" {
		if _, err := netip.ParseAddr(o.hostAddr); err != nil || Hosts(conn) > 1 {
			return invalid("URL option hostaddr must be one IP address, for one host: list several as postgres://A,B/DATABASE")
		}
		conn.LookupFunc = func(context.Context, string) ([]string, error) { return []string{o.hostAddr}, nil }
	}
	configs := []*tls.Config{conn.TLSConfig}
	for _, fallback := range conn.Fallbacks {
		configs = append(configs, fallback.TLSConfig)
	}
	for _, config := range configs {
		if config != nil {
			config.MinVersion, config.MaxVersion = o.minTLS, o.maxTLS
		}
	}
	return nil
}
