package postgres

import (
	"bytes"
	"encoding/base64"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/oneq-go/queue/driver"
)

// decoder scans rows that start with msg_id, read_ct, enqueued_at, vt, message
// and headers. It accepts whatever another program can have put in them: a row
// that failed here would fail every read that it is part of.
type decoder struct {
	salt uint64
	dest []any

	id, readCount    int64
	enqueuedAt, vt   pgtype.Timestamptz
	message, headers []byte
	// compact is room for a message's compact spelling.
	compact []byte
}

// newDecoder takes the destinations of any further columns.
func (t *table) newDecoder(more ...any) *decoder {
	d := &decoder{salt: t.salt}
	d.dest = append([]any{&d.id, &d.readCount, &d.enqueuedAt, &d.vt, &d.message, &d.headers}, more...)
	return d
}

func (d *decoder) scan(r row) (driver.Message, error) {
	if err := r.Scan(d.dest...); err != nil {
		return driver.Message{}, err
	}
	m := d.decode(d.message, d.headers)
	// The enqueue time tells this row from one that had its ID before a Drop.
	m.Lease = driver.Lease{ID: d.id, ReadCount: int(d.readCount), Token: uint64(rawTime(d.enqueuedAt)) ^ d.salt}
	m.EnqueuedAt, m.VisibleAt = timeOf(d.enqueuedAt), timeOf(d.vt)
	return m, nil
}

// rawTime returns the number that the server stores for a time.
func rawTime(t pgtype.Timestamptz) int64 {
	const epoch = 946_684_800_000_000 // The year 2000, in Unix microseconds.
	switch t.InfinityModifier {
	case pgtype.Infinity:
		return math.MaxInt64
	case pgtype.NegativeInfinity:
		return math.MinInt64
	}
	return t.Time.UnixMicro() - epoch
}

// The times that JSON can express in every zone.
var (
	earliest = time.Date(1, 1, 2, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
)

// timeOf turns NULL into the zero time, and keeps other times, the infinities
// included, from earliest to latest.
func timeOf(t pgtype.Timestamptz) time.Time {
	switch {
	case !t.Valid:
		return time.Time{}
	case t.InfinityModifier == pgtype.Infinity, t.InfinityModifier == pgtype.Finite && t.Time.After(latest):
		return latest
	case t.InfinityModifier == pgtype.NegativeInfinity, t.Time.Before(earliest):
		return earliest
	}
	return t.Time
}

// decode takes the two columns as the server spells them, and may keep them.
func (d *decoder) decode(message, headers []byte) driver.Message {
	m := driver.Message{Body: message}
	for key, value := range members(headers) {
		switch string(key) {
		case "":
			// No sender could pass an empty key on.
		case bodyHeader:
			if body, ok := d.restore(message, value); ok {
				m.Body = body
			}
		case priorityHeader:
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
func (d *decoder) restore(message, header []byte) (body []byte, ok bool) {
	var buf [32]byte
	if bytes.HasPrefix(header, []byte(jsonForm)) {
		d.compact = appendRespaced(d.compact[:0], message, "")
		patch, found := bytes.CutPrefix(header, appendMark(buf[:0], jsonForm, d.compact))
		if !found {
			return nil, false
		}
		return applyPatch(patch, d.compact)
	}
	if !bytes.HasPrefix(message, []byte(`"`)) {
		return nil, false
	}
	body, _, ok = unquote(message)
	if bytes.Equal(header, appendMark(buf[:0], base64Form, message)) {
		body, err := base64.StdEncoding.AppendDecode(nil, body)
		return body, ok && err == nil
	}
	return body, ok && bytes.Equal(header, appendMark(buf[:0], textForm, message))
}
