package driver

import (
	"regexp"
	"strings"
)

// The advice in this file is fixed text, since any part of a connection string may be a password.

var (
	// Quotes, "psql " or "DATABASE_URL=" were copied with the URL.
	wrappedURL = regexp.MustCompile(`(?i)[\s'"=\x{feff}](postgres|postgresql|mysql|mariadb)://|^[\s'"\x{feff}]`)
	dotNetForm = regexp.MustCompile(`(?i)^(server|host|data source|database|user id|uid)\s*=[^\s;]*;`)
	libpqForm  = regexp.MustCompile(`^(host|hostaddr|port|dbname|user|password|service|sslmode)\s*=`)
	dsnForm    = regexp.MustCompile(`(^|@)(tcp|unix)\(`)
)

const dsnAdvice = "write mysql:// before a go-sql-driver DSN"

// adviseOnForm ends the error for a connection string that has no scheme.
func adviseOnForm(text string) string {
	switch {
	case dotNetForm.MatchString(text):
		return ": write a Key=Value; string as postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE or mysql://USER:PASSWORD@HOST:PORT/DATABASE?ssl-mode=MODE"
	case libpqForm.MatchString(text):
		return ": write libpq's key=value pairs as postgres:///?host=HOST&dbname=DATABASE&KEY=VALUE, without quotes and with each value percent-encoded"
	case wrappedURL.MatchString(text):
		return ": remove the quotes, spaces, command or variable name around it"
	case dsnForm.MatchString(text):
		return ": " + dsnAdvice
	}
	return ", as in memory:, sqlite:PATH or postgres://HOST/DB"
}

// adviseOnScheme gives oneq's spelling of another tool's scheme, or nothing.
func adviseOnScheme(scheme, rest string) string {
	// SQLAlchemy writes its own driver after a plus.
	store, _, _ := strings.Cut(scheme, "+")
	switch store {
	case "postgres", "postgresql", "postgis", "pg", "pgsql", "psql", "pgx", "pgx5":
		return "write postgres:// in its place"
	case "mysql", "mysql2", "mariadb", "trilogy":
		return "write mysql:// in its place"
	case "sqlite", "sqlite3", "file":
		return "write sqlite:relative/path or sqlite:///absolute/path"
	case "jdbc":
		if strings.HasPrefix(rest, "postgresql:") {
			// To JDBC ssl=true means verify-full, but to libpq and pgx only require.
			return "remove jdbc: from its start, and write sslmode=verify-full in place of ssl=true"
		}
		return "remove jdbc: from its start"
	case "prisma":
		return "that is the address of Prisma's HTTP proxy: use the database's direct postgres:// or mysql:// URL"
	}
	if dsnForm.MatchString(rest) {
		return dsnAdvice
	}
	return ""
}
