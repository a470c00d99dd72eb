package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// console is standard error, which notes, logs and a progress bar share.
type console struct {
	secrets secrets

	mu sync.Mutex
	w  io.Writer
	// drawn is true while a progress bar is shown on the last line.
	drawn bool
	// broken is set when a write fails because the other end of the pipe is closed.
	broken atomic.Bool
}

// Write erases the progress bar before it writes. The bar's next update draws it again.
func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clear()
	n, err := c.w.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		c.broken.Store(true)
	}
	return n, err
}

func (c *console) clear() {
	if c.drawn {
		// Clear the whole line, since the terminal may have echoed a Ctrl-C after the bar.
		fmt.Fprint(c.w, "\r"+clearLine)
		c.drawn = false
	}
}

// notef tells the user something that is not the command's result.
func (c *console) notef(format string, args ...any) {
	fmt.Fprintln(c, escape(c.secrets.hide(fmt.Sprintf(format, args...))))
}

// noteWithTimeout is like notef, but waits at most a second. The command must exit
// even if nothing reads its standard error.
func (c *console) noteWithTimeout(text string) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		c.notef("%s", text)
	}()
	select {
	case <-written:
	case <-time.After(time.Second):
	}
}

func (c *console) report(err error) {
	for line := range strings.SplitSeq("oneq: "+c.secrets.hide(strings.TrimSpace(err.Error())), "\n") {
		fmt.Fprintln(c, escape(strings.ReplaceAll(line, "\t", "  ")))
	}
}

func (a *app) logger() *slog.Logger {
	if a.json {
		return slog.New(slog.NewJSONHandler(a.stderr, nil))
	}
	return slog.New(slog.NewTextHandler(a.stderr, nil))
}
