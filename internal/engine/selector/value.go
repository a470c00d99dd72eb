package selector

import (
	"math"
	"strconv"
	"strings"
)

type kind uint8

const (
	kindNull kind = iota // NULL, which as a condition is UNKNOWN
	kindBoolean
	kindInteger
	kindFloating
	kindString
	kindHeader   // text that may yet be read as a number or a boolean
	kindMismatch // a value of the wrong type, so every comparison with it is FALSE
)

type value struct {
	kind  kind
	truth bool
	whole int64
	real  float64 // also set for integers, for mixed arithmetic
	text  string
}

var (
	unknown  = value{kind: kindNull}
	mismatch = value{kind: kindMismatch}
)

func boolean(b bool) value { return value{kind: kindBoolean, truth: b} }

func integer(i int64) value { return value{kind: kindInteger, whole: i, real: float64(i)} }

func floating(f float64) value {
	if math.IsInf(f, 0) {
		return unknown
	}
	return value{kind: kindFloating, real: f}
}

func (v value) is(truth bool) bool { return v.kind == kindBoolean && v.truth == truth }

func (v value) isText() bool { return v.kind == kindString || v.kind == kindHeader }

func (v value) asBoolean() value {
	if v.kind == kindBoolean {
		return v
	}
	for _, truth := range [...]bool{true, false} {
		// Compare the lengths to exclude "falſe" (with a long s), which Unicode folds to "false".
		word := strconv.FormatBool(truth)
		if v.kind == kindHeader && len(v.text) == len(word) && strings.EqualFold(v.text, word) {
			return boolean(truth)
		}
	}
	return mismatch
}

func (v value) asNumber() value {
	switch v.kind {
	case kindNull, kindInteger, kindFloating:
		return v
	case kindHeader:
		return decimal(v.text)
	default:
		return mismatch
	}
}

// decimal parses a header as a decimal number. It checks the syntax before calling
// strconv, which accepts other forms too, and allocates a copy of the text for each
// error.
func decimal(text string) value {
	whole, rest := cutDigits(cutSign(text))
	if whole != "" && rest == "" && len(strings.TrimLeft(whole, "0")) <= len("9223372036854775807") {
		if i, err := strconv.ParseInt(text, 10, 64); err == nil {
			return integer(i)
		}
	}
	var fraction string
	if after, found := strings.CutPrefix(rest, "."); found {
		fraction, rest = cutDigits(after)
	}
	if rest != "" && (rest[0] == 'e' || rest[0] == 'E') {
		if exponent, after := cutDigits(cutSign(rest[1:])); exponent != "" {
			rest = after
		}
	}
	if rest != "" || whole == "" && fraction == "" {
		return mismatch
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return mismatch
	}
	return floating(f)
}

func cutSign(s string) string {
	if s != "" && (s[0] == '+' || s[0] == '-') {
		return s[1:]
	}
	return s
}

func cutDigits(s string) (digits, rest string) {
	n := 0
	for n < len(s) && isDigit(rune(s[n])) {
		n++
	}
	return s[:n], s[n:]
}
