package mysql

import (
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mysql/internal/statement"
)

// notedBit is set in the pid column of a message that was read, while its note has its own read
// count. Metrics can therefore count the retrying messages from the index alone. Every Read
// overwrites pid, which clears the bit, and sets it again only if the note has the new read count.
// A Read by a release without notes always clears it.
const notedBit = "2147483648"

// setNote returns the assignments that write a note. They do not change the read count, so
// their order does not matter.
func setNote(text string) string {
	return `w.headers = ` + statement.WithNote("w.headers", ownReadCount, text) + `, w.pid = IF(w.pid = 0, 0, w.pid | ` + notedBit + `)`
}

func (*ownTable) WriteNote(ids []int64, text string) []string {
	return statement.ByIDs(updateOwn+setNote(text)+` WHERE id IN`, ids)
}

// withNote appends the statements that write a note, unless note is nil.
func withNote(statements []string, t table, ids []int64, note *driver.Note) []string {
	if note == nil {
		return statements
	}
	return append(statements, t.WriteNote(ids, note.Text)...)
}
