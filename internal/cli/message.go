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
	Body       *string           `json:"body,omitempty"`
	BodyBase64 []byte            `json:"body_base64,omitempty"`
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
		Headers:    headersObject(m),
	}
	if f := m.Failure; f != nil {
		r.Failure = &failureRecord{Queue: f.Queue, ID: f.ID, Attempts: f.Attempts, Error: f.Error, FailedAt: jsonTime(f.FailedAt)}
	}
	if utf8.Valid(m.Body) {
		r.Body = new(string(m.Body))
	} else {
		r.BodyBase64 = m.Body
	}
	return r
}

// headersObject returns headers whose JSON is an object even if there are none.
func headersObject(m queue.Message) map[string]string {
	if m.Headers == nil {
		return map[string]string{}
	}
	return m.Headers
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
	{">READS", func(m queue.Message) string { return strconv.Itoa(m.ReadCount) }},
	{"PRIORITY", func(m queue.Message) string { return m.Priority.String() }},
	{"VISIBLE AT", func(m queue.Message) string {
		if m.Receipt != (queue.Receipt{}) || !m.ArchivedAt.IsZero() {
			return ""
		}
		return formatTime(m.VisibleAt)
	}},
	{"ARCHIVED AT", func(m queue.Message) string {
		if m.ArchivedAt.IsZero() {
			return ""
		}
		return formatTime(m.ArchivedAt)
	}},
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
	{"BODY", func(m queue.Message) string {
		// Cut the bytes first, so that a large body is not processed in full. A character
		// has at most four bytes, so enough remain.
		head := string(m.Body[:min(len(m.Body), 8*cellWidth)])
		if short := truncate(head, cellWidth); short != string(m.Body) {
			return short + " (" + count(int64(len(m.Body)), "byte") + ")"
		}
		return head
	}},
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
