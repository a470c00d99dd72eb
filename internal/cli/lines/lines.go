// Package lines reads text one line at a time, in bounded memory. It accepts the
// encodings and line endings that common editors produce.
package lines

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// ErrTooLong says that a line is over the reader's limit.
var ErrTooLong = errors.New("the line is too long")

const bufferSize = 64 << 10

// Line is a line that is not blank, without its ending.
type Line struct {
	// Number counts from one, and counts blank lines too, as an editor does.
	Number int64
	Text   []byte
}

// Reader splits its input into lines. UTF-16 and UTF-32 become UTF-8; any other
// bytes pass through unchanged.
type Reader struct {
	source io.Reader
	text   *bufio.Reader
	limit  int
	number int64
	err    error
}

// NewReader returns a Reader of lines of up to limit bytes.
func NewReader(source io.Reader, limit int) *Reader {
	return &Reader{source: source, limit: limit}
}

// Next returns the next line that holds more than spaces and tabs, as soon as
// its ending has arrived. The text is the caller's to keep. At the end the
// error is io.EOF. With any other error the Line has only the number of the line
// that failed, and every later call fails the same way.
func (r *Reader) Next() (Line, error) {
	if r.text == nil {
		r.text, r.err = decode(r.source)
		r.number = 1
	}
	for r.err == nil {
		text, err := r.readLine()
		if r.err = err; err != nil && err != io.EOF { //nolint:errorlint // A Reader returns io.EOF bare.
			break
		}
		r.number++
		if len(bytes.TrimLeft(text, " \t")) > 0 {
			return Line{Number: r.number - 1, Text: text}, nil
		}
	}
	return Line{Number: r.number}, r.err
}

func (r *Reader) readLine() ([]byte, error) {
	var line []byte
	for {
		part, err := r.text.ReadSlice('\n')
		line = append(line, part...)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			if len(line) > r.limit+len("\r") {
				return nil, ErrTooLong
			}
			continue
		case err == io.EOF && r.number == 1 && bytes.IndexByte(line, '\r') >= 0:
			// The input has no LF at all, so treat CR as the line ending, as Excel for Mac writes it.
			r.text = bufio.NewReader(bytes.NewReader(bytes.ReplaceAll(line, []byte("\r"), []byte("\n"))))
			return r.readLine()
		}
		// A file that was converted to CRLF twice has two CRs on each line.
		line = bytes.TrimRight(line, "\r\n")
		if len(line) > r.limit {
			return nil, ErrTooLong
		}
		return line, err
	}
}
