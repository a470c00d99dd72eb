package jsonb

import (
	"bytes"
	"encoding/base64"

	"github.com/oneq-go/queue/driver"
)

// Decoder turns the message and headers columns back into messages. The zero value
// is ready to use. It is not safe for concurrent use.
type Decoder struct {
	// compact is a buffer for a message's canonical text.
	compact []byte
}

// Decode takes the two columns as the server spells them, and may keep them.
func (d *Decoder) Decode(message, headers []byte) driver.Message {
	m := driver.Message{Body: message}
	for key, value := range members(headers) {
		switch string(key) {
		case "":
			// No sender could pass an empty key on.
		case bodyHeader:
			if body, ok := d.restore(message, value); ok {
				m.Body = body
			}
		case PriorityHeader:
			// The names are those of rankSQL, and as exact.
			for p := driver.Lowest; p <= driver.Critical; p++ {
				if string(value) == p.String() {
					m.Priority = p
				}
			}
		default:
			if m.Headers == nil {
				m.Headers = map[string]string{}
			}
			m.Headers[string(key)] = string(value)
		}
	}
	return m
}

// restore returns the body that a bodyHeader stands for, unless it is of an
// unknown form or was written for another message.
func (d *Decoder) restore(message, header []byte) (body []byte, ok bool) {
	var buf [32]byte
	if bytes.HasPrefix(header, []byte(jsonForm)) {
		d.compact = appendWithSpacing(d.compact[:0], message, "")
		patch, found := bytes.CutPrefix(header, appendPrefix(buf[:0], jsonForm, d.compact))
		if !found {
			return nil, false
		}
		return applyPatch(patch, d.compact)
	}
	if !bytes.HasPrefix(message, []byte(`"`)) {
		return nil, false
	}
	body, _, ok = unquote(message)
	if bytes.Equal(header, appendPrefix(buf[:0], base64Form, message)) {
		body, err := base64.StdEncoding.AppendDecode(nil, body)
		return body, ok && err == nil
	}
	return body, ok && bytes.Equal(header, appendPrefix(buf[:0], textForm, message))
}
