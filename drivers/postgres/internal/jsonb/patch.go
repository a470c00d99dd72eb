package jsonb

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf8"
)

// A patch turns the canonical text of a jsonb value back into the body that was sent, in
// far fewer bytes than a copy. It is a series of steps of the form
//
//	FROM,COUNT,SIZE:TEXT
//
// Each step copies COUNT bytes of the canonical text from offset FROM, and then appends
// the SIZE bytes of TEXT. The counts may total at most the length of the canonical text.
// So even with a forged header, a body is no longer than its row's text, which is what the
// driver measures to limit the size of a result.

// minCopy is the fewest matching bytes that are worth a step of their own.
const minCopy = 12

// anchor is a guess that a body and its canonical text match from these offsets on. A
// wrong anchor makes the patch longer, but never incorrect.
type anchor struct{ body, canonical int32 }

// appendPatch appends the patch for a body, escaped as the contents of a JSON string.
func appendPatch(dst, body, canonical []byte, anchors []anchor) []byte {
	// The current step copies count bytes from offset from. Its literal text starts at
	// body[done].
	var from, count, done int
	budget := len(canonical)
	for i, a := range anchors {
		if i+1 < len(anchors) && int(anchors[i+1].body) <= done {
			continue
		}
		at := max(done, int(a.body))
		source := min(max(at+int(a.canonical-a.body), 0), len(canonical))
		n := commonPrefixLen(body[at:], canonical[source:min(len(canonical), source+budget)])
		if n < minCopy {
			continue
		}
		if at > 0 {
			dst = appendStep(dst, from, count, body[done:at])
		}
		from, count, done, budget = source, n, at+n, budget-n
	}
	return appendStep(dst, from, count, body[done:])
}

func appendStep(dst []byte, from, count int, text []byte) []byte {
	dst = append(strconv.AppendInt(dst, int64(from), 10), ',')
	dst = append(strconv.AppendInt(dst, int64(count), 10), ',')
	dst = append(strconv.AppendInt(dst, int64(len(text)), 10), ':')
	return appendEscaped(dst, text)
}

// commonPrefixLen returns the length of the common prefix of a and b, rounded down to
// whole UTF-8 characters. A partial character would make a step's text invalid JSON.
func commonPrefixLen(a, b []byte) int {
	n, most := 0, min(len(a), len(b))
	for ; n+8 <= most; n += 8 {
		if diff := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); diff != 0 {
			n += bits.TrailingZeros64(diff) / 8
			break
		}
	}
	for n < most && a[n] == b[n] {
		n++
	}
	for n > 0 && n < len(a) && !utf8.RuneStart(a[n]) {
		n--
	}
	return n
}

// applyPatch rebuilds a body. ok is false if the patch is malformed or does not fit the
// canonical text.
func applyPatch(patch, canonical []byte) (body []byte, ok bool) {
	body = make([]byte, 0, len(canonical))
	budget := len(canonical)
	for len(patch) > 0 {
		from, rest := cutNumber(patch, ',')
		count, rest := cutNumber(rest, ',')
		size, rest := cutNumber(rest, ':')
		if min(from, count, size) < 0 || count > min(len(canonical)-from, budget) || size > len(rest) {
			return nil, false
		}
		body = append(append(body, canonical[from:from+count]...), rest[:size]...)
		patch, budget = rest[size:], budget-count
	}
	return body, len(body) > 0
}

// cutNumber parses a decimal number followed by the byte end, and returns the rest of src.
// n is negative if src does not start that way.
func cutNumber(src []byte, end byte) (n int, rest []byte) {
	const maxDigits = 9
	i := 0
	for ; i < min(len(src), maxDigits) && src[i]-'0' <= 9; i++ {
		n = 10*n + int(src[i]-'0')
	}
	if i == 0 || i == len(src) || src[i] != end {
		return -1, nil
	}
	return n, src[i+1:]
}
