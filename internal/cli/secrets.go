package cli

import (
	"regexp"
	"strconv"
	"strings"
)

// passwordPatterns each capture what leads up to a password, then the password.
// They are greedy, since a URL in the wrong place may be malformed as well.
var passwordPatterns = []*regexp.Regexp{
	regexp.MustCompile(`(?s)(://[^:/]*:)(.+)@`),
	regexp.MustCompile(`(?s)^(?:--?[\w-]+=)?([^:/]*:)((?:[^/]|/[^/]).*|/)@`),
	regexp.MustCompile(`(?s)^(?:--?[\w-]+=)?([^:/]*:)(//.*)@\w+\(`),
	regexp.MustCompile(`(?is)((?:password|passwd|pwd)\s*=)(.+)`),
}

// secret is a password that the user typed, and the text before it.
type secret struct{ prefix, password string }

type secrets []secret

// findSecrets looks for passwords in the command's arguments. The library keeps
// them out of its errors about URLs, but a URL that was typed in place of a
// command, flag or queue is quoted back like any other mistake.
func findSecrets(args []string) secrets {
	var found secrets
	for _, arg := range args {
		quoted := strconv.Quote(arg)
		for _, form := range []string{arg, quoted[1 : len(quoted)-1]} {
			for _, pattern := range passwordPatterns {
				if m := pattern.FindStringSubmatch(form); m != nil && !isSchemeOfDSN(m[1], m[2]) {
					found = append(found, secret{prefix: m[1], password: m[2]})
				}
			}
		}
	}
	return found
}

// isSchemeOfDSN tells mysql://USER:PASSWORD@tcp(HOST) from a DSN whose password starts with //.
func isSchemeOfDSN(prefix, password string) bool {
	return strings.HasPrefix(password, "//") && (strings.HasSuffix(prefix, "mysql:") || strings.HasSuffix(prefix, "mariadb:"))
}

// hide masks each password in text, also one that a message cut short.
func (s secrets) hide(text string) string {
	// Passwords can overlap, and hold each other's leads, so all are found before any is replaced.
	masked := make([]bool, len(text))
	for _, one := range s {
		for start := range len(text) {
			if !strings.HasSuffix(text[:start], one.prefix) {
				continue
			}
			for n := 0; n < min(len(text)-start, len(one.password)) && text[start+n] == one.password[n]; n++ {
				masked[start+n] = true
			}
		}
	}
	var b strings.Builder
	for i := range len(text) {
		if !masked[i] {
			b.WriteByte(text[i])
		} else if !masked[i-1] {
			b.WriteString("xxxxx")
		}
	}
	return b.String()
}
