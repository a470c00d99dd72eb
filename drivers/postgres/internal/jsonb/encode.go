package jsonb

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

// The headers in which the driver stores values that pgmq has no column for.
const (
	// PriorityHeader holds the name of a priority other than normal.
	PriorityHeader = "oneq-priority"
	// bodyHeader says how to rebuild the body from the message column, if the body is not
	// simply that column's text. Its value starts with the result of appendPrefix.
	bodyHeader = "oneq-body"
	// groupedHeader marks a message that joined a group. The core's header with the group's
	// name would not do, because a dead letter has that too.
	groupedHeader = "oneq-grouped"
)

// GroupedSQL is true of a row whose message joined a group, and otherwise false.
const GroupedSQL = `(headers -> '` + groupedHeader + `' IS NOT NULL)`

// The forms of a body.
const (
	// jsonForm is JSON whose text jsonb changes. A patch follows the prefix.
	jsonForm = "json:"
	// textForm and base64Form are stored as a JSON string.
	textForm   = "text:"
	base64Form = "base64:"
)

// appendPrefix appends a form and the checksum of the message column's canonical text. The
// checksum keeps the header from being applied to a message that was edited, or that a
// client forwarded with oneq's headers and a new body.
func appendPrefix(dst []byte, form string, message []byte) []byte {
	return append(strconv.AppendUint(append(dst, form...), uint64(crc32.ChecksumIEEE(message)), 16), ':')
}

// Columns holds the messages of a request, column by column. Messages and Headers have one
// line of JSON for each message, which works because the JSON never has a raw line feed.
// The server splits lines faster than pgx builds an array. A message with no headers has
// an empty line. Delays are in milliseconds.
type Columns struct {
	Messages, Headers string
	Delays            []int64
}

// AnyVisible reports whether any of the messages has no delay.
func (c Columns) AnyVisible() bool { return slices.Contains(c.Delays, 0) }

// encoder holds the buffers for encoding one message after another.
type encoder struct {
	canonicalizer     canonicalizer
	messages, headers []byte
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (c *encoder) release() {
	const keep = 256 << 10
	if max(cap(c.messages), cap(c.headers), cap(c.canonicalizer.out), cap(c.canonicalizer.anchors)) <= keep {
		c.messages, c.headers = c.messages[:0], c.headers[:0]
		encoders.Put(c)
	}
}

// Encode converts messages to the values of their columns. With normalize, JSON bodies get
// no patch, and so come back as jsonb formats them.
func Encode(messages []driver.Outgoing, normalize bool) (Columns, error) {
	c := encoders.Get().(*encoder)
	defer c.release()
	delays := make([]int64, len(messages))
	for i, m := range messages {
		for _, key := range [...]string{PriorityHeader, bodyHeader, groupedHeader, noteHeader, foreignHeader} {
			if _, ok := m.Headers[key]; ok {
				return Columns{}, fmt.Errorf("%w: header %s is the Postgres driver's own", driver.ErrInvalid, key)
			}
		}
		if i > 0 {
			c.messages, c.headers = append(c.messages, '\n'), append(c.headers, '\n')
		}
		c.encode(m, normalize)
		delays[i] = m.Delay.Milliseconds()
	}
	return Columns{Messages: string(c.messages), Headers: string(c.headers), Delays: delays}, nil
}

// encode appends the JSON for the message and headers columns.
func (c *encoder) encode(m driver.Outgoing, normalize bool) {
	const bodyKey = `,"` + bodyHeader + `":"`
	h, start := c.headers, len(c.headers)
	canonical, isJSON := c.canonicalizer.canonicalize(m.Body)
	switch {
	case isJSON:
		if !normalize && !c.canonicalizer.unchanged(m.Body) {
			h = appendPrefix(append(h, bodyKey...), jsonForm, canonical)
			h = append(appendPatch(h, m.Body, canonical, c.canonicalizer.anchors), '"')
		}
	case utf8.Valid(m.Body) && bytes.IndexByte(m.Body, 0) < 0:
		canonical = appendQuoted(canonical[:0], m.Body)
		h = append(appendPrefix(append(h, bodyKey...), textForm, canonical), '"')
	default:
		canonical = append(base64.StdEncoding.AppendEncode(append(canonical[:0], '"'), m.Body), '"')
		h = append(appendPrefix(append(h, bodyKey...), base64Form, canonical), '"')
	}
	c.messages, c.canonicalizer.out = append(c.messages, canonical...), canonical
	if m.Priority != driver.Normal {
		h = appendQuoted(append(h, `,"`+PriorityHeader+`":`...), m.Priority.String())
	}
	if m.Group != "" {
		h = append(h, `,"`+groupedHeader+`":"1"`...)
	}
	for key, value := range m.Headers {
		h = appendQuoted(append(appendQuoted(append(h, ','), key), ':'), value)
	}
	if len(h) > start {
		h[start] = '{'
		h = append(h, '}')
	}
	c.headers = h
}
