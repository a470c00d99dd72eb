package statement

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/store/mysqltext"
)

// A message's note is its first stored header, so notes need no column and no migration. The
// header's value is the read count, a space and the text. Its key is reserved, so releases
// without notes hide it from users and leave it out of dead letters.
const noteHeader = limits.ReservedPrefix + "mysql-note"

// noteStart is what follows the version byte in stored headers that have a note.
const noteStart = noteHeader + "\x00"

// notePrefix returns an expression for the stored note up to its text. Without the conversion,
// the digits would be in the session's character set, which may have two bytes for each.
func notePrefix(readCount string) string {
	return fmt.Sprintf(`CONCAT(%s, CONVERT(%s USING ascii), x'20')`, mysqltext.Bytes(noteStart), readCount)
}

// HasNoteAt returns a condition that is true if the column headers has a note that was written
// at the read count. It is false or NULL otherwise.
func HasNoteAt(headers, readCount string) string {
	return fmt.Sprintf(`SUBSTRING(%s, 2, LENGTH(%s)) = %[2]s`, headers, notePrefix(readCount))
}

// WithNote returns an expression for the column headers with a new note in place of any that it
// has. It keeps the version byte, so headers in an unknown format are still reported as damaged.
func WithNote(headers, readCount, text string) string {
	others := fmt.Sprintf(`IFNULL(SUBSTRING(%[1]s, IF(SUBSTRING(%[1]s, 2, %[2]d) = %[3]s, LOCATE(x'00', %[1]s, %[2]d + 2) + 1, 2)), x'')`,
		headers, len(noteStart), mysqltext.Bytes(noteStart))
	return fmt.Sprintf(`CONCAT(IF(LENGTH(%[1]s) > 0, LEFT(%[1]s, 1), x'01'), %s, %s, %s)`, headers, notePrefix(readCount), mysqltext.Bytes(text+"\x00"), others)
}

// TakeNote moves the note, if there is one, from the message's headers to its Note field.
func TakeNote(m *driver.Message) error {
	value, has := m.Headers[noteHeader]
	if !has {
		return nil
	}
	if delete(m.Headers, noteHeader); len(m.Headers) == 0 {
		m.Headers = nil
	}
	count, text, _ := strings.Cut(value, " ")
	n, err := strconv.Atoi(count)
	if err != nil {
		return fmt.Errorf("the stored note has the read count %.20q", count)
	}
	m.Note = &driver.Note{Text: text, ReadCount: n}
	return nil
}
