// Package tlsopt parses the TLS options of database URLs, in the spellings of many tools.
package tlsopt

import (
	"crypto/tls"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/oneq-go/queue/internal/store/urlopt"
)

// Mode is the level of TLS protection that a connection needs. A greater mode is
// stricter, so if a URL has two TLS options, max picks a mode that satisfies both.
type Mode int

// The modes. Unset means that the URL does not say.
const (
	Unset Mode = iota
	Disable
	Allow
	Prefer
	Require
	VerifyCA
	VerifyFull
)

// String returns libpq's name for the mode.
func (m Mode) String() string {
	return [...]string{"", "disable", "allow", "prefer", "require", "verify-ca", "verify-full"}[m]
}

// modes has the names of libpq, MySQL, MariaDB, .NET and node-postgres, in lower
// case and without - and _.
var modes = map[string]Mode{
	"": Unset, "disable": Disable, "disabled": Disable, "none": Disable, "allow": Allow, "prefer": Prefer, "preferred": Prefer,
	"require": Require, "required": Require, "trust": Require, "noverify": Require, "skipverify": Require,
	"verifyca": VerifyCA, "verifyfull": VerifyFull, "verifyidentity": VerifyFull,
}

var withoutSeparators = strings.NewReplacer("-", "", "_", "")

func parseMode(name string) (Mode, bool) {
	mode, ok := modes[withoutSeparators.Replace(strings.ToLower(name))]
	return mode, ok
}

// TakeMode removes the given options, whose values name modes, and returns the
// strictest mode. If an option repeats, its last value counts. choices is the list of
// valid values to show in an error.
func TakeMode(u *urlopt.URL, choices string, keys ...string) (strictest Mode) {
	for _, key := range keys {
		value, _ := u.Value(key)
		mode, ok := parseMode(value)
		if !ok {
			u.Failf("URL option %s must be %s", key, choices)
		}
		strictest = max(strictest, mode)
	}
	u.Ignore(keys...)
	return strictest
}

// TakeSwitch removes the given boolean options, maps each to ifTrue or ifFalse, and
// returns the strictest mode.
func TakeSwitch(u *urlopt.URL, ifTrue, ifFalse Mode, keys ...string) (strictest Mode) {
	for _, key := range keys {
		if !u.Has(key) {
			continue
		}
		var on bool
		if u.Bool(key, &on); on {
			strictest = max(strictest, ifTrue)
		} else {
			strictest = max(strictest, ifFalse)
		}
	}
	return strictest
}

// TakeSSL removes the option ssl and returns its mode. The value may be true, false, a
// mode, or the JSON that Node.js drivers use. For any other value it records an error
// that includes advice.
func TakeSSL(u *urlopt.URL, ifTrue Mode, advice string) Mode {
	value, given := u.Value("ssl")
	if !given {
		return Unset
	}
	u.Ignore("ssl")
	if on, err := strconv.ParseBool(value); on || value == "" {
		return ifTrue
	} else if err == nil {
		return Disable
	}
	if mode, ok := parseMode(value); ok {
		return mode
	}
	var node map[string]bool
	if json.Unmarshal([]byte(value), &node) == nil && len(node) == 1 {
		if verify, ok := node["rejectUnauthorized"]; verify {
			return VerifyFull
		} else if ok {
			return Require
		}
	}
	u.Failf("URL option ssl has a value that is not supported: %s", advice)
	return Unset
}

// TakeAccept removes Prisma's option sslaccept, and returns its mode.
func TakeAccept(u *urlopt.URL) Mode {
	var accept string
	switch u.Text("sslaccept", &accept); accept {
	case "":
	case "strict":
		return VerifyFull
	case "accept_invalid_certs":
		return Require
	default:
		u.Failf("URL option sslaccept must be strict or accept_invalid_certs")
	}
	return Unset
}

var versions = map[string]uint16{"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}

// TakeVersions removes an option that lists versions such as TLSv1.2. It returns the
// oldest and the newest, or zeros if the option is absent. The oldest is never below
// Go's own minimum, TLS 1.2.
func TakeVersions(u *urlopt.URL, key string) (oldest, newest uint16) {
	var list string
	if u.Text(key, &list); list == "" {
		return 0, 0
	}
	oldest = tls.VersionTLS13
	for name := range strings.SplitSeq(list, ",") {
		version, ok := versions[strings.ToLower(strings.TrimSpace(name))]
		if !ok {
			u.Failf("URL option %s must name versions of TLS, as in TLSv1.2", key)
		}
		oldest, newest = min(oldest, version), max(newest, version)
	}
	return max(oldest, tls.VersionTLS12), newest
}
