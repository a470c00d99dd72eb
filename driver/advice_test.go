package driver_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/oneq-go/queue/driver"
)

func TestAnotherToolsConnectionStringGetsTheSpellingThatWorks(t *testing.T) {
	for url, advice := range map[string]string{
		"postgresql+psycopg2://u:secret@h/d":             "write postgres://",
		"mysql+pymysql://u:secret@h/d":                   "write mysql://",
		"mysql2://u:secret@h/d":                          "write mysql://",
		"sqlite3:db/dev.sqlite3":                         "write sqlite:",
		"file:./dev.db":                                  "write sqlite:",
		"jdbc:postgresql://h/d?password=secret&ssl=true": "sslmode=verify-full in place of ssl=true",
		"jdbc:mysql://h/d?password=secret":               "remove jdbc:",
		"prisma+postgres://h/?api_key=secret":            "direct",
		"host=h dbname=d password='a:secret'":            "postgres:///?host=HOST",
		"Server=h;Database=d;Password=secret;":           "postgres://USER:PASSWORD@HOST",
		"psql 'postgresql://u:secret@h/d'":               "remove the quotes",
		`"sqlite:q.db"`:                                  "remove the quotes",
		"DATABASE_URL=mysql://u:secret@h/d":              "variable name",
		"u:secret@tcp(h)/d":                              "mysql:// before",
		"my_user:secret@tcp(h)/d":                        "mysql:// before",
	} {
		_, err := driver.Open(t.Context(), url)
		if !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), advice) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want an ErrInvalid with %q and no password", url, err, advice)
		}
	}
}
