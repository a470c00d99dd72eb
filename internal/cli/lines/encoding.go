package lines

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// ErrEncoding says that the input began as UTF-16 or UTF-32, but has an invalid character.
var ErrEncoding = errors.New("the input is UTF-16 or UTF-32, but a character is broken or cut short")

// anyASCII stands, in a signature, for a printable ASCII character or a tab.
const anyASCII = '?'

// encodings are tried in order, because UTF-32LE's byte order mark starts with UTF-16LE's.
var encodings = []struct {
	signature string
	// bom says that the signature is a byte order mark, which is removed from the text.
	bom   bool
	width int
	order binary.ByteOrder
}{
	{"\xef\xbb\xbf", true, 1, nil},
	{"\xff\xfe\x00\x00", true, 4, binary.LittleEndian},
	{"\x00\x00\xfe\xff", true, 4, binary.BigEndian},
	{"\xff\xfe", true, 2, binary.LittleEndian},
	{"\xfe\xff", true, 2, binary.BigEndian},
	{"?\x00?\x00", false, 2, binary.LittleEndian},
	{"\x00?\x00?", false, 2, binary.BigEndian},
}

// decode returns the source's text without a byte order mark. It avoids
// unicode.BOMOverride for two reasons: that waits for three bytes, which would stall
// on a first line of one letter, and it replaces invalid UTF-8 after a mark.
func decode(source io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReaderSize(&stickyReader{source: source}, bufferSize)
	for _, e := range encodings {
		if !startsWith(raw, e.signature) {
			continue
		}
		if e.bom {
			if _, err := raw.Discard(len(e.signature)); err != nil {
				return raw, err
			}
		}
		if e.width == 1 {
			break
		}
		return bufio.NewReaderSize(transform.NewReader(raw, newStrictDecoder(e.width, e.order)), bufferSize), nil
	}
	return raw, nil
}

// startsWith reports whether the input starts with signature. It stops at the first
// byte that differs, so it never blocks for input that it does not need.
func startsWith(r *bufio.Reader, signature string) bool {
	for i, want := range []byte(signature) {
		head, err := r.Peek(i + 1)
		if err != nil {
			return false
		}
		c := head[i]
		if c != want && (want != anyASCII || (c != '\t' && (c < ' ' || c > '~'))) {
			return false
		}
	}
	return true
}

// stickyReader repeats its source's first error. Peek forgets an error once it
// has reported it, and a terminal gives its end of file only once.
type stickyReader struct {
	source io.Reader
	err    error
}

func (r *stickyReader) Read(p []byte) (n int, err error) {
	if r.err == nil {
		n, r.err = r.source.Read(p)
	}
	return n, r.err
}

// strictDecoder returns an error at an invalid character. The x/text decoders would
// substitute U+FFFD, and so silently change a message.
type strictDecoder struct {
	transform.Transformer
	width int
	order binary.ByteOrder
}

func newStrictDecoder(width int, order binary.ByteOrder) strictDecoder {
	little := order == binary.LittleEndian
	encoding := unicode.UTF16(unicode.Endianness(little), unicode.IgnoreBOM)
	if width == 4 {
		encoding = utf32.UTF32(utf32.Endianness(little), utf32.IgnoreBOM)
	}
	return strictDecoder{Transformer: encoding.NewDecoder(), width: width, order: order}
}

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	whole, broken := d.scan(src)
	nDst, nSrc, err = d.Transformer.Transform(dst, src[:whole], true)
	switch {
	case err != nil || whole == len(src):
		return nDst, nSrc, err
	case broken || atEOF:
		return nDst, nSrc, ErrEncoding
	}
	return nDst, nSrc, transform.ErrShortSrc
}

// scan returns how many bytes of src are whole characters, and whether what
// follows them is broken rather than incomplete.
func (d strictDecoder) scan(src []byte) (whole int, broken bool) {
	for len(src)-whole >= d.width {
		rest, size := src[whole:], d.width
		r := rune(d.order.Uint16(rest))
		switch {
		case d.width == 4:
			r = rune(d.order.Uint32(rest))
		case utf16.IsSurrogate(r) && len(rest) < 4:
			return whole, false
		case utf16.IsSurrogate(r):
			if r, size = utf16.DecodeRune(r, rune(d.order.Uint16(rest[2:]))), 4; r == utf8.RuneError {
				return whole, true
			}
		}
		if !utf8.ValidRune(r) {
			return whole, true
		}
		whole += size
	}
	return whole, false
}
