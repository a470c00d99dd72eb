package badger

import (
	"errors"
	"fmt"
	"strings"
)

// badgerLogger receives Badger's log output. It passes failures on to the driver's logger,
// and reacts to events that Badger reports only in its log, or too late elsewhere.
type badgerLogger struct{ s *store }

func (w badgerLogger) Errorf(format string, args ...any) {
	switch {
	case strings.HasPrefix(format, "Error while curlf sync"):
		w.s.syncFailure.Store(new(fmt.Errorf("sync the value log: %s", fmt.Sprint(args...))))
	case strings.HasPrefix(format, "Got error: %v for id"), strings.HasPrefix(format, "While trying to flush memtable: %v"):
		// After this error Badger's list of memtables is inconsistent, and a later call
		// would kill the process.
		w.s.markBroken(fmt.Errorf("could not make a file: %s", oneLine(fmt.Sprint(args[0]))))
	case strings.HasPrefix(format, "writeRequests:"), strings.HasPrefix(format, "Unable to read"), strings.HasPrefix(format, "Key: %v, Version"),
		strings.HasPrefix(format, "Received err:"):
		// Badger also returns these errors to the caller, so they need no logging.
	default:
		w.Warningf(format, args...)
	}
}

func (w badgerLogger) Warningf(format string, args ...any) {
	// "Unable to fill tables" only says that there was nothing to compact.
	if text := oneLine(fmt.Sprintf(format, args...)); !strings.Contains(text, "Unable to fill tables") {
		w.s.warn("oneq: Badger failed in the background", errors.New(text))
	}
}

func (badgerLogger) Infof(string, ...any) {}

// Debugf runs on the Badger goroutine that is doing the flush or compaction, so blocking
// here delays that work.
func (w badgerLogger) Debugf(format string, _ ...any) {
	switch {
	case strings.HasPrefix(format, "Flushing memtable, "):
		w.s.space.expectFlush()
	case strings.HasPrefix(format, "[%d] LOG Compact. Added"):
		w.s.beforeCompactedTable()
	}
}

func oneLine(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", ": ") }
