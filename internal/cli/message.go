package cli

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/oneq-go/queue"
)

// cellWidth is how many columns of a body, of the headers or of an error a table
// shows. --json shows them in full.
const cellWidth = 120

type messageRecord struct {
	ID         int64             `json:"id"`
	Receipt    string            `json:"receipt,omitempty"`
	ReadCount  int               `json:"read_count"`
	EnqueuedAt time.Time         `json:"enqueued_at"`
	VisibleAt  time.Time         `json:"visible_at"`
	ArchivedAt time.Time         `json:"archived_at,omitzero"`
	Priority   queue.Priority    `json:"priority"`
	Headers    map[string]string `json:"headers"`
	Failure    *failureRecord    `json:"failure,omitempty"`
	State      queue.State       `json:"state"`
	LastError  string            `json:"last_error,omitempty"`
	ExpiresAt  time.Time         `json:"expires_at,omitzero"`
	Key        string            `json:"key,omitempty"`
	Group      string            `json:"group,omitempty"`
	bodyRecord
}

// bodyRecord holds a body as text if it is UTF-8, and otherwise in base64.
type bodyRecord struct {
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"body_base64,omitempty"`
}

func newBodyRecord(body []byte) bodyRecord {
	if utf8.Valid(body) {
		return bodyRecord{Body: new(string(body))}
	}
	return bodyRecord{BodyBase64: body}
}

type failureRecord struct {
	Queue    string    `json:"queue_name"`
	ID       int64     `json:"id"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`
	FailedAt time.Time `json:"failed_at"`
}

func newMessageRecord(m queue.Message) messageRecord {
	r := messageRecord{
		ID:         m.ID,
		Receipt:    m.Receipt.String(),
		ReadCount:  m.ReadCount,
		EnqueuedAt: jsonTime(m.EnqueuedAt),
		VisibleAt:  jsonTime(m.VisibleAt),
		ArchivedAt: jsonTime(m.ArchivedAt),
		Priority:   m.Priority,
		Headers:    headersObject(m.Headers),
		State:      m.State,
		LastError:  m.LastError,
		ExpiresAt:  jsonTime(m.ExpiresAt),
		Key:        m.Key,
		Group:      m.Group,
		bodyRecord: newBodyRecord(m.Body),
	}
	if f := m.Failure; f != nil {
		r.Failure = &failureRecord{Queue: f.Queue, ID: f.ID, Attempts: f.Attempts, Error: f.Error, FailedAt: jsonTime(f.FailedAt)}
	}
	return r
}

// headersObject returns headers whose JSON is an object even if there are none.
func headersObject(headers map[string]string) map[string]string {
	if headers == nil {
		return map[string]string{}
	}
	return headers
}

// messageColumn is a column that is shown if any message has a cell for it.
type messageColumn struct {
	heading string
	cell    func(queue.Message) string
}

var messageColumns = []messageColumn{
	{">ID", func(m queue.Message) string { return strconv.FormatInt(m.ID, 10) }},
	{">ORIGINAL ID", func(m queue.Message) string {
		if m.Failure == nil {
			return ""
		}
		return strconv.FormatInt(m.Failure.ID, 10)
	}},
	{"FROM", func(m queue.Message) string {
		if m.Failure == nil {
			return ""
		}
		return truncate(m.Failure.Queue, cellWidth)
	}},
	{"RECEIPT", func(m queue.Message) string { return m.Receipt.String() }},
	{"STATE", func(m queue.Message) string {
		if m.Receipt != (queue.Receipt{}) || m.State == queue.Archived {
			return ""
		}
		return string(m.State)
	}},
	{">READS", func(m queue.Message) string { return strconv.Itoa(m.ReadCount) }},
	{"PRIORITY", func(m queue.Message) string { return m.Priority.String() }},
	{"VISIBLE AT", func(m queue.Message) string {
		if m.Receipt != (queue.Receipt{}) || !m.ArchivedAt.IsZero() {
			return ""
		}
		return formatTime(m.VisibleAt)
	}},
	{"ARCHIVED AT", func(m queue.Message) string { return formatOptionalTime(m.ArchivedAt) }},
	{"EXPIRES AT", func(m queue.Message) string { return formatOptionalTime(m.ExpiresAt) }},
	{"KEY", func(m queue.Message) string { return truncate(m.Key, cellWidth) }},
	{"GROUP", func(m queue.Message) string { return truncate(m.Group, cellWidth) }},
	{"HEADERS", func(m queue.Message) string {
		var pairs []string
		for _, key := range slices.Sorted(maps.Keys(m.Headers)) {
			pairs = append(pairs, key+"="+m.Headers[key])
		}
		return truncate(strings.Join(pairs, " "), cellWidth)
	}},
	{"FAILURE", func(m queue.Message) string {
		if m.Failure == nil {
			return ""
		}
		return truncate(m.Failure.Error, cellWidth)
	}},
	{"LAST ERROR", func(m queue.Message) string { return truncate(errorApartFromFailure(m), cellWidth) }},
	{"BODY", func(m queue.Message) string { return bodyCell(m.Body) }},
}

// errorApartFromFailure returns a message's last error, unless that only repeats why it is a dead letter.
func errorApartFromFailure(m queue.Message) string {
	if m.Failure != nil && strings.HasPrefix(m.Failure.Error, strings.TrimSuffix(m.LastError, "…")) {
		return ""
	}
	return m.LastError
}

func bodyCell(body []byte) string {
	// Cut the bytes first, so that a large body is not processed in full. A character
	// has at most four bytes, so enough remain.
	head := string(body[:min(len(body), 8*cellWidth)])
	if short := truncate(head, cellWidth); short != string(body) {
		return short + " (" + count(int64(len(body)), "byte") + ")"
	}
	return head
}

// row is a record that is printed only in a table, never as JSON.
type row []string

func (r row) cells() []string { return r }

func (a *app) printMessages(messages []queue.Message) error {
	if a.json {
		records := make([]messageRecord, len(messages))
		for i, m := range messages {
			records[i] = newMessageRecord(m)
		}
		return printJSONLines(a.stdout, records)
	}
	var columns layout
	rows := make([]row, len(messages))
	for _, column := range messageColumns {
		if slices.ContainsFunc(messages, func(m queue.Message) bool { return column.cell(m) != "" }) {
			columns = append(columns, column.heading)
			for i, m := range messages {
				rows[i] = append(rows[i], column.cell(m))
			}
		}
	}
	if slices.ContainsFunc(messages, func(m queue.Message) bool { return m.Failure != nil }) {
		// A heading of just "ID" could be mistaken for the ID that the message had in its
		// original queue.
		columns[0] = ">DEAD LETTER ID"
	}
	return printRecords(a, columns, rows)
}
