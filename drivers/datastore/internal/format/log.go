package format

import (
	"hash/crc32"

	"github.com/oneq-go/queue/driver"
)

// A log record is a series of steps, each of which starts with one of these codes.
// StepQueue selects the queue to which the following steps apply. The driver writes the
// rest of each step in change.go, and reads it in open_replay.go.
const (
	StepQueue = iota + 1
	StepAppend
	StepState
	StepRemove
	StepArchive
	StepImported
	// The steps below need VersionExtended.
	StepMembership
	StepTimed
	StepNamed
)

// NoteToken is a token that no queue has. The log holds a note as a message for that queue. A
// release that has no notes takes the queue for dropped and skips the message, whereas an
// unknown step would make it treat the whole log record as corrupt.
const NoteToken = 0

// LoggedNote is a note in the log.
type LoggedNote struct {
	// Token and ID identify the queue and the message.
	Token uint64
	ID    int64
	// Archived says that the note belongs to the message of the last StepArchive.
	Archived bool
	// Extra has the note. Its other fields are not logged.
	Extra *Extra
}

// AppendNoteSteps appends the steps that log a note. The next step must be a StepQueue.
func AppendNoteSteps(b []byte, n LoggedNote) []byte {
	var archived uint64
	if n.Archived {
		archived = 1
	}
	body := appendNote(AppendUints(nil, n.Token, archived), n.Extra)
	return AppendBytes(AppendUints(b, StepQueue, NoteToken, StepAppend), AppendFrame(nil, n.ID, 0, &driver.Outgoing{Body: body}))
}

// DecodeNote reads the frame of a StepAppend for NoteToken, which must have passed CheckFrame.
func DecodeNote(frame []byte) (LoggedNote, bool) {
	d := Decoder{Rest: frame[chunkHeader : len(frame)-crc32.Size]}
	id := d.frameEntry().ID
	d.Require(d.Count() == 0)
	n := LoggedNote{ID: id, Token: d.Uint(), Archived: d.Uint() != 0, Extra: new(d.note())}
	return n, !d.Failed
}

// EncodeLog encodes a log record or a part record. parts is the number of part records
// that hold the beginning of the steps. Their record numbers directly precede this
// record's.
func EncodeLog(parts int, steps []byte) []byte {
	b := AppendUints(BeginChunk(make([]byte, 0, len(steps)+2*chunkOverhead)), uint64(parts))
	return EndChunk(append(b, steps...), 0)
}
