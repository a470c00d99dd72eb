package cli

import (
	"regexp"
	"strconv"
	"strings"
)

// passwordPatterns each capture the text before a password, and then the password.
// They are greedy, since a URL typed in the wrong place may also be malformed.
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
// passwords out of its errors about URLs. But if a URL is typed in place of a command,
// flag or queue name, the error quotes it, so it must be masked here.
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

// isSchemeOfDSN reports whether a match is really the scheme of
// mysql://USER:PASSWORD@tcp(HOST), and not a user whose password starts with //.
func isSchemeOfDSN(prefix, password string) bool {
	return strings.HasPrefix(password, "//") && (strings.HasSuffix(prefix, "mysql:") || strings.HasSuffix(prefix, "mariadb:"))
}

// hide masks each password in text, even if the text has only the start of the password.
func (s secrets) hide(text string) string {
	// Find all the passwords before replacing any, since they can overlap or contain
	// each other's prefixes.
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
