package jsonb

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"unicode/utf8"
)

const (
	// maxDepth is the nesting depth that the server can parse even with the smallest
	// max_stack_depth.
	maxDepth = 256
	// The most digits that the server's numeric type holds before and after the decimal
	// point.
	maxWholeDigits, maxScale = 131072, 16383
	// jsonb expands exponents into digits. A body is stored as JSON only if that adds at
	// most baseGrowth bytes, plus growthPerByte for each byte of the body.
	baseGrowth, growthPerByte = 4096, 8
)

// canonicalizer computes a body's canonical text without asking the server. That tells
// whether jsonb can hold the body, which patch restores the original text, and which
// checksum the header needs.
type canonicalizer struct {
	src []byte
	pos int
	out []byte
	// growth is how many more bytes exponents may add.
	growth int
	// omittedSpaces counts the spaces that the server's text has and out lacks. It is too
	// high if an object has a duplicate key.
	omittedSpaces int
	// anchors are in the order of src.
	anchors []anchor
	// open holds the members of the objects that are being parsed, outermost first.
	open    []member
	scratch []byte
}

// member is an object's key, with the ranges of out and anchors that the key and its value
// occupy.
type member struct {
	key                    []byte
	start, end             int
	firstAnchor, endAnchor int
}

// compareKeys is jsonb's order: shorter keys first.
func compareKeys(a, b member) int {
	if len(a.key) != len(b.key) {
		return cmp.Compare(len(a.key), len(b.key))
	}
	return bytes.Compare(a.key, b.key)
}

// canonicalize returns src's canonical text, which is valid until the next call. ok is
// false if src is not JSON, or is not safe to store as jsonb.
func (s *canonicalizer) canonicalize(src []byte) (text []byte, ok bool) {
	s.src, s.pos, s.out, s.open = src, 0, s.out[:0], s.open[:0]
	s.omittedSpaces, s.anchors = 0, append(s.anchors[:0], anchor{})
	s.growth = baseGrowth + growthPerByte*len(src)
	ok = s.value(0) && s.peek() == 0 && s.pos == len(src) && utf8.Valid(src)
	s.src = nil
	return s.out, ok
}

// unchanged reports whether the server would return exactly src. src must be the argument
// of the last call of canonicalize.
func (s *canonicalizer) unchanged(src []byte) bool {
	if len(src) != len(s.out)+s.omittedSpaces {
		return false
	}
	s.scratch = appendWithSpacing(s.scratch[:0], s.out, " ")
	return bytes.Equal(s.scratch, src)
}

// peek skips white space and returns the next byte, or zero at the end.
func (s *canonicalizer) peek() byte {
	for ; s.pos < len(s.src); s.pos++ {
		if c := s.src[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// take skips white space, and then consumes c if c is the next byte.
func (s *canonicalizer) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

// align adds an anchor if the offset between src and out has changed since the last
// anchor.
func (s *canonicalizer) align() {
	if last := s.anchors[len(s.anchors)-1]; int(last.body-last.canonical) != s.pos-len(s.out) {
		s.anchor()
	}
}

func (s *canonicalizer) anchor() {
	s.anchors = append(s.anchors, anchor{body: int32(s.pos), canonical: int32(len(s.out))})
}

func (s *canonicalizer) value(depth int) bool {
	first := s.peek()
	s.align()
	switch first {
	case '"':
		_, ok := s.text()
		return ok
	case '{':
		return depth < maxDepth && s.object(depth+1)
	case '[':
		return depth < maxDepth && s.array(depth+1)
	case 't':
		return s.word("true")
	case 'f':
		return s.word("false")
	case 'n':
		return s.word("null")
	}
	return s.number()
}

func (s *canonicalizer) word(word string) bool {
	if !bytes.HasPrefix(s.src[s.pos:], []byte(word)) {
		return false
	}
	s.pos += len(word)
	s.out = append(s.out, word...)
	return true
}

func (s *canonicalizer) text() (value []byte, ok bool) {
	value, n, ok := unquote(s.src[s.pos:])
	if !ok {
		return nil, false
	}
	if n == len(value)+2 {
		s.out = append(s.out, s.src[s.pos:s.pos+n]...)
	} else {
		s.out = appendQuoted(s.out, value)
	}
	s.pos += n
	return value, true
}

func (s *canonicalizer) array(depth int) bool {
	s.pos++
	s.out = append(s.out, '[')
	for first := true; !s.take(']'); first = false {
		if !first && !s.separator(',') || !s.value(depth) {
			return false
		}
	}
	s.out = append(s.out, ']')
	return true
}

func (s *canonicalizer) separator(c byte) bool {
	s.out = append(s.out, c)
	s.omittedSpaces++
	return s.take(c)
}

func (s *canonicalizer) object(depth int) bool {
	s.pos++
	s.out = append(s.out, '{')
	base, inOrder := len(s.open), true
	for first := true; !s.take('}'); first = false {
		if !first && !s.separator(',') || s.peek() != '"' {
			return false
		}
		m := member{start: len(s.out), firstAnchor: len(s.anchors)}
		s.anchor()
		key, ok := s.text()
		if !ok || !s.separator(':') || !s.value(depth) {
			return false
		}
		m.key, m.end, m.endAnchor = key, len(s.out), len(s.anchors)
		inOrder = inOrder && (first || compareKeys(s.open[len(s.open)-1], m) < 0)
		s.open = append(s.open, m)
	}
	if !inOrder {
		s.reorder(s.open[base:])
	}
	clear(s.open[base:])
	s.open = s.open[:base]
	s.out = append(s.out, '}')
	return true
}

// reorder sorts the members at the end of out into jsonb's order. Of members with equal
// keys it keeps the last.
func (s *canonicalizer) reorder(members []member) {
	start := members[0].start
	s.scratch = append(s.scratch[:0], s.out[start:]...)
	s.out = s.out[:start]
	slices.SortFunc(members, func(a, b member) int {
		if order := compareKeys(a, b); order != 0 {
			return order
		}
		return cmp.Compare(a.start, b.start)
	})
	for i, m := range members {
		if i+1 < len(members) && bytes.Equal(m.key, members[i+1].key) {
			continue
		}
		if len(s.out) > start {
			s.out = append(s.out, ',')
		}
		for i := m.firstAnchor; i < m.endAnchor; i++ {
			s.anchors[i].canonical += int32(len(s.out) - m.start)
		}
		s.out = append(s.out, s.scratch[m.start-start:m.end-start]...)
	}
}

// next consumes c if c is the very next byte, without skipping white space.
func (s *canonicalizer) next(c byte) bool {
	if s.pos == len(s.src) || s.src[s.pos] != c {
		return false
	}
	s.pos++
	return true
}

func (s *canonicalizer) digits() []byte {
	start := s.pos
	for s.pos < len(s.src) && s.src[s.pos]-'0' <= 9 {
		s.pos++
	}
	return s.src[start:s.pos]
}

func (s *canonicalizer) number() bool {
	negative := s.next('-')
	whole := s.digits()
	if len(whole) == 0 || len(whole) > 1 && whole[0] == '0' {
		return false
	}
	var fraction []byte
	if s.next('.') {
		if fraction = s.digits(); len(fraction) == 0 {
			return false
		}
	}
	exponent, ok := s.exponent()
	if !ok || len(whole)+exponent > maxWholeDigits || len(fraction)-exponent > maxScale {
		return false
	}
	if exponent != 0 {
		whole, fraction = shift(whole, fraction, exponent)
	}
	// The numeric type has no negative zero.
	if negative && (whole[0] != '0' || len(bytes.TrimLeft(fraction, "0")) > 0) {
		s.out = append(s.out, '-')
	}
	s.out = append(s.out, whole...)
	if len(fraction) > 0 {
		s.out = append(append(s.out, '.'), fraction...)
	}
	return true
}

func (s *canonicalizer) exponent() (exponent int, ok bool) {
	if !s.next('e') && !s.next('E') {
		return 0, true
	}
	negative := !s.next('+') && s.next('-')
	size, err := strconv.Atoi(string(s.digits()))
	if err != nil || size > s.growth {
		return 0, false
	}
	s.growth -= size
	if negative {
		return -size, true
	}
	return size, true
}

// shift moves a number's decimal point to the right, or to the left if by is negative.
// Trailing zeros stay, as they do in the server's numeric type.
func shift(whole, fraction []byte, by int) (newWhole, newFraction []byte) {
	zeros := func(n int) []byte { return bytes.Repeat([]byte{'0'}, max(n, 0)) }
	lead := zeros(1 - len(whole) - by)
	digits := slices.Concat(lead, whole, fraction, zeros(by-len(fraction)))
	point := len(lead) + len(whole) + by
	newWhole = digits[:point]
	for len(newWhole) > 1 && newWhole[0] == '0' {
		newWhole = newWhole[1:]
	}
	return newWhole, digits[point:]
}
