package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/oneq-go/queue"
)

//go:embed assets templates
var files embed.FS

// refreshAll as a frame's Refresh makes the script keep the whole page up to date.
const refreshAll = "all"

// frame is what surrounds a page's own content.
type frame struct {
	Title, Label string
	ReadOnly     bool
	// Section is the entry of the top bar that the page belongs to.
	Section string
	// Refresh is refreshAll, or the URL from which to update the parts marked data-live, or empty.
	Refresh string
	// Notice reports the change that led to the page, and Problem why a form was refused.
	Notice, Problem string
	// Stale says that the store is failing, and that the page shows its last answers.
	Stale bool
	// Queue is set on the pages of one queue.
	Queue *queueHeader
}

// screen is a template's data: a struct that embeds *frame.
type screen interface{ surroundings() *frame }

func (f *frame) surroundings() *frame { return f }

// assets are the files of the folder assets, by name.
var assets = sync.OnceValue(func() map[string]asset {
	types := map[string]string{"app.css": "text/css; charset=utf-8", "app.js": "text/javascript; charset=utf-8", "icon.svg": "image/svg+xml"}
	all := map[string]asset{}
	for name, contentType := range types {
		content, err := files.ReadFile("assets/" + name)
		if err != nil {
			panic(err)
		}
		all[name] = asset{contentType, fmt.Sprintf("%.6x", sha256.Sum256(content)), content}
	}
	return all
})

type asset struct {
	contentType, version string
	content              []byte
}

func serveAsset(w http.ResponseWriter, r *http.Request, name string) (served bool) {
	a, found := assets()[name]
	if !found || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	w.Header().Set("Content-Type", a.contentType)
	// During a deploy, a page from one release may ask another release for its asset.
	if r.URL.Query().Get("v") == a.version {
		w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(a.content))
	return true
}

// templates has one for each file in the folder templates. Those that start with layout are shared.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(template.FuncMap{
		"asset":    func(name string) string { return link(name, "v", assets()[name].version) },
		"link":     link,
		"linkWith": linkWith,
		"itoa":     itoa,
		"number":   humanize.Comma,
		"plural":   plural,
		"bytes":    byteSize,
		"roughly":  roughly,
		"relative": relative,
		"absolute": absolute,
		"states":   func() []queue.State { return queuedStates },
	}).ParseFS(files, "templates/layout*.html"))
	paths, _ := fs.Glob(files, "templates/*.html") // It fails only for a bad pattern.
	all := map[string]*template.Template{}
	for _, p := range paths {
		if name := strings.TrimSuffix(path.Base(p), ".html"); !strings.HasPrefix(name, "layout") {
			all[name] = template.Must(template.Must(shared.Clone()).ParseFS(files, p))
		}
	}
	return all
})

func (r *request) render(status int, name string, data screen) {
	f := data.surroundings()
	if r.r.Method != http.MethodPost && status == http.StatusOK {
		f.Notice = r.notice()
		if f.Stale {
			f.Refresh = refreshAll
		}
	}
	var page bytes.Buffer
	if err := templates()[name].Execute(&page, data); err != nil {
		r.opts.Logger.ErrorContext(r.r.Context(), "oneq: the dashboard cannot render a page", "page", name, "error", err)
		http.Error(r.w, "the page could not be rendered; the server's log has the cause", http.StatusInternalServerError)
		return
	}
	r.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.w.WriteHeader(status)
	_, _ = page.WriteTo(r.w) // It fails only if the viewer has left.
}

// show renders a page that succeeded.
func (r *request) show(name string, data screen) error {
	r.render(http.StatusOK, name, data)
	return nil
}

// notice describes the change that redirected here. The URL holds only a word and numbers, so
// that a link cannot make the dashboard say what its author likes.
func (r *request) notice() string {
	n, err := parseCount("n", r.form.Get("n"))
	if err != nil {
		return ""
	}
	done := r.form.Get("done")
	if v, found := verbNamed(done); found {
		text := fmt.Sprintf("%s %s.", v.Past, plural(n, "message"))
		if skipped, _ := parseCount("skipped", r.form.Get("skipped")); skipped > 0 {
			text += fmt.Sprintf(" Skipped %s: %s.", humanize.Comma(skipped), v.skips)
		}
		return text
	}
	return map[string]string{
		"create":    "The queue is ready.",
		"drop":      "The queue was dropped.",
		"purge":     fmt.Sprintf("Purged %s.", plural(n, "message")),
		"pause":     "Paused. Handlers that are running will finish.",
		"resume":    "Resumed.",
		"configure": "Saved. Every process has the new settings within two seconds.",
		"send":      fmt.Sprintf("Sent message %d.", n),
		"duplicate": fmt.Sprintf("Nothing was sent, because message %d holds that key.", n),
	}[done]
}
