package production

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqldb"
	"github.com/oneq-go/queue/internal/store/pgdb"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

// Each of these returns all that later errors could name: everything but the password.

func postgresNames(url string) (string, error) {
	rest, err := urlopt.Parse(url).Rest()
	if err != nil {
		return "", err
	}
	config, err := pgdb.ParseURL(rest)
	if err != nil {
		return "", err
	}
	c := config.ConnConfig
	names := fmt.Sprint(c.User, c.Host, c.Port, c.Database)
	for _, f := range c.Fallbacks {
		names += fmt.Sprint(f.Host, f.Port)
	}
	return names, nil
}

func mysqlNames(url string) (string, error) {
	c, err := mysqldb.Parse(url, nil)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(c.User, c.Net, c.Addr, c.DBName), nil
}

func pathNames(url string) (string, error) {
	u := urlopt.Parse(url)
	path := u.Path()
	return path, u.Done()
}

func TestNoPartOfABarePasswordIsNamed(t *testing.T) {
	words := []string{"zqx", "ZQX", "7931", "zqx.zqx", "tcp(zqx)"}
	marks := strings.Split(`@ @ @ / / ? ? # : : & = = % ; , [ ] ( ) \ + // :// %40`, " ")
	random := rand.New(rand.NewPCG(1, 2))
	for _, tc := range []struct {
		names func(string) (string, error)
		forms []string
	}{
		{postgresNames, []string{
			"postgres://ada:PW@db/app", "postgres://ada:PW@db:5432/app?sslmode=require", "postgres://ada:PW@db:5432", "postgres://:PW@db/app",
			"postgres://db/app?user=ada&password=PW", "postgres://db?password=PW&user=ada",
		}},
		{mysqlNames, []string{
			"mysql://ada:PW@db/app", "mysql://ada:PW@db:3306/app?tls=true", "mysql://ada:PW@db", "mysql://db/app?user=ada&password=PW",
			"mysql://ada:PW@tcp(db)/app", "ada:PW@tcp(db)/app?loc=Asia/Tokyo", "ada:PW@tcp(db)",
		}},
		{pathNames, []string{"sqlite:ada:PW@db", "badger:a:PW@db/app?buffered=true", "sqlite://ada:PW@db/app", "sqlite:///ada:PW@db", "sqlite:postgres://ada:PW@db/app"}},
	} {
		for _, form := range tc.forms {
			for range 1000 {
				var password string
				for range 1 + random.IntN(8) {
					from := [][]string{words, marks}[random.IntN(2)]
					password += from[random.IntN(len(from))]
				}
				url := strings.Replace(form, "PW", password, 1)
				shown, err := tc.names(url)
				if err != nil {
					shown = err.Error()
				}
				if strings.Contains(strings.ToLower(shown), "zqx") || strings.Contains(shown, "7931") || err != nil && !errors.Is(err, driver.ErrInvalid) {
					t.Errorf("%s shows %q", url, shown)
					break
				}
			}
		}
	}
}

func TestAPathMayHoldAtSignsAndColons(t *testing.T) {
	t.Chdir(t.TempDir())
	paths := map[string]string{
		"x:me@corp/q.db": "me@corp/q.db", "x:/home/me@corp/10:00.db": "/home/me@corp/10:00.db", "x:old/10:00@utc.db": "old/10:00@utc.db",
		"x:q@10:00.db": "q@10:00.db", "x:./a:b@c": "./a:b@c", "x:a%3Ab@c": "a:b@c", "x:10:00.db": "10:00.db",
	}
	// Windows allows no such name.
	if os.WriteFile("made:before@noon", nil, 0o600) == nil {
		paths["x:made:before@noon"] = "made:before@noon"
	}
	for url, want := range paths {
		if got, err := pathNames(url); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", url, got, err, want)
		}
	}
}
