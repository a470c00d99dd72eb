package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/cli/lines"
	"github.com/oneq-go/queue/internal/limits"
)

// batchBytes is the size at which a batch of lines is sent. It is large enough to
// amortize a commit, and small enough to keep memory use low.
const batchBytes = 1 << 20

// batchLines returns the most lines in a batch. Every line is stored with a copy of
// the headers, which may be much larger than the line.
func batchLines(template queue.Outgoing) int {
	size := 1 + len(template.Group)
	for key, value := range template.Headers {
		size += len(key) + len(value)
	}
	return min(max(batchBytes/size, 1), limits.BatchLen)
}

// lineError says how far --lines got, so that the user can go on from there.
type lineError struct {
	line, sent int64
	// lastUncertain, if not zero, says that the lines from line to lastUncertain may or
	// may not have been stored.
	lastUncertain int64
	cause         error
}

func (e *lineError) Error() string {
	rest := ", and nothing from it on"
	if e.lastUncertain > 0 {
		rest = fmt.Sprintf("; lines %d to %d may or may not have been stored, and none after them was", e.line, e.lastUncertain)
	}
	return fmt.Sprintf("line %d: %v\nsent %s before that line%s", e.line, e.cause, count(e.sent, "message"), rest)
}

// Unwrap returns nil once a message was sent. Otherwise an ErrInvalid cause would give
// the exit status for wrong usage, which promises that nothing changed.
func (e *lineError) Unwrap() error {
	if e.sent > 0 {
		return nil
	}
	return e.cause
}

// lineSender sends the lines of standard input.
type lineSender struct {
	app      *app
	client   *queue.Client
	template queue.Outgoing
	send     func([]queue.Outgoing) error
	sent     int64
}

// streamLines calls send with each batch of lines, as copies of template, and
// returns how many messages were sent.
func (a *app) streamLines(c *queue.Client, template queue.Outgoing, send func([]queue.Outgoing) error) (int64, error) {
	input := &countingReader{r: a.stdin}
	batcher := lines.NewBatcher(a.stopping, lines.NewReader(input, limits.Body), batchLines(template), batchBytes)
	defer batcher.Close()
	var bar *progress
	size := fileSize(a.stdin)
	if size > 0 {
		bar = a.stderr.progress("sending", "", size)
	} else if !isTerminal(a.stdin) {
		bar = a.stderr.progress("sending", "lines", 0)
	}
	defer bar.end()

	s := &lineSender{app: a, client: c, template: template, send: send}
	for {
		batch, failed, err := batcher.Next()
		switch {
		case errors.Is(err, io.EOF):
			return s.sent, nil
		case errors.Is(err, lines.ErrTooLong):
			return s.sent, s.failure(failed, fmt.Errorf("%w: the line is over the limit of %d MiB for a body", queue.ErrTooLarge, limits.Body>>20))
		case err != nil:
			return s.sent, s.failure(failed, err)
		}
		if err := s.store(batch); err != nil {
			return s.sent, err
		}
		if size > 0 {
			bar.set(input.n.Load())
		} else {
			bar.set(s.sent)
		}
	}
}

func (s *lineSender) store(batch []lines.Line) error {
	messages := make([]queue.Outgoing, len(batch))
	for i, line := range batch {
		messages[i] = s.template
		messages[i].Body = line.Text
	}
	err := s.send(messages)
	refused := errors.Is(err, queue.ErrInvalid) || errors.Is(err, queue.ErrTooLarge)
	if refused && len(batch) > 1 {
		// Split the batch in half and retry, to find the invalid line or a batch size that
		// the store accepts.
		half := len(batch) / 2
		if err := s.store(batch[:half]); err != nil {
			return err
		}
		return s.store(batch[half:])
	}
	if refused || errors.Is(err, queue.ErrNotStored) || errors.Is(err, queue.ErrNoQueue) || errors.Is(err, queue.ErrNeedsMigration) || errors.Is(err, errors.ErrUnsupported) {
		return s.failure(batch[0].Number, err)
	}
	if err == nil {
		// Flush before counting the batch as sent, since a buffered store may not have written it yet.
		err = s.client.Flush(s.app.aborted)
	}
	if err != nil {
		failure := s.failure(batch[0].Number, err)
		failure.lastUncertain = batch[len(batch)-1].Number
		return failure
	}
	s.sent += int64(len(batch))
	return nil
}

func (s *lineSender) failure(line int64, cause error) *lineError {
	return &lineError{line: line, sent: s.sent, cause: s.app.explainInterrupt(cause)}
}

// fileSize returns the size of an input that is a regular file, and else zero.
func fileSize(input io.Reader) int64 {
	if file, ok := input.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

type countingReader struct {
	r io.Reader
	n atomic.Int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.n.Add(int64(n))
	return n, err
}
