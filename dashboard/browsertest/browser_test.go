package browsertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

// waitTimeout is how long a test waits for what must happen, on a loaded machine.
const waitTimeout = time.Minute

// browser is the context of the one Chromium, in which each test opens a window.
var browser context.Context

func TestMain(m *testing.M) {
	status, err := runInBrowser(m)
	if err = errors.Join(err, testserver.StopShared()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func runInBrowser(m *testing.M) (int, error) {
	path, err := testserver.Chromium()
	if err != nil {
		return 1, err
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WindowSize(1280, 800))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // Chromium refuses to run as root with its sandbox.
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	defer stop()
	var cancel context.CancelFunc
	browser, cancel = chromedp.NewContext(allocator)
	defer cancel()
	if err := chromedp.Do(browser); err != nil {
		return 1, fmt.Errorf("starting Chromium: %w", err)
	}
	return m.Run(), nil
}

// window is a viewer who uses only the keyboard.
type window struct {
	t    *testing.T
	ctx  context.Context
	base string
}

// newWindow fails the test if a page throws, breaks the content security policy or lacks an asset.
func newWindow(t *testing.T, base string) *window {
	ctx, cancel := chromedp.NewContext(browser)
	console := chromedp.Console(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		for m, err := range console {
			if err != nil {
				return
			}
			// The browser also logs the status of each page that reports an error.
			isPageStatus := m.Source == "network" && !strings.Contains(m.URL, "?v=")
			if (m.Type == chromedp.ConsoleError || m.IsException()) && !isPageStatus {
				t.Errorf("the console has: %s (%s)", m.Text, m.URL)
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		reader.Wait()
	})
	return &window{t, ctx, base}
}

func (w *window) do(actions ...chromedp.Action[chromedp.Void]) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, waitTimeout)
	defer cancel()
	ok(w.t, chromedp.Do(ctx, actions...))
}

func (w *window) open(target string) {
	w.t.Helper()
	w.do(chromedp.Navigate(w.base + target))
}

func evaluate[T any](w *window, script string) (T, error) {
	ctx, cancel := context.WithTimeout(w.ctx, waitTimeout)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](script))
}

// until waits for a condition in JavaScript. An error is tried again, since the page may be changing.
func (w *window) until(format string, args ...any) {
	w.t.Helper()
	condition := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(20 * time.Millisecond) {
		met, err := evaluate[bool](w, `document.readyState === "complete" && Boolean(`+condition+`)`)
		if met {
			return
		}
		if time.Now().After(deadline) {
			page, _ := evaluate[string](w, `location.href + "\n" + document.body.innerText`)
			w.t.Fatalf("waited in vain for %s (%v), at %.3000s", condition, err, page)
		}
	}
}

// sees waits for texts to be shown. Any white space counts as one space.
func (w *window) sees(texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		w.until(`document.body.innerText.replace(/\s+/g, " ").includes(%q)`, text)
	}
}

// seesRows waits for the rows of the page's tables to be those with these first cells.
func (w *window) seesRows(names ...string) {
	w.t.Helper()
	w.until(`[...document.querySelectorAll("tbody th")].map((th) => (th.querySelector("a") ?? th).innerText).join("|") === %q`, strings.Join(names, "|"))
}

// focus moves to the last control whose text or label has this first line, once it is enabled and nothing covers it.
func (w *window) focus(label string) {
	w.t.Helper()
	w.until(`(() => {
		const control = [...document.querySelectorAll("a[href], button, input:not([type=hidden]), textarea, select")].findLast((e) =>
			e.checkVisibility() && !e.matches(":disabled") && (e.ariaLabel ?? (e.labels?.[0] ?? e).innerText).trim().split("\n")[0] === %q);
		if (!control) return false;
		control.scrollIntoView({ block: "center" });
		control.focus();
		const box = control.getClientRects()[0];
		return control.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
	})()`, label)
}

func (w *window) keys(keys string) {
	w.t.Helper()
	w.do(chromedp.KeyEvent(keys))
}

// leaveBy presses keys, and waits for another page.
func (w *window) leaveBy(keys string) {
	w.t.Helper()
	w.until(`window.left = true`)
	w.keys(keys)
	w.until(`!window.left`)
}

// follow uses links or buttons in turn, each of which leads to another page.
func (w *window) follow(labels ...string) {
	w.t.Helper()
	for _, label := range labels {
		w.focus(label)
		w.leaveBy(kb.Enter)
	}
}

// press uses a check box, or a button that stays on the page.
func (w *window) press(label string) {
	w.t.Helper()
	w.focus(label)
	w.keys(" ")
}

// fill types over what a field holds.
func (w *window) fill(label, text string) {
	w.t.Helper()
	w.focus(label)
	w.until(`(document.activeElement.select?.(), true)`)
	w.keys(text)
}
