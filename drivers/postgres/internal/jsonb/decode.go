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
	// Grouped says that the message last decoded joined a group.
	Grouped bool
}

// Decode builds the body, headers, priority and note of the message with the given ID from
// the server's text of the two columns. The result may share memory with message. Decode
// never fails, because other programs may have written any JSON.
func (d *Decoder) Decode(id int64, message, headers []byte) driver.Message {
	m := driver.Message{Body: message}
	d.Grouped = false
	for key, value := range members(headers) {
		switch string(key) {
		case "":
			// Drop a header with an empty name, which another program may have stored. Send
			// refuses such a header, so the message could not be forwarded with it.
		case foreignHeader:
			// These headers were not an object, and so read as none.
		case groupedHeader:
			d.Grouped = true
		case noteHeader:
			m.Note = parseNote(id, string(value))
		case bodyHeader:
			if body, ok := d.restore(message, value); ok {
				m.Body = body
			}
		case PriorityHeader:
			// The names must match exactly, as they do in the read index.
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

// restore rebuilds the body that a bodyHeader describes. ok is false if the header has an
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
