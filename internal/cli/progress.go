package cli

import (
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/oneq-go/queue"
)

// barDelay keeps a progress bar off work that is over before anyone could read it.
const barDelay = 300 * time.Millisecond

// progress is a bar that shows only on a terminal. A nil one shows nothing.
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
		// Any other interval starts a goroutine that would draw over notes.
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

// queueProgress returns a bar toward the length of the named queues, or of all.
func (a *app) queueProgress(c *queue.Client, label string, named ...string) *progress {
	if !isScreen(a.stderr.w) {
		return nil
	}
	// Without a total the bar is a spinner, and the work itself reports the fault.
	records, _ := measure(a.stopping, c, named)
	var total int64
	for _, r := range records {
		total += r.Length
	}
	return newProgress(a.stderr, label, "msg", total)
}

// Write is the bar's way to the terminal. The console is locked.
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
	// The total is an estimate, and a bar that has reached its end never draws again.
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
