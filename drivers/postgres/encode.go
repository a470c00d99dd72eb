package postgres

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/oneq-go/queue/driver"
)

// The headers in which the driver keeps what pgmq has no column for.
const (
	// priorityHeader holds the name of a priority other than normal.
	priorityHeader = "oneq-priority"
	// bodyHeader says how to get the body from the message column, where that is
	// not simply its text. It starts with one of the forms below.
	bodyHeader = "oneq-body"
)

const (
	// jsonForm precedes the exact text of a JSON body.
	jsonForm = "json:"
	// textForm and base64Form precede the checksum of a body that is stored as a
	// JSON string.
	textForm   = "text:"
	base64Form = "base64:"
)

// appendMark ties a form to one body, so that it does not apply to another that
// a client forwards with the same headers.
func appendMark(dst []byte, form string, body []byte) []byte {
	return strconv.AppendUint(append(dst, form...), uint64(crc32.ChecksumIEEE(body)), 16)
}

// columns are messages as the arrays that insertSQL's relation is made from.
type columns struct {
	messages, headers []string
	delays            []int64
}

func (c columns) anyVisible() bool { return slices.Contains(c.delays, 0) }

// codec holds the buffers for encoding or decoding one message after another.
type codec struct {
	speller speller
	buf     []byte
}

var codecs = sync.Pool{New: func() any { return new(codec) }}

func (c *codec) release() {
	const keep = 256 << 10
	if cap(c.buf) <= keep && cap(c.speller.out) <= keep {
		codecs.Put(c)
	}
}

func encodeAll(messages []driver.Outgoing, normalize bool) (columns, error) {
	n := len(messages)
	cols := columns{messages: make([]string, n), headers: make([]string, n), delays: make([]int64, n)}
	c := codecs.Get().(*codec)
	defer c.release()
	for i, m := range messages {
		for _, key := range [...]string{priorityHeader, bodyHeader} {
			if _, ok := m.Headers[key]; ok {
				return columns{}, fmt.Errorf("%w: header %s is the Postgres driver's own", driver.ErrInvalid, key)
			}
		}
		cols.messages[i], cols.headers[i] = c.encode(m, normalize)
		cols.delays[i] = m.Delay.Milliseconds()
	}
	return cols, nil
}

// encode returns the JSON for the message and headers columns. With no header
// to store, the latter is null.
func (c *codec) encode(m driver.Outgoing, normalize bool) (message, headers string) {
	const bodyKey = `,"` + bodyHeader + `":"`
	h := c.buf[:0]
	spelt, isJSON := c.speller.spell(m.Body)
	switch {
	case isJSON:
		message = string(spelt)
		if !normalize && !bytes.Equal(spelt, m.Body) {
			h = append(appendEscaped(append(h, bodyKey+jsonForm...), m.Body), '"')
		}
	case utf8.Valid(m.Body) && bytes.IndexByte(m.Body, 0) < 0:
		h = appendQuoted(h, m.Body)
		message = string(h)
		h = append(appendMark(append(h[:0], bodyKey...), textForm, m.Body), '"')
	default:
		h = append(base64.StdEncoding.AppendEncode(append(h, '"'), m.Body), '"')
		message = string(h)
		h = append(appendMark(append(h[:0], bodyKey...), base64Form, m.Body), '"')
	}
	if m.Priority != driver.Normal {
		h = appendQuoted(append(h, `,"`+priorityHeader+`":`...), m.Priority.String())
	}
	for key, value := range m.Headers {
		h = appendQuoted(append(appendQuoted(append(h, ','), key), ':'), value)
	}
	if len(h) == 0 {
		return message, "null"
	}
	h[0] = '{'
	c.buf = append(h, '}')
	return message, string(c.buf)
}
