package format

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
)

// EncodeLog encodes a log record or a part record. parts is the number of part records
// that hold the beginning of the steps. Their record numbers directly precede this
// record's.
func EncodeLog(parts int, steps []byte) []byte {
	b := AppendUints(BeginChunk(make([]byte, 0, len(steps)+2*chunkOverhead)), uint64(parts))
	return EndChunk(append(b, steps...), 0)
}
