package cli

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// console is standard error, which notes, logs and a progress bar share.
type console struct {
	secrets secrets

	mu sync.Mutex
	w  io.Writer
	// drawn is the bar that stands on the last line, if one does.
	drawn *progressbar.ProgressBar
}

// Write takes the progress bar off the line first. Its next update brings it back.
func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clear()
	return c.w.Write(p)
}

func (c *console) clear() {
	if c.drawn != nil {
		_ = c.drawn.Clear()
		c.drawn = nil
	}
}

// notef tells the user something that is not the command's result.
func (c *console) notef(format string, args ...any) {
	fmt.Fprintln(c, escape(c.secrets.hide(fmt.Sprintf(format, args...))))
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

// terminal returns the descriptor of a stream that is a terminal.
func terminal(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func isTerminal(stream any) bool {
	_, ok := terminal(stream)
	return ok
}
