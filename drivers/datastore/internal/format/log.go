package format

// The steps of a log record. Each but the first concerns the queue last named.
const (
	StepQueue = iota + 1
	StepAppend
	StepState
	StepRemove
	StepArchive
	StepImported
)

// EncodeLog makes a record whose steps go on from those of the parts with the
// numbers just before its own.
func EncodeLog(parts int, steps []byte) []byte {
	b := AppendUints(BeginChunk(make([]byte, 0, len(steps)+2*chunkOverhead)), uint64(parts))
	return EndChunk(append(b, steps...), 0)
}
