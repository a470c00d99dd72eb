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
	// not simply its text. It starts with a mark.
	bodyHeader = "oneq-body"
)

// The forms of a body.
const (
	// jsonForm is JSON that jsonb spells differently. Its exact text follows the mark.
	jsonForm = "json:"
	// textForm and base64Form are stored as a JSON string.
	textForm   = "text:"
	base64Form = "base64:"
)

// appendMark appends a form and the checksum of the message column's text. That
// keeps the header from applying to a message that was edited, or that a client
// forwarded with our headers and a new body.
func appendMark(dst []byte, form string, message []byte) []byte {
	return append(strconv.AppendUint(append(dst, form...), uint64(crc32.ChecksumIEEE(message)), 16), ':')
}

// columns are messages as the arrays that insertSQL's relation is made from.
type columns struct {
	messages, headers []string
	delays            []int64
}

func (c columns) anyVisible() bool { return slices.Contains(c.delays, 0) }

// encoder holds the buffers for encoding one message after another.
type encoder struct {
	speller speller
	buf     []byte
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (c *encoder) release() {
	const keep = 256 << 10
	if cap(c.buf) <= keep && cap(c.speller.out) <= keep {
		encoders.Put(c)
	}
}

func encodeAll(messages []driver.Outgoing, normalize bool) (columns, error) {
	n := len(messages)
	cols := columns{messages: make([]string, n), headers: make([]string, n), delays: make([]int64, n)}
	c := encoders.Get().(*encoder)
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
// to store, the latter is empty.
func (c *encoder) encode(m driver.Outgoing, normalize bool) (message, headers string) {
	const bodyKey = `,"` + bodyHeader + `":"`
	h := c.buf[:0]
	spelt, isJSON := c.speller.spell(m.Body)
	switch {
	case isJSON:
		if !normalize && !bytes.Equal(spelt, m.Body) {
			h = append(appendEscaped(appendMark(append(h, bodyKey...), jsonForm, spelt), m.Body), '"')
		}
	case utf8.Valid(m.Body) && bytes.IndexByte(m.Body, 0) < 0:
		spelt = appendQuoted(spelt[:0], m.Body)
		h = append(appendMark(append(h, bodyKey...), textForm, spelt), '"')
	default:
		spelt = append(base64.StdEncoding.AppendEncode(append(spelt[:0], '"'), m.Body), '"')
		h = append(appendMark(append(h, bodyKey...), base64Form, spelt), '"')
	}
	message, c.speller.out = string(spelt), spelt
	if m.Priority != driver.Normal {
		h = appendQuoted(append(h, `,"`+priorityHeader+`":`...), m.Priority.String())
	}
	for key, value := range m.Headers {
		h = appendQuoted(append(appendQuoted(append(h, ','), key), ':'), value)
	}
	if len(h) == 0 {
		return message, ""
	}
	h[0] = '{'
	h = append(h, '}')
	c.buf = h
	return message, string(h)
}
