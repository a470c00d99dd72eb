package badger

import (
	"errors"
	"fmt"
	"strings"
)

// badgerLogger is Badger's logger. Besides passing failures on to the log, it acts
// on the events that Badger reports too late or in no other way.
type badgerLogger struct{ s *store }

func (w badgerLogger) Errorf(format string, args ...any) {
	switch {
	case strings.HasPrefix(format, "Error while curlf sync"):
		w.s.syncFailure.Store(new(fmt.Errorf("sync the value log: %s", fmt.Sprint(args...))))
	case strings.HasPrefix(format, "Got error: %v for id"), strings.HasPrefix(format, "While trying to flush memtable: %v"):
		// Badger has left its list of memtables wrong, and a later call would end the process.
		w.s.markBroken(fmt.Errorf("could not make a file: %s", oneLine(fmt.Sprint(args[0]))))
	case strings.HasPrefix(format, "writeRequests:"), strings.HasPrefix(format, "Unable to read"), strings.HasPrefix(format, "Key: %v, Version"),
		strings.HasPrefix(format, "Received err:"):
		// The caller gets these.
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

// Debugf is called on the goroutine that does the work, which it can hold up.
func (w badgerLogger) Debugf(format string, _ ...any) {
	switch {
	case strings.HasPrefix(format, "Flushing memtable, "):
		w.s.space.expectFlush()
	case strings.HasPrefix(format, "[%d] LOG Compact. Added"):
		w.s.beforeCompactedTable()
	}
}

func oneLine(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", ": ") }
