// Package urlopt parses a driver's options from a URL. To "take" an option is to read
// it and remove it, so that the rest of the URL can go to the store's own client.
// Errors wrap driver.ErrInvalid, and never quote a part of the URL that may be a
// password.
package urlopt

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oneq-go/queue/driver"
)

// maxLength is the longest URL accepted, and is enough for an access token as the
// password. It limits the work of the stores' own parsers, some of which take
// quadratic time, and the length of errors that quote a path.
const maxLength = 16 << 10

// Encode is the advice given when unencoded characters in a user or password split the
// URL in the wrong place.
const Encode = "percent-encode the special characters of the user and password (@ is %40, / is %2F, ? is %3F, # is %23, & is %26, % is %25)"

var (
	serverURL      = regexp.MustCompile(`^[^:]*://[^/]`)
	namesPassword  = regexp.MustCompile(`(?i)pass(word|wd)|pwd`)
	passwordKey    = regexp.MustCompile(`(?i)(pass(word|wd)?|pwd)$`)
	passwordInPath = regexp.MustCompile(`(?i)[&;\s]\w*(pass(word|wd)?|pwd)=[^@]*$`)
	passwordInside = regexp.MustCompile(`(?i)[?;\s](pass(word|wd)?|pwd)=`)
)

// URL is a URL whose options are being parsed. A method that takes an option leaves
// its destination unchanged if the option is absent. The first error is kept, and Rest
// or Done returns it.
type URL struct {
	base, query string
	// options is a list in the URL's order, not a map, because some stores allow a
	// parameter to repeat.
	options []option
	taken   []string
	// public holds the keys that are safe to name in an error. A key cannot be part of a
	// password if no unencoded @ follows it and no password option comes before it.
	public      map[string]bool
	hasPassword bool
	err         error
}

type option struct {
	key, value string
	// raw is the key and value as they were written.
	raw string
}

// Parse splits a URL at its first question mark.
func Parse(raw string) *URL {
	u := &URL{public: map[string]bool{}}
	if serverURL.MatchString(raw) {
		// A server's URL is often read from a secrets file, with a trailing newline.
		raw = strings.TrimRight(raw, "\r\n")
	}
	base, query, _ := strings.Cut(raw, "?")
	_, authority, _ := strings.Cut(base, "://")
	switch {
	case len(raw) > maxLength:
		u.Failf("the URL is over the limit of %d KiB", maxLength>>10)
	case !strings.ContainsAny(authority, "@/") && strings.Contains(authority, ":") && strings.Contains(query, "@"):
		// An unencoded ? in a password makes the rest of the password look like the query.
		u.Failf("the URL has an @ after its ?: %s", Encode)
	case passwordInPath.MatchString(base):
		// The password would be parsed as part of the database's name, which errors show.
		u.Failf("the URL has a password option before any ?: the options start with ?, not &")
	default:
		u.base, u.query = base, query
		u.addAll()
	}
	return u
}

func (u *URL) addAll() {
	mentionsPassword := namesPassword.MatchString(u.query)
	offset, lastAt := 0, strings.LastIndex(u.query, "@")
	for pair := range strings.SplitSeq(u.query, "&") {
		rawKey, rawValue, hasValue := strings.Cut(pair, "=")
		key, keyErr := url.QueryUnescape(rawKey)
		value, valueErr := url.QueryUnescape(rawValue)
		switch {
		case pair == "":
		case keyErr != nil || valueErr != nil:
			u.Failf("the URL's options have a %% that two hex digits do not follow")
		case strings.Contains(rawKey, "@"):
			u.Failf("the URL has an @ in an option's name: %s", Encode)
		case mentionsPassword && !hasValue:
			// Do not name this option: the text may be the password, or the end of it.
			u.Failf("the URL is malformed, as an option has no =: write password=VALUE, and percent-encode its special characters")
		case !passwordKey.MatchString(key) && passwordInside.MatchString(rawValue):
			u.Failf("the URL has a password option inside another option: separate them with &")
		default:
			u.options = append(u.options, option{key: key, value: value, raw: pair})
			u.public[key] = u.public[key] || !u.hasPassword && offset > lastAt
			u.hasPassword = u.hasPassword || passwordKey.MatchString(key)
		}
		offset += len(pair) + 1
	}
}

// Failf records an error for the URL, unless there is one already. The message must
// not quote any part of the URL.
func (u *URL) Failf(format string, args ...any) {
	if u.err == nil {
		u.err = fmt.Errorf("%w: %s", driver.ErrInvalid, fmt.Sprintf(format, args...))
	}
}

// Unknown returns the error for an unknown option. The error names the option, unless
// the name may be part of a password.
func (u *URL) Unknown(key, advice string) error {
	if !u.public[key] && (u.Ambiguous() || u.hasPassword) {
		return fmt.Errorf("%w: the URL has an unknown option that may be a part of its password, so it is not named: %s, and put a password option last", driver.ErrInvalid, Encode)
	}
	return fmt.Errorf("%w: unknown URL option %.40q (%s)", driver.ErrInvalid, key, advice)
}

// Ambiguous reports whether the query has an unencoded @, which may mark the end of a
// password. An error about such a URL must not quote any of it.
func (u *URL) Ambiguous() bool { return strings.Contains(u.query, "@") }

func take[T string | bool | int | time.Duration](u *URL, key string, dst *T, want string, parse func(string) (T, error)) {
	u.taken = append(u.taken, key)
	text, ok := u.Value(key)
	if !ok {
		return
	}
	before := len(u.options)
	u.Ignore(key)
	v, err := parse(text)
	switch {
	case before-len(u.options) > 1:
		u.Failf("URL option %s is given twice", key)
	case err != nil:
		u.Failf("URL option %s must be %s", key, want)
	default:
		*dst = v
	}
}

// Has reports whether an option is there and not yet taken.
func (u *URL) Has(key string) bool {
	_, ok := u.Value(key)
	return ok
}

// Value returns the last value of an option, and leaves the option in the URL.
func (u *URL) Value(key string) (value string, ok bool) {
	for _, o := range slices.Backward(u.options) {
		if o.key == key {
			return o.value, true
		}
	}
	return "", false
}

// Text takes an option whose value is any string.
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

// Rest returns the URL without the options that were taken, for the store's
// own client to parse.
func (u *URL) Rest() (string, error) {
	if u.err != nil {
		return "", u.err
	}
	if len(u.options) == 0 {
		return u.base, nil
	}
	pairs := make([]string, len(u.options))
	for i, o := range u.options {
		pairs[i] = o.raw
	}
	return u.base + "?" + strings.Join(pairs, "&"), nil
}

// Done returns the first error. If there is none but an option remains, it returns an
// error for that unknown option.
func (u *URL) Done() error {
	if u.err == nil && len(u.options) > 0 {
		u.err = u.Unknown(u.options[0].key, "the driver takes "+cmp.Or(strings.Join(u.taken, ", "), "none"))
	}
	return u.err
}
