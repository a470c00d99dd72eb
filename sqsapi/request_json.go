package sqsapi

import (
	"encoding/json"
	"errors"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

func (p *parameters) parseJSON(body []byte) error {
	if len(body) == 0 {
		return nil
	}
	if err := screenJSON(body); err != nil {
		return err
	}
	err := json.Unmarshal(body, p)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return malformedJSON.with("The request has a %s where it may not, at byte %d.", wrong.Value, wrong.Offset)
	} else if err != nil {
		return malformedJSON.with("The request is not JSON: %v.", err)
	}
	return nil
}

// screenJSON refuses what encoding/json would accept at a cost: very many values, and text that
// is not Unicode, which it would silently change.
func screenJSON(body []byte) error {
	notUnicode := func() error { return invalidContents.with("The request has text that is not valid Unicode.") }
	if !utf8.Valid(body) {
		return notUnicode()
	}
	values, inString := 0, false
	for i := 0; i < len(body); i++ {
		switch body[i] {
		case '"':
			inString = !inString
		case ',', '[', '{':
			if !inString {
				values++
			}
		case '\\':
			if first := escapedRune(body[i:]); !utf16.IsSurrogate(first) {
				i++
			} else if utf16.DecodeRune(first, escapedRune(body[i+escapeLen:])) == utf8.RuneError {
				return notUnicode()
			} else {
				i += 2*escapeLen - 1
			}
		}
	}
	if values > maxValues {
		return tooManyValues()
	}
	return nil
}

const escapeLen = len(`\u0000`)

// escapedRune returns the value of the \u escape that text starts with, or zero.
func escapedRune(text []byte) rune {
	if len(text) < escapeLen || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	n, _ := strconv.ParseUint(string(text[2:escapeLen]), 16, 16)
	return rune(n)
}

func tooManyValues() error {
	return invalidValue.with("The request has more than %d parameters.", maxValues)
}
