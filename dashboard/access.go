package dashboard

import (
	"errors"
	"net/http"
	"net/netip"
	"strings"

	"github.com/oneq-go/queue/internal/hostcheck"
)

var errReadOnly = refuse(http.StatusForbidden, "This dashboard is read-only.")

func setSecurityHeaders(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "+
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// admit makes the checks that do not depend on the route.
func (h *Handler) admit(r *http.Request) error {
	if !hostcheck.Allowed(r.Host, h.opts.Hosts) {
		return errors.New("the dashboard does not answer to this host name: add it to Options.Hosts")
	}
	if h.opts.Authorize == nil {
		if peer, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !peer.Addr().IsLoopback() {
			return errors.New("the dashboard serves only its own machine until Options.Authorize is set")
		}
	}
	// Another site may link to a page, but may not load one behind the viewer's back.
	if dest := r.Header.Get("Sec-Fetch-Dest"); r.Header.Get("Sec-Fetch-Site") == "cross-site" && dest != "" && dest != "document" {
		return errors.New("the dashboard refuses requests from other sites")
	}
	return h.origins.Check(r)
}

// may reports whether the viewer may take an action, and those on which it depends.
func (r *request) may(action Action, queue string) bool {
	switch action {
	case View:
	case ViewMessages:
		if !r.may(View, queue) {
			return false
		}
	default:
		if r.opts.ReadOnly || action != Create && !r.may(View, queue) {
			return false
		}
	}
	return r.opts.Authorize == nil || r.opts.Authorize(r.r, action, queue)
}

func (r *request) require(action Action, queue string) error {
	switch {
	case r.may(action, queue):
		return nil
	case r.opts.ReadOnly && action != View && action != ViewMessages:
		return errReadOnly
	}
	return refuse(http.StatusForbidden, "You do not have the permission %q for this queue.", strings.ReplaceAll(string(action), "_", " "))
}
