package mysqldb

import (
	"time"

	"github.com/oneq-go/queue/internal/store/urlopt"
)

// ignoredOptions only tune other clients. They affect neither security nor the choice of
// database, and none is a session variable.
var ignoredOptions = []string{
	// Prisma, sqlx and Node.js.
	"pool_timeout", "socket_timeout", "statement_cache_size", "statement-cache-capacity", "max_connection_lifetime", "max_idle_connection_lifetime",
	"timezone", "multipleStatements",
	// Rails, Heroku and SQLAlchemy.
	"reconnect", "encoding", "checkout_timeout", "reaping_frequency", "prepared_statements", "read_timeout", "write_timeout", "use_unicode", "binary_prefix",
	// JDBC.
	"useUnicode", "characterEncoding", "characterSetResults", "connectionCollation", "serverTimezone", "connectionTimeZone", "useLegacyDatetimeCode",
	"useJDBCCompliantTimezoneShift", "zeroDateTimeBehavior", "autoReconnect", "allowPublicKeyRetrieval", "allowMultiQueries", "rewriteBatchedStatements",
	"cachePrepStmts", "prepStmtCacheSize", "prepStmtCacheSqlLimit", "useServerPrepStmts", "socketTimeout", "tcpKeepAlive", "tinyInt1isBit",
}

// translate rewrites other tools' options as this driver's options. takeTLS handles the TLS
// options.
func translate(u *urlopt.URL) {
	u.Ignore(ignoredOptions...)
	u.Alias("user", "username")
	u.Alias("socket", "unix_socket", "socketPath")
	u.Alias("pool_size", "connection_limit", "connectionLimit", "pool")
	u.Refuse("create the database first, and remove it", "createDatabaseIfNotExist")
	u.Refuse("write each variable as an option of its own, NAME=VALUE", "sessionVariables")

	var seconds, milliseconds int
	u.Alias("connect_timeout", "connect-timeout")
	u.Int("connect_timeout", &seconds)
	u.Int("connectTimeout", &milliseconds)
	if timeout := max(time.Duration(seconds)*time.Second, time.Duration(milliseconds)*time.Millisecond); timeout > 0 {
		u.Default("timeout", timeout.String())
	}
}
