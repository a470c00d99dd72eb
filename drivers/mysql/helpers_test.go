package mysql_test

import (
	"database/sql"
	"testing"
)

func exec(tb testing.TB, db *sql.DB, statements ...string) {
	tb.Helper()
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			tb.Fatalf("%.200s: %v", statement, err)
		}
	}
}

func value[T int | string](tb testing.TB, db *sql.DB, query string) (v T) {
	tb.Helper()
	if err := db.QueryRow(query).Scan(&v); err != nil {
		tb.Fatalf("%s: %v", query, err)
	}
	return v
}

func wantTables(tb testing.TB, db *sql.DB, want int) {
	tb.Helper()
	if n := value[int](tb, db, `SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()`); n != want {
		tb.Errorf("the database has %d tables, want %d", n, want)
	}
}
