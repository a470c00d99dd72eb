package friendica

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
)

// CheckCommand returns an ErrInvalid for a name that Friendica would not treat as the name of
// a worker class.
func CheckCommand(command string) error {
	var reason string
	switch {
	case command == "" || command == "0":
		reason = "Friendica would run the body's first element in its place"
	case strings.Contains(command, "/") || strings.HasPrefix(strings.ToLower(command), `addon\`):
		reason = "Friendica would take it for the path of a PHP file under addon/, and load that"
	case utf8.RuneCountInString(command) > 100:
		reason = "it has over 100 characters"
	case strings.ContainsRune(command, 0):
		reason = "it has a NUL"
	default:
		return nil
	}
	return fmt.Errorf("%w: %.110q cannot be a Friendica command: %s", driver.ErrInvalid, command, reason)
}

// CheckParameter refuses a body that PHP would not decode to an array.
// Friendica would run such a job with no arguments, and its admin page would fail.
func CheckParameter(body []byte) error {
	var reason string
	switch {
	case !utf8.Valid(body):
		reason = "is not UTF-8"
	case !json.Valid(body):
		reason = "is not JSON"
	case bytes.TrimSpace(body)[0] != '[':
		reason = "is JSON of another kind"
	default:
		reason = phpDecodeProblem(body)
	}
	if reason == "" {
		return nil
	}
	return fmt.Errorf("%w: the body of a Friendica job must be a JSON array of arguments, and this one %s", driver.ErrInvalid, reason)
}

// phpDecodeProblem returns the reason why PHP's JSON decoder would reject a text that Go's
// decoder accepts, or the empty string if there is none.
func phpDecodeProblem(text []byte) string {
	const phpDepth = 512
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			if r := escapedRune(text[i:]); utf16.IsSurrogate(r) {
				if i += len(`\uXXXX`); utf16.DecodeRune(r, escapedRune(text[i:])) == utf8.RuneError {
					return "has half a surrogate pair, which PHP refuses"
				}
			}
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			if depth++; depth >= phpDepth {
				return "is nested deeper than PHP decodes"
			}
		case c == ']' || c == '}':
			depth--
		}
	}
	return ""
}

// escapedRune returns the value of the \u escape at the start of text, or zero if there is no
// such escape. The text must be part of valid JSON.
func escapedRune(text []byte) rune {
	if !bytes.HasPrefix(text, []byte(`\u`)) {
		return 0
	}
	n, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(n)
}
