// Package urlopt takes drivers' options out of URLs. Its errors wrap
// driver.ErrInvalid and never repeat a part of the URL that may be a password.
package urlopt

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

// URL is a URL from which options are being taken. Each method that takes one
// leaves its destination alone if the option is absent, and keeps the first
// error for Rest or Done to return.
type URL struct {
	base   string
	params map[string]param
	taken  []string
	err    error
}

type param struct {
	value string
	// raw is the key and value as they were written.
	raw string
}

// Parse splits a URL at its first question mark.
func Parse(raw string) *URL {
	base, query, _ := strings.Cut(raw, "?")
	u := &URL{base: base, params: map[string]param{}}
	// A password with a bare question mark in it puts its tail in the query,
	// where the name of an unknown option would show it.
	if _, authority, ok := strings.Cut(base, "://"); ok && !strings.ContainsAny(authority, "@/") &&
		strings.Contains(authority, ":") && strings.Contains(query, "@") {
		u.fail("the URL has an @ after its ?: percent-encode the special characters of the password")
		return u
	}
	for pair := range strings.SplitSeq(query, "&") {
		if pair != "" {
			u.add(pair)
		}
	}
	return u
}

func (u *URL) add(pair string) {
	rawKey, rawValue, _ := strings.Cut(pair, "=")
	key, keyErr := url.QueryUnescape(rawKey)
	value, valueErr := url.QueryUnescape(rawValue)
	old, repeated := u.params[key]
	switch {
	case keyErr != nil || valueErr != nil:
		u.fail("the URL's options have a % that two hex digits do not follow")
	case strings.Contains(rawKey, "@"):
		u.fail("the URL has an @ in an option's name: percent-encode the special characters of the password")
	case repeated:
		// Some of the stores' own parameters repeat, such as SQLite's _pragma.
		u.params[key] = param{value: value, raw: old.raw + "&" + pair}
	default:
		u.params[key] = param{value: value, raw: pair}
	}
}

func (u *URL) fail(reason string) {
	if u.err == nil {
		u.err = fmt.Errorf("%w: %s", driver.ErrInvalid, reason)
	}
}

func take[T string | bool | int | time.Duration](u *URL, key string, dst *T, want string, parse func(string) (T, error)) {
	u.taken = append(u.taken, key)
	p, ok := u.params[key]
	if !ok {
		return
	}
	delete(u.params, key)
	v, err := parse(p.value)
	switch {
	case strings.Contains(p.raw, "&"):
		u.fail(fmt.Sprintf("URL option %s is given twice", key))
	case err != nil:
		u.fail(fmt.Sprintf("URL option %s must be %s", key, want))
	default:
		*dst = v
	}
}

// Has reports whether an option is there and not yet taken.
func (u *URL) Has(key string) bool {
	_, ok := u.params[key]
	return ok
}

// Text takes an option as it is.
func (u *URL) Text(key string, dst *string) {
	take(u, key, dst, "text", func(s string) (string, error) { return s, nil })
}

// Bool takes an option that is true or false.
func (u *URL) Bool(key string, dst *bool) {
	take(u, key, dst, "true or false", strconv.ParseBool)
}

// Int takes an option that is a whole number.
func (u *URL) Int(key string, dst *int) {
	take(u, key, dst, "a whole number", strconv.Atoi)
}

// Duration takes an option in Go's notation for durations.
func (u *URL) Duration(key string, dst *time.Duration) {
	take(u, key, dst, "a duration such as 30s", time.ParseDuration)
}

// Path returns the file path of scheme:PATH or scheme:///PATH, which may be empty.
func (u *URL) Path() string {
	_, path, _ := strings.Cut(u.base, ":")
	if rest, ok := strings.CutPrefix(path, "//"); ok {
		if rest != "" && rest[0] != '/' {
			u.fail("the URL names a host where a path belongs: write SCHEME:relative/path or SCHEME:///absolute/path")
			return ""
		}
		path = rest
	}
	path, err := url.PathUnescape(path)
	if err != nil {
		u.fail("the URL's path has a % that two hex digits do not follow: write %25 for a percent sign")
	}
	if strings.ContainsRune(path, 0) {
		u.fail("the URL's path has a NUL")
	}
	return path
}

// Rest returns the URL without the options that were taken, for the store's
// own client to parse.
func (u *URL) Rest() (string, error) {
	if u.err != nil {
		return "", u.err
	}
	rest, sep := u.base, "?"
	for _, key := range slices.Sorted(maps.Keys(u.params)) {
		rest += sep + u.params[key].raw
		sep = "&"
	}
	return rest, nil
}

// Done returns the first error, or refuses an option that was not taken.
func (u *URL) Done() error {
	if left := slices.Sorted(maps.Keys(u.params)); len(left) > 0 {
		u.fail(fmt.Sprintf("unknown URL option %.40q (the options are %v)", left[0], u.taken))
	}
	return u.err
}
