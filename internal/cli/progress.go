package cli

import (
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/oneq-go/queue"
)

// barDelay is how long a progress bar stays hidden, so that quick commands show none.
const barDelay = 300 * time.Millisecond

// progress is a progress bar, shown only on a terminal. A nil *progress is valid and
// shows nothing.
type progress struct {
	console *console
	bar     *progressbar.ProgressBar
	total   int64
	start   time.Time
}

// progress returns a bar toward total, or a spinner if total is zero. An empty
// unit stands for bytes.
func (c *console) progress(label, unit string, total int64) *progress {
	if !isScreen(c.w) {
		return nil
	}
	return newProgress(c, label, unit, total)
}

func newProgress(c *console, label, unit string, total int64) *progress {
	p := &progress{console: c, total: total, start: time.Now()}
	options := []progressbar.Option{
		progressbar.OptionSetWriter(p),
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(),
		progressbar.OptionShowTotalBytes(total > 0),
		progressbar.OptionThrottle(100 * time.Millisecond),
		// A non-zero interval would start a goroutine that draws the spinner over other output.
		progressbar.OptionSetSpinnerChangeInterval(0),
	}
	if unit == "" {
		options = append(options, progressbar.OptionShowBytes(true))
	} else {
		options = append(options, progressbar.OptionShowIts(), progressbar.OptionSetItsString(unit))
	}
	if total == 0 {
		total = -1
	}
	p.bar = progressbar.NewOptions64(total, options...)
	p.set(0)
	return p
}

// queueProgress returns a progress bar whose total is the length of the named queues,
// or of all queues if none is named.
func (a *app) queueProgress(c *queue.Client, label string, named ...string) *progress {
	if !isScreen(a.stderr.w) {
		return nil
	}
	// Ignore the error. With no total the bar becomes a spinner, and the command's real
	// work reports the same error.
	records, _ := measure(a.stopping, c, named)
	var total int64
	for _, r := range records {
		total += r.Length
	}
	return newProgress(a.stderr, label, "msg", total)
}

// Write receives the frames that the progress bar draws. The caller holds the console's lock.
func (p *progress) Write(frame []byte) (int, error) {
	if time.Since(p.start) < barDelay {
		return len(frame), nil
	}
	p.console.drawn = true
	return p.console.w.Write(frame)
}

func (p *progress) set(done int64) {
	if p == nil {
		return
	}
	p.console.mu.Lock()
	defer p.console.mu.Unlock()
	// The total is only an estimate. Raise it when it is reached, because a full bar stops drawing.
	if p.total > 0 && done >= p.total {
		p.total = done + 1
		p.bar.ChangeMax64(p.total)
	}
	_ = p.bar.Set64(done)
}

func (p *progress) end() {
	if p == nil {
		return
	}
	p.console.mu.Lock()
	defer p.console.mu.Unlock()
	p.console.clear()
}
