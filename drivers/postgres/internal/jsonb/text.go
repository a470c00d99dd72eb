package jsonb

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// This file does not use encoding/json, which escapes different characters than jsonb
// does, and silently repairs the strings that jsonb rejects.

// escapes holds what follows the backslash for each byte that jsonb escapes.
var escapes = func() (table [256]byte) {
	for c := range 0x20 {
		table[c] = 'u'
	}
	for i, c := range []byte(escaped) {
		table[c] = escapeLetters[i]
	}
	return table
}()

const (
	escaped       = "\"\\\b\f\n\r\t"
	escapeLetters = `"\bfnrt`
)

func appendQuoted[T string | []byte](dst []byte, text T) []byte {
	return append(appendEscaped(append(dst, '"'), text), '"')
}

// appendEscaped appends the contents of a JSON string, escaped as jsonb escapes them.
func appendEscaped[T string | []byte](dst []byte, text T) []byte {
	const hex = "0123456789abcdef"
	start := 0
	for i := range len(text) {
		c := text[i]
		letter := escapes[c]
		if letter == 0 {
			continue
		}
		dst = append(append(dst, text[start:i]...), '\\', letter)
		if letter == 'u' {
			dst = append(dst, '0', '0', hex[c>>4], hex[c&15])
		}
		start = i + 1
	}
	return append(dst, text[start:]...)
}

// nextEscape returns the index of the first byte from i on that needs an escape.
func nextEscape(src []byte, i int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(src); i += 8 {
		// Test eight bytes at once. The subtractions set the top bit of the first byte that is
		// a control character, a quote or a backslash.
		w := binary.LittleEndian.Uint64(src[i:])
		if found := ((w - ones*' ') | (w ^ ones*'"' - ones) | (w ^ ones*'\\' - ones)) &^ w & tops; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(src) && escapes[src[i]] == 0 {
		i++
	}
	return i
}

// unquote parses the JSON string at the start of src, and returns its value and the number
// of bytes parsed. The value is a slice of src if the string has no escape. ok is false if
// the string is malformed or jsonb cannot hold it.
func unquote(src []byte) (value []byte, n int, ok bool) {
	i := nextEscape(src, 1)
	if i < len(src) && src[i] == '"' {
		return src[1:i:i], i + 1, true
	}
	// Cap the initial capacity: allocating the rest of src for each of many short strings
	// would be quadratic.
	value = append(make([]byte, 0, i+min(len(src)-i, 512)), src[1:i]...)
	for i+1 < len(src) && src[i] == '\\' {
		r, size := unescape(src[i:])
		if r == 0 {
			return nil, 0, false
		}
		start := i + size
		i = nextEscape(src, start)
		value = append(utf8.AppendRune(value, r), src[start:i]...)
	}
	return value, i + 1, i < len(src) && src[i] == '"'
}

// unescape parses one escape or a surrogate pair. The rune is zero for a malformed escape,
// for NUL and for an unpaired surrogate.
func unescape(src []byte) (r rune, size int) {
	switch letter := src[1]; letter {
	case '"', '\\', '/':
		return rune(letter), 2
	case 'u':
	default:
		if i := bytes.IndexByte([]byte(escapeLetters), letter); i >= 0 {
			return rune(escaped[i]), 2
		}
		return 0, 0
	}
	if r = codeUnit(src); !utf16.IsSurrogate(r) {
		return r, 6
	}
	if r = utf16.DecodeRune(r, codeUnit(src[6:])); r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

// codeUnit returns the value of the \uXXXX that src starts with, or else zero.
func codeUnit(src []byte) rune {
	if len(src) < 6 || src[0] != '\\' || src[1] != 'u' {
		return 0
	}
	unit, err := strconv.ParseUint(string(src[2:6]), 16, 16)
	if err != nil {
		return 0
	}
	return rune(unit)
}

// appendWithSpacing appends src with exactly gap after each comma and colon outside
// strings. src must be JSON whose only white space is an optional space after those
// separators.
func appendWithSpacing(dst, src []byte, gap string) []byte {
	start := 0
	for i := 0; i < len(src); i++ {
		switch src[i] {
		case '"':
			for i = nextEscape(src, i+1); i < len(src) && src[i] == '\\'; {
				i = nextEscape(src, min(i+2, len(src)))
			}
		case ',', ':':
			dst = append(append(dst, src[start:i+1]...), gap...)
			if start = i + 1; start < len(src) && src[start] == ' ' {
				start++
			}
		}
	}
	return append(dst, src[start:]...)
}

// members yields the keys and values of an object in the server's text, and nothing for
// any other JSON value. String values are unquoted, and other values stay JSON.
func members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		rest, more := bytes.CutPrefix(object, []byte("{"))
		for more && bytes.HasPrefix(rest, []byte(`"`)) {
			key, n, ok := unquote(rest)
			if !ok {
				return
			}
			rest = bytes.TrimPrefix(rest[n:], []byte(": "))
			var value []byte
			if bytes.HasPrefix(rest, []byte(`"`)) {
				value, n, ok = unquote(rest)
			} else {
				n = valueLen(rest)
				value = rest[:n:n]
			}
			if !ok || !yield(key, value) {
				return
			}
			rest, more = bytes.CutPrefix(rest[n:], []byte(", "))
		}
	}
}

// valueLen returns the length of the value at the start of src, which must be the rest of
// a valid JSON object.
func valueLen(src []byte) int {
	depth, quoted := 0, false
	for i := 0; i < len(src); i++ {
		switch c := src[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case depth == 0 && (c == ',' || c == '}'):
			return i
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return len(src)
}
