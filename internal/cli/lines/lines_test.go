package lines

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"unicode/utf8"

	"go.uber.org/goleak"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var marked = map[string]encoding.Encoding{
	"UTF-8":    unicode.UTF8BOM,
	"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	"UTF-32LE": utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
	"UTF-32BE": utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
}

func encode(t *testing.T, e encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := e.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// readAll returns each line as NUMBER:TEXT, and the failed line's number.
func readAll(source io.Reader, limit int) (got []string, failed int64, err error) {
	r := NewReader(source, limit)
	for {
		line, err := r.Next()
		if errors.Is(err, io.EOF) {
			return got, 0, nil
		} else if err != nil {
			return got, line.Number, err
		}
		got = append(got, fmt.Sprintf("%d:%s", line.Number, line.Text))
	}
}

func TestEveryWayOfSavingGivesTheSameLines(t *testing.T) {
	const text = "one\n\n  två 😀\uFFFD \n \t\nਊ\n"
	want := []string{"1:one", "3:  två 😀\uFFFD ", "5:ਊ"}
	encodings := map[string]encoding.Encoding{
		"plain":         encoding.Nop,
		"bare UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"bare UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	}
	for name, e := range marked {
		encodings[name] = e
	}
	for name, e := range encodings {
		for _, ending := range []string{"\n", "\r\n", "\r\r\n", "\r"} {
			saved := strings.ReplaceAll(text, "\n", ending)
			for _, saved := range []string{saved, strings.TrimSuffix(saved, ending)} {
				got, _, err := readAll(iotest.OneByteReader(strings.NewReader(encode(t, e, saved))), 100)
				if err != nil || !slices.Equal(got, want) {
					t.Errorf("%s of %q: got %q, %v", name, saved, got, err)
				}
			}
		}
	}
}

func TestOtherBytesPassUnchanged(t *testing.T) {
	for _, text := range []string{"caf\xe9", "a\x00b", "a\rb", "\xff", "\xef\xbb", "x\uFEFF"} {
		for _, mark := range []string{"", "\uFEFF"} {
			got, _, err := readAll(strings.NewReader(mark+text+"\n"), 100)
			if err != nil || !slices.Equal(got, []string{"1:" + text}) {
				t.Errorf("%q: got %q, %v", mark+text, got, err)
			}
		}
	}
}

func TestAFailureNamesItsLineAndYieldsNoPartOfIt(t *testing.T) {
	errDisk := errors.New("disk")
	for name, tc := range map[string]struct {
		source io.Reader
		want   error
	}{
		"over the limit":   {strings.NewReader("a\n123456\nb\n"), ErrTooLong},
		"lone surrogate":   {strings.NewReader("\xff\xfea\x00\n\x00\x00\xd8b\x00\n\x00"), ErrEncoding},
		"half a character": {strings.NewReader("\xff\xfea\x00\n\x00b\x00c"), ErrEncoding},
		"past Unicode":     {strings.NewReader("\xff\xfe\x00\x00a\x00\x00\x00\n\x00\x00\x00\x00\x00\x11\x00"), ErrEncoding},
		"read error":       {io.MultiReader(strings.NewReader("a\nb"), iotest.ErrReader(errDisk)), errDisk},
	} {
		got, failed, err := readAll(tc.source, 5)
		if !slices.Equal(got, []string{"1:a"}) || failed != 2 || !errors.Is(err, tc.want) {
			t.Errorf("%s: got %q, then line %d: %v", name, got, failed, err)
		}
	}
}

func TestALineAtTheLimitIsAccepted(t *testing.T) {
	for _, limit := range []int{bufferSize - 1, bufferSize, 2 * bufferSize} {
		text := strings.Repeat("x", limit)
		got, _, err := readAll(strings.NewReader(text+"\r\n"), limit)
		if err != nil || !slices.Equal(got, []string{"1:" + text}) {
			t.Errorf("limit %d: got %d lines, %v", limit, len(got), err)
		}
	}
}

// endless repeats a text for ever, and counts what was taken.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.text[(e.read+i)%len(e.text)]
	}
	e.read += len(p)
	return len(p), nil
}

func TestALineWithNoEndIsRefusedAtTheLimit(t *testing.T) {
	const limit = 1 << 20
	for _, text := range []string{"x", "\x00", "\r", " "} {
		source := &endless{text: text}
		if _, _, err := readAll(source, limit); !errors.Is(err, ErrTooLong) || source.read > limit+2*bufferSize {
			t.Errorf("%q: %v after %d bytes", text, err, source.read)
		}
	}
}

func TestALineIsHandedOverWhileTheInputPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		defer w.Close()
		ctx, cancel := context.WithCancel(t.Context())
		b := NewBatcher(ctx, NewReader(r, 100), 10, 100)
		defer b.Close()
		fmt.Fprint(w, "a\n")
		if batch, _, err := b.Next(); err != nil || len(batch) != 1 || string(batch[0].Text) != "a" {
			t.Fatalf("got %v, %v", batch, err)
		}
		cancel()
		if _, failed, err := b.Next(); failed != 2 || !errors.Is(err, context.Canceled) {
			t.Fatalf("after cancelling: line %d, %v", failed, err)
		}
	})
}

func TestReadingAheadStopsAtAFullBatch(t *testing.T) {
	for _, tc := range []struct{ maxLines, maxBytes, want int }{{10, 1000, 10}, {1000, 20, 5}} {
		synctest.Test(t, func(t *testing.T) {
			b := NewBatcher(t.Context(), NewReader(&endless{text: "four\n"}, 100), tc.maxLines, tc.maxBytes)
			defer b.Close()
			for i := range 3 {
				synctest.Wait()
				batch, _, err := b.Next()
				if err != nil || len(batch) != tc.want || batch[0].Number != int64(i*tc.want+1) {
					t.Fatalf("%+v: batch %d is %v, %v", tc, i, batch, err)
				}
			}
		})
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{"", "a\r\n\nb", "a\rb\r", "\xff\xfe=\xd8\x00\xde\n\x00", "\xef\xbb\xbf😀\n", "a\x00b\x00\n", "\xfe\xff\xd8"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 64
		got, failed, err := readAll(bytes.NewReader(data), limit)
		for _, line := range got {
			if _, text, _ := strings.Cut(line, ":"); len(text) > limit || strings.Trim(text, " \t") == "" || strings.Contains(text, "\n") {
				t.Fatalf("got the line %q", line)
			}
		}
		slow, slowFailed, slowErr := readAll(iotest.OneByteReader(bytes.NewReader(data)), limit)
		if !slices.Equal(got, slow) || failed != slowFailed || !errors.Is(slowErr, err) {
			t.Fatalf("at once: %q, %v; a byte at a time: %q, %v", got, err, slow, slowErr)
		}
		if !utf8.Valid(data) || len(data) > bufferSize/2 {
			return
		}
		// The letter keeps the text from looking like a signature itself.
		text := "é" + string(data)
		want, _, wantErr := readAll(strings.NewReader(text), limit)
		for name, e := range marked {
			if got, _, err := readAll(strings.NewReader(encode(t, e, text)), limit); !slices.Equal(got, want) || !errors.Is(err, wantErr) {
				t.Fatalf("%s: got %q, %v; want %q, %v", name, got, err, want, wantErr)
			}
		}
	})
}
