package driver

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Opener opens the store that a URL names. It is given the whole URL, with the
// scheme in lower case. A malformed URL or an unknown option is an
// [ErrInvalid]. The context covers the opening only.
type Opener func(ctx context.Context, url string) (Driver, error)

var registry = struct {
	sync.RWMutex
	openers map[string]Opener
}{openers: map[string]Opener{}}

// builtIn maps each scheme of this module to the package that registers it.
var builtIn = map[string]string{
	"memory":          "memory",
	"badger":          "datastore/badger",
	"postgres":        "postgres",
	"postgresql":      "postgres",
	"mysql":           "mysql",
	"mariadb":         "mysql",
	"mongodb":         "mongodb",
	"mongodb+srv":     "mongodb",
	"sqlite":          "jeus/sqlite",
	"jeus+sqlite":     "jeus/sqlite",
	"jeus+postgres":   "jeus/postgres",
	"jeus+postgresql": "jeus/postgres",
	"jeus+mysql":      "jeus/mysql",
	"jeus+mariadb":    "jeus/mysql",
}

var schemePattern = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]{0,63}$`)

// Register makes open serve the URLs of a scheme. Call it from an init
// function. It panics if the scheme is malformed or taken, or open is nil.
func Register(scheme string, open Opener) {
	scheme = strings.ToLower(scheme)
	registry.Lock()
	defer registry.Unlock()
	if open == nil || !schemePattern.MatchString(scheme) || registry.openers[scheme] != nil {
		panic(fmt.Sprintf("driver: cannot register scheme %q: it is malformed or taken, or has no opener", scheme))
	}
	registry.openers[scheme] = open
}

// Open opens a URL with the driver that registered its scheme. Use it in place
// of queue.Open to wrap the driver before handing it to queue.New.
func Open(ctx context.Context, url string) (Driver, error) {
	// Errors leave the URL out: in one that does not parse, any part may be a password.
	scheme, rest, found := strings.Cut(url, ":")
	if !found || !schemePattern.MatchString(scheme) {
		return nil, fmt.Errorf("%w: the URL must start with a scheme%s", ErrInvalid, adviseOnForm(url))
	}
	scheme = strings.ToLower(scheme)
	open, err := opener(scheme, rest)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return open(ctx, scheme+":"+rest)
}

func opener(scheme, rest string) (Opener, error) {
	registry.RLock()
	defer registry.RUnlock()
	if open := registry.openers[scheme]; open != nil {
		return open, nil
	}
	if pkg, ok := builtIn[scheme]; ok {
		return nil, fmt.Errorf(`%w: URL scheme %q needs import _ "github.com/oneq-go/queue/drivers/%s"`, ErrInvalid, scheme, pkg)
	}
	if advice := adviseOnScheme(scheme, rest); advice != "" {
		return nil, fmt.Errorf("%w: unknown URL scheme %q: %s", ErrInvalid, scheme, advice)
	}
	known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(registry.openers)), ", "), "none")
	return nil, fmt.Errorf("%w: unknown URL scheme %q: check its spelling, or import its driver (this program has: %s)", ErrInvalid, scheme, known)
}
