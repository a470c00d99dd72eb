package cli

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
)

// served is a running oneq serve.
type served struct {
	*command
	base   string
	client *http.Client
}

func awaitDashboard(c *command) *served {
	c.t.Helper()
	address := regexp.MustCompile(`serving the dashboard at (\S+)/\n`)
	c.until("the dashboard's URL", func() bool { return address.MatchString(c.stderr.String()) })
	return &served{c, address.FindStringSubmatch(c.stderr.String())[1], &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

func (s *served) fetch(method, target string, edit func(*http.Request)) (status int, text string) {
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.base+target, nil)
	if err != nil {
		return 0, err.Error()
	}
	if edit != nil {
		edit(r)
	}
	res, err := s.client.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return 0, err.Error()
	}
	return res.StatusCode, string(body)
}

func (s *served) answers(method, target string, edit func(*http.Request), status int, part string) {
	s.t.Helper()
	if got, text := s.fetch(method, target, edit); got != status || !strings.Contains(text, part) {
		s.fatalf("%s %s gave %d, want %d with %q\n%.2000s", method, target, got, status, part, text)
	}
}

func TestServeHasTheDashboardMetricsAndUpkeep(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	s.run("create", "q")
	c := queue.New(&store{Driver: s.Driver})
	defer c.Close()
	if err := c.Queue("q").Schedule(t.Context(), queue.Schedule{Name: "tick", Cron: "@every 1s"}); err != nil {
		t.Fatal(err)
	}
	srv := awaitDashboard(s.start("serve", "--listen=127.0.0.1:0", "--host=queues.example"))
	srv.answers("GET", "/metrics", nil, 200, `oneq_queue_messages{queue="q"`)
	srv.answers("GET", "/", func(r *http.Request) { r.Host = "queues.example" }, 200, "Queues")
	foreign := func(r *http.Request) { r.Host = "other.example" }
	srv.answers("GET", "/", foreign, 403, "--host")
	srv.answers("GET", "/metrics", foreign, 403, "--host")
	srv.answers("GET", "/healthz", foreign, 200, "ok")
	srv.answers("POST", "/pause?queue=q", nil, 200, "Paused")
	srv.until("a schedule's message", func() bool { return len(s.messages("q")) > 0 })
	srv.interrupt().exits(exitDone).notes("action=pause queue=q")
}

func TestServeFinishesAChangeBeforeItStops(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	s.run("create", "q")
	srv := awaitDashboard(s.start("serve", "--listen=127.0.0.1:0"))
	srv.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	entered, release, status := make(chan struct{}), make(chan struct{}), make(chan int)
	failOn(s, func(driver.SendRequest) error {
		close(entered)
		<-release
		return nil
	})
	go func() {
		got, _ := srv.fetch("POST", "/send?queue=q&body=last", nil)
		status <- got
	}()
	<-entered
	srv.interrupt().until("the listener to close", func() bool {
		got, _ := srv.fetch("GET", "/icon.svg", nil)
		return got == 0
	})
	close(release)
	if got := <-status; got != http.StatusSeeOther {
		t.Errorf("the send got status %d", got)
	}
	srv.exits(exitDone)
	s.wantBodies("q", "last")
}

func TestServeReadOnlyRefusesChanges(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	s.fill("q", "kept")
	srv := awaitDashboard(s.start("serve", "--listen=127.0.0.1:0", "--read-only"))
	srv.answers("POST", "/purge?queue=q&confirm=q", nil, 403, "read-only")
	srv.answers("GET", "/healthz", nil, 200, "ok")
	srv.interrupt().exits(exitDone)
	s.wantBodies("q", "kept")
}

func TestServeReportsAStoreThatFails(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	s.run("create", "q")
	srv := awaitDashboard(s.start("serve", "--listen=127.0.0.1:0"))
	failOn(s, func(driver.MetricsRequest) error { return errors.New("the disk is gone") })
	srv.answers("GET", "/metrics", nil, 503, "standard error")
	srv.interrupt().exits(exitDone).notes("the disk is gone")

	w, closed := httptest.NewRecorder(), queue.New(&store{Driver: s.Driver})
	closed.Close()
	(&app{stderr: &console{w: io.Discard}}).healthCheck(closed, false)(w, httptest.NewRequest(http.MethodGet, "/healthz", nil))
	if w.Code != http.StatusServiceUnavailable {
		t.Errorf("the health check of a closed client gave %d", w.Code)
	}
}

func TestServeDemoIsLabelledAndHasTraffic(t *testing.T) {
	t.Parallel()
	srv := awaitDashboard(start(t, strings.NewReader(""), "serve", "--demo", "--listen=127.0.0.1:0"))
	srv.until("a message that was handled", func() bool {
		_, page := srv.fetch("GET", "/message?queue=emails&id=2", nil)
		return strings.Contains(page, "Archived") && strings.Contains(page, "Demo: made-up traffic")
	})
	if srv.interrupt().exits(exitDone); strings.Contains(srv.stderr.String(), "\noneq: ") {
		srv.fatalf("the demo reported an error")
	}
}

func TestServeRefusesBadUsageBeforeItListens(t *testing.T) {
	t.Setenv(dashboardAuthVariable, "")
	s := newStore(t)
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		s.start("serve", "--listen", address).exits(exitUsage).notes(dashboardAuthVariable)
	}
	s.start("serve", "--listen", "8080").exits(exitUsage).notes("HOST:PORT")
	s.start("serve", "--demo").exits(exitUsage).notes("--url")
	s.start("serve", "--tls-cert=x").exits(exitUsage).notes("tls-key")
	s.start("serve", "--tls-cert=missing.pem", "--tls-key=missing.pem").exits(exitFailed).notes("missing.pem")
	t.Setenv(dashboardAuthVariable, "hunter2")
	if c := s.start("serve").exits(exitUsage).notes("USER:PASSWORD"); strings.Contains(c.stderr.String(), "hunter2") {
		c.fatalf("the error shows the password")
	}
}

func TestServeAsksForTheCredentialOverTLS(t *testing.T) {
	t.Setenv(dashboardAuthVariable, "ada:open:sesame")
	// The test server is here for its certificate, and for a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "both.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	srv := awaitDashboard(newStore(t).start("serve", "--listen=127.0.0.1:0", "--tls-cert", file, "--tls-key", file))
	srv.client = lender.Client()
	as := func(password string) func(*http.Request) {
		return func(r *http.Request) { r.SetBasicAuth("ada", password) }
	}
	for _, target := range []string{"/", "/metrics", "/app.js"} {
		srv.answers("GET", target, nil, 401, "password")
		srv.answers("GET", target, as("open"), 401, "password")
		srv.answers("GET", target, as("open:sesame"), 200, "")
	}
	srv.answers("POST", "/create?queue=q", nil, 401, "password")
	srv.answers("POST", "/create?queue=q", as("open:sesame"), 200, "The queue is ready")
	srv.answers("GET", "/healthz", nil, 200, "ok")
	if srv.interrupt().exits(exitDone).notes("https://", "user=ada"); strings.Contains(srv.stderr.String(), "sesame") {
		srv.fatalf("the log shows the password")
	}
}
