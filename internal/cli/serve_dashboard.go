package cli

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/dashboard"
	"github.com/oneq-go/queue/internal/hostcheck"
)

const (
	dashboardAuthVariable = "ONEQ_DASHBOARD_AUTH"
	healthTimeout         = 5 * time.Second
)

func (a *app) dashboardEndpoint(o serveOptions) (*endpoint, error) {
	credential := os.Getenv(dashboardAuthVariable)
	user, password, _ := strings.Cut(credential, ":")
	if credential != "" && (user == "" || password == "") {
		return nil, usagef("$%s must be USER:PASSWORD, with neither empty", dashboardAuthVariable)
	}
	opts := dashboard.Options{
		// A request that gets this far has given the credential, or came to a loopback address.
		Authorize: func(*http.Request, dashboard.Action, string) bool { return true },
		ReadOnly:  o.readOnly,
		Hosts:     append(slices.Clone(o.hosts), o.listen),
		Logger:    a.logger(),
	}
	if credential != "" {
		opts.User = func(*http.Request) string { return user }
	}
	if o.demo {
		opts.Label = "Demo: made-up traffic, in memory"
	}
	return &endpoint{
		what: "the dashboard", flag: "listen", address: o.listen,
		hasCredential: credential != "", credentialForm: "$" + dashboardAuthVariable + " to USER:PASSWORD",
		handler: func(c *queue.Client) (http.Handler, func()) {
			pages := dashboard.New(c, opts)
			mux := http.NewServeMux()
			mux.Handle("/", guardDashboard(opts.Hosts, credential, pages))
			mux.Handle("GET /metrics", guardDashboard(opts.Hosts, credential, a.scrape(&monitor{app: a, client: c})))
			// A load balancer's probe has no credential, and may have any Host.
			mux.Handle("GET /healthz", a.healthCheck(c, o.readOnly))
			return mux, pages.Close
		},
	}, nil
}

// guardDashboard refuses a foreign Host, and asks for the credential unless that is empty.
func guardDashboard(hosts []string, credential string, next http.Handler) http.HandlerFunc {
	// Comparing hashes takes the same time whatever the credential's length.
	want := sha256.Sum256([]byte(credential))
	return func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		got := sha256.Sum256([]byte(user + ":" + password))
		switch {
		case !hostcheck.Allowed(r.Host, hosts):
			http.Error(w, "oneq serve does not answer to this host name: give it with --host", http.StatusForbidden)
		case credential != "" && subtle.ConstantTimeCompare(got[:], want[:]) != 1:
			w.Header().Set("WWW-Authenticate", `Basic realm="oneq", charset="UTF-8"`)
			http.Error(w, "a user name and password are needed", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	}
}

func (a *app) healthCheck(c *queue.Client, readOnly bool) http.HandlerFunc {
	check := c.Ping
	if readOnly {
		// Ping would fail on a replica, which is all that a read-only dashboard needs.
		check = func(ctx context.Context) error {
			_, err := c.List(ctx)
			return err
		}
	}
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
		defer cancel()
		if err := check(ctx); err != nil {
			// Log the error but do not send it, since it may name hosts and users.
			a.stderr.report(err)
			http.Error(w, "the store does not answer or refuses writes; oneq's standard error says why", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}
