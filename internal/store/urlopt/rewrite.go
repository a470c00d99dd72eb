package urlopt

import (
	"net/url"
	"slices"
	"strings"
)

// Ignore removes the given options from the URL. It is for options that do not affect a queue.
func (u *URL) Ignore(keys ...string) {
	u.options = slices.DeleteFunc(u.options, func(o option) bool { return slices.Contains(keys, o.key) })
}

// Refuse records an error with advice if any of the options has a value, and removes the options.
func (u *URL) Refuse(advice string, keys ...string) {
	for _, key := range keys {
		if value, _ := u.Value(key); value != "" {
			u.Failf("URL option %s is not supported: %s", key, advice)
		}
	}
	u.Ignore(keys...)
}

// Alias renames other tools' spellings of an option to key. If the URL has
// several, key itself wins, and then the first alias.
func (u *URL) Alias(key string, aliases ...string) {
	for _, alias := range aliases {
		if u.Has(key) {
			break
		}
		for i, o := range u.options {
			if o.key == alias {
				_, rawValue, _ := strings.Cut(o.raw, "=")
				u.options[i] = option{key: key, value: o.value, raw: key + "=" + rawValue}
			}
		}
	}
	u.Ignore(aliases...)
}

// Set gives an option a value, in place of any that it has.
func (u *URL) Set(key, value string) {
	u.Ignore(key)
	// libpq does not read + as a space.
	u.options = append(u.options, option{key: key, value: value, raw: key + "=" + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")})
}

// Default gives an option a value unless it has one.
func (u *URL) Default(key, value string) {
	if !u.Has(key) {
		u.Set(key, value)
	}
}

// EscapeValue percent-encodes the given characters where they appear unencoded in an
// option's value.
func (u *URL) EscapeValue(key, characters string) {
	for i, o := range u.options {
		rawKey, rawValue, hasValue := strings.Cut(o.raw, "=")
		if o.key != key || !hasValue {
			continue
		}
		for _, c := range characters {
			rawValue = strings.ReplaceAll(rawValue, string(c), strings.ReplaceAll(url.QueryEscape(string(c)), "+", "%20"))
		}
		u.options[i].raw = rawKey + "=" + rawValue
	}
}

// Keys returns the names of the options that remain in the URL, in order and without repeats.
func (u *URL) Keys() []string {
	var keys []string
	seen := map[string]bool{}
	for _, o := range u.options {
		if !seen[o.key] {
			keys, seen[o.key] = append(keys, o.key), true
		}
	}
	return keys
}
