package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/oneq-go/queue"
)

func TestAPrefixWithoutItsSlashRedirects(t *testing.T) {
	f := newFixture(t, Options{Authorize: func(*http.Request, Action, string) bool { return true }})
	for prefix, want := range map[string]string{"/a/b": "./b/", "/a/b/": ""} {
		w := httptest.NewRecorder()
		http.StripPrefix(prefix, f.handler).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost"+prefix, nil))
		if got := w.Header().Get("Location"); got != want || want == "" && w.Code != http.StatusOK {
			t.Errorf("%s gave status %d and the location %q, want %q", prefix, w.Code, got, want)
		}
	}
}

func TestNoResponseLetsStoredTextRun(t *testing.T) {
	f := newFixture(t, Options{})
	f.furnish("q", "text")
	for _, target := range append(pagesOf("q"), "missing", "app.js") {
		h := f.get(target).Header()
		policy := h.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s has the headers %v", target, h)
		}
	}
	const page = "<html><script>alert()</script>"
	f.fill("q", 1, queue.Outgoing{Body: []byte(page)})
	res := f.get("body?queue=q&id=5").is(http.StatusOK)
	if h := res.Header(); res.Body.String() != page || h.Get("Content-Type") != "application/octet-stream" || !strings.HasPrefix(h.Get("Content-Disposition"), "attachment") {
		t.Errorf("the download is %q, with the headers %v", res.Body, h)
	}
}
