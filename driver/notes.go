package driver

// Note is a short text on one queue's copy of a message. The core keeps the
// last error in it. A note stays until another replaces it, and goes to the
// archive with its message. Move does not carry it.
//
// A hidden message whose note has the message's own read count is waiting for
// a retry. Without such a note, a hidden message that was read is running.
type Note struct {
	// Text is up to 2 KiB of UTF-8 without NUL, and may be empty.
	Text string
	// ReadCount is the read count that the message had once the note was written,
	// which may be zero. It is ignored in a request.
	ReadCount int
}
