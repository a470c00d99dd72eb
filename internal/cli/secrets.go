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
	regexp.MustCompile(`(?s)^(?:--?\w+=)?([^:/]+:)((?:[^/]|/[^/]).*)@`),
	regexp.MustCompile(`(?is)(password=)([^&]+)`),
}

// secret is a password that the user typed, and the text before it.
type secret struct{ lead, password string }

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
				if m := pattern.FindStringSubmatch(form); m != nil {
					found = append(found, secret{lead: m[1], password: m[2]})
				}
			}
		}
	}
	return found
}

// hide masks each password in text, also one that a message cut short.
func (s secrets) hide(text string) string {
	for _, one := range s {
		parts := strings.Split(text, one.lead)
		for i := 1; i < len(parts); i++ {
			if n := s.longestAfter(one.lead, parts[i]); n > 0 {
				parts[i] = "xxxxx" + strings.TrimLeft(parts[i][n:], "x")
			}
		}
		text = strings.Join(parts, one.lead)
	}
	return text
}

// longestAfter returns how much of text repeats a password with this lead.
func (s secrets) longestAfter(lead, text string) int {
	longest := 0
	for _, one := range s {
		n := 0
		for one.lead == lead && n < min(len(text), len(one.password)) && text[n] == one.password[n] {
			n++
		}
		longest = max(longest, n)
	}
	return longest
}
