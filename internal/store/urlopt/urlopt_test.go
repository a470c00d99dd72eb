package urlopt_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/urlopt"
)

func TestOptionsAreTakenAndTheRestIsKeptAsWritten(t *testing.T) {
	u := urlopt.Parse("x://u:p@a:1,b:2/db?on=true&keep=a%20b&n=7&idle=2s&name=q%5F&keep=c")
	var on bool
	var idle time.Duration
	var name string
	n, absent := 0, 9
	u.Bool("on", &on)
	u.Int("n", &n)
	u.Int("absent", &absent)
	u.Duration("idle", &idle)
	u.Text("name", &name)
	rest, err := u.Rest()
	if err != nil || rest != "x://u:p@a:1,b:2/db?keep=a%20b&keep=c" || !on || n != 7 || absent != 9 || idle != 2*time.Second || name != "q_" {
		t.Errorf("got %q, %v and options %v %v %v %v %q", rest, err, on, n, absent, idle, name)
	}
}

func TestPathsAreRelativeOrAbsolute(t *testing.T) {
	for url, want := range map[string]string{
		"x:data": "data", "x:/var/q": "/var/q", "x:///var/q": "/var/q", "x:a%3Fb c+d": "a?b c+d", "x:": "", "x://": "",
	} {
		u := urlopt.Parse(url)
		if got := u.Path(); got != want || u.Done() != nil {
			t.Errorf("%s: got %q and %v, want %q", url, got, u.Done(), want)
		}
	}
}

func parse(url string) error {
	u := urlopt.Parse(url)
	u.Bool("on", new(bool))
	u.Path()
	return u.Done()
}

func TestMistakesAreNamedWithoutThePassword(t *testing.T) {
	for url, names := range map[string]string{
		"x:d?on=secret":                "true or false",
		"x:d?on=true&on=false":         "twice",
		"x:d?onn=secret":               `"onn"`,
		"x:d?on=secret%":               "hex",
		"x:100%":                       "%25",
		"x:a%00":                       "NUL",
		"x://u:secret@host/dir":        "host",
		"x://u:a?secret=b@host":        "percent-encode",
		"x://u:a/?secret@host":         "percent-encode",
		"x:d?onn=1":                    "the driver takes on",
		"x://h/d&password=secret":      "start with ?",
		"x://u@h/d;PWD=secret?on=true": "start with ?",
		"x:d?password:secret":          "no =",
		"x:d?password=a&secret":        "no =",
	} {
		if err := parse(url); !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), names) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want an ErrInvalid that names %s", url, err, names)
		}
	}
}

func TestAPasswordMayLookLikeAnOption(t *testing.T) {
	const url = "x://u:a&password=b@h/d?password=c@d&z=1"
	if rest, err := urlopt.Parse(url).Rest(); rest != url || err != nil {
		t.Errorf("got %q, %v", rest, err)
	}
}

func TestAURLHasAtMost16KiB(t *testing.T) {
	longest := "x:" + strings.Repeat("d", 16<<10-len("x:"))
	if err := parse(longest); err != nil {
		t.Error(err)
	}
	if err := parse(longest + "d"); !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), "limit of 16 KiB") {
		t.Errorf("one byte more gave %v", err)
	}
}

func FuzzURL(f *testing.F) {
	f.Add("x:data?on=true")
	f.Add("x:data?z&password=a")
	f.Add("x://u:p?q@h/db?a=%zz&&=")
	f.Fuzz(func(t *testing.T, url string) {
		if err := parse(url); err != nil && (!errors.Is(err, driver.ErrInvalid) || len(err.Error()) > 1000) {
			t.Errorf("got %v, want a short ErrInvalid", err)
		}
		rest, err := urlopt.Parse(url).Rest()
		if again, _ := urlopt.Parse(rest).Rest(); err == nil && again != rest {
			t.Errorf("%q changed to %q on a second pass", rest, again)
		}
	})
}
