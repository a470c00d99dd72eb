package jsonb

import (
	"strconv"
	"strings"

	"github.com/oneq-go/queue/driver"
)

const (
	// noteHeader holds a message's note as ID:READCOUNT:TEXT. The ID keeps the note from
	// being applied to another message, to which a client forwarded oneq's headers.
	noteHeader = "oneq-note"
	// foreignHeader keeps the former value of a headers column that was not an object, and
	// so could not take a note.
	foreignHeader = "oneq-headers"
)

// HasCurrentNoteSQL is true for a row whose note has the row's own read count.
const HasCurrentNoteSQL = `starts_with(headers ->> '` + noteHeader + `', msg_id::text || ':' || read_ct::text || ':')`

// WithNoteSQL returns an expression for a row's headers with a new note. Its arguments
// are expressions too.
func WithNoteSQL(readCount, text string) string {
	return `CASE coalesce(jsonb_typeof(headers), 'null') WHEN 'object' THEN headers WHEN 'null' THEN '{}'::jsonb
		ELSE jsonb_build_object('` + foreignHeader + `', headers) END
		|| jsonb_build_object('` + noteHeader + `', msg_id::text || ':' || (` + readCount + `)::text || ':' || ` + text + `)`
}

// parseNote returns nil if the header is malformed or belongs to another message.
func parseNote(id int64, header string) *driver.Note {
	rest, ours := strings.CutPrefix(header, strconv.FormatInt(id, 10)+":")
	count, text, complete := strings.Cut(rest, ":")
	readCount, err := strconv.Atoi(count)
	if !ours || !complete || err != nil {
		return nil
	}
	return &driver.Note{Text: text, ReadCount: readCount}
}
