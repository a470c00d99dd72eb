package selector

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenSymbol           // an operator, punctuation, or a keyword in upper case
	tokenName
	tokenString // its text is the string's value
	tokenNumber
)

type token struct {
	kind tokenKind
	text string
	pos  int
}

// String describes the token for an error message.
func (t token) String() string {
	switch t.kind {
	case tokenEnd:
		return "the end"
	case tokenString:
		return "the string " + strconv.Quote(t.text)
	default:
		return strconv.Quote(t.text)
	}
}

var (
	keywords = strings.Fields("NULL TRUE FALSE NOT AND OR BETWEEN LIKE IN IS ESCAPE")
	// Longer symbols come before their prefixes.
	symbols = strings.Fields("<> <= >= < > = + - * / ( ) ,")
)

// tokenize splits a selector. The last token is always a tokenEnd.
func tokenize(text []rune) ([]token, error) {
	var tokens []token
	for i := 0; i < len(text); {
		if strings.ContainsRune(" \t\f\r\n", text[i]) {
			i++
			continue
		}
		t, n, err := scan(text[i:], i+1)
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, t)
		i += n
	}
	return append(tokens, token{kind: tokenEnd, pos: len(text) + 1}), nil
}

// scan returns the token that starts text, and its length.
func scan(text []rune, pos int) (token, int, error) {
	first := text[0]
	switch {
	case first == '\'':
		return scanString(text, pos)
	case isDigit(first), first == '.' && len(text) > 1 && isDigit(text[1]):
		n := numberLength(text)
		return token{tokenNumber, string(text[:n]), pos}, n, nil
	case startsName(first):
		n := 1
		for n < len(text) && continuesName(text[n]) {
			n++
		}
		word := string(text[:n])
		// Compare the lengths to exclude "ın" (with a dotless i), which upper-cases to IN
		// but is not a keyword.
		if upper := strings.ToUpper(word); len(upper) == len(word) && slices.Contains(keywords, upper) {
			return token{tokenSymbol, upper, pos}, n, nil
		}
		return token{tokenName, word, pos}, n, nil
	case first == '!':
		return token{}, 0, errorAt(pos, `expected <> or NOT, found "!"`)
	case first == '"':
		return token{}, 0, errorAt(pos, "expected a string in single quotes, found a double quote")
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(string(text[:min(2, len(text))]), symbol) {
			return token{tokenSymbol, symbol, pos}, len(symbol), nil
		}
	}
	return token{}, 0, errorAt(pos, "expected a header name, a literal or an operator, found %q", string(first))
}

func scanString(text []rune, pos int) (token, int, error) {
	var s []rune
	for i := 1; i < len(text); i++ {
		if text[i] == '\'' {
			if i++; i == len(text) || text[i] != '\'' {
				return token{tokenString, string(s), pos}, i, nil
			}
		}
		s = append(s, text[i])
	}
	return token{}, 0, errorAt(pos, "expected a closing quote for the string that starts here")
}

// numberLength returns the length of the number that starts text. It includes trailing
// letters, so that "12abc" is one invalid number instead of a number and a name.
func numberLength(text []rune) int {
	exponent := 'e'
	if len(text) > 1 && text[0] == '0' && unicode.ToLower(text[1]) == 'x' {
		exponent = 'p'
	}
	for n := 1; n < len(text); n++ {
		r := text[n]
		signsExponent := (r == '+' || r == '-') && unicode.ToLower(text[n-1]) == exponent
		if r != '.' && !continuesName(r) && !signsExponent {
			return n
		}
	}
	return len(text)
}

// These match Java's numeric literals. D and H stand for runs of decimal and hexadecimal digits.
var (
	digitRuns    = strings.NewReplacer("D", `(\d([\d_]*\d)?)`, "H", `([\da-f]([\da-f_]*[\da-f])?)`)
	integerForm  = regexp.MustCompile(digitRuns.Replace(`^(D|0xH|0bD)l?$`))
	floatingForm = regexp.MustCompile(digitRuns.Replace(`^((D\.?D?|\.D)(e[+-]?D)?|0x(H\.?H?|\.H)p[+-]?D)[fd]?$`))
)

// numberLiteral parses the sign together with the digits, since the smallest int64
// cannot be written as a positive number and then negated.
func numberLiteral(sign string, t token) (value, error) {
	text := strings.ToLower(t.text)
	plain := sign + strings.ReplaceAll(text, "_", "")
	switch {
	case integerForm.MatchString(text):
		if i, err := strconv.ParseInt(strings.TrimSuffix(plain, "l"), 0, 64); err == nil {
			return integer(i), nil
		}
		return value{}, errorAt(t.pos, "expected an integer of 64 bits (octal if it starts with 0), found %v", t)
	case floatingForm.MatchString(text):
		if f, err := strconv.ParseFloat(strings.TrimRight(plain, "fd"), 64); err == nil {
			return floating(f), nil
		}
	}
	return value{}, errorAt(t.pos, "expected a number of 64 bits, found %v", t)
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func startsName(r rune) bool {
	return unicode.In(r, unicode.L, unicode.Nl, unicode.Sc, unicode.Pc)
}

func continuesName(r rune) bool {
	return startsName(r) || unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc)
}
