// Package selector parses and evaluates JMS message selectors over string
// headers. docs/reference/selectors.md describes the language.
package selector

import (
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
)

// maxLength is what JEUS's DS_SELECTOR column holds, in characters. It also
// bounds the parser's depth and the states of a LIKE pattern.
const maxLength = 255

// Message is what a selector can see of a message.
type Message struct {
	Headers   map[string]string
	Priority  driver.Priority
	Timestamp time.Time
}

// Selector is a parsed condition. It is safe for concurrent use.
type Selector struct {
	condition evaluator // nil selects everything
}

// Parse parses a selector. An empty or blank one selects every message. An
// error gives the position of the fault, in characters from 1.
func Parse(text string) (*Selector, error) {
	if err := checkText(text); err != nil {
		return nil, err
	}
	tokens, err := tokenize([]rune(text))
	if err != nil {
		return nil, err
	}
	if tokens[0].kind == tokenEnd {
		return &Selector{}, nil
	}
	condition, err := parse(tokens)
	if err != nil {
		return nil, err
	}
	return &Selector{condition: condition}, nil
}

// Match reports whether the selector is TRUE for m, and not FALSE or UNKNOWN. It takes
// time linear in the length of the headers that it reads.
func (s *Selector) Match(m Message) bool {
	return s.condition == nil || s.condition(m).is(true)
}

func checkText(text string) error {
	for pos := 1; text != ""; pos++ {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case pos > maxLength:
			return errorAt(pos, "expected the end, as a selector has at most %d characters", maxLength)
		case r == utf8.RuneError && size == 1:
			return errorAt(pos, "expected UTF-8, found the byte %#x", text[0])
		case r == 0:
			return errorAt(pos, "expected text, found NUL")
		}
		text = text[size:]
	}
	return nil
}

func errorAt(pos int, format string, args ...any) error {
	return fmt.Errorf("selector: at character %d: %s", pos, fmt.Sprintf(format, args...))
}
