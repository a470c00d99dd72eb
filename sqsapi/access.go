package sqsapi

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/oneq-go/queue/internal/hostcheck"
)

// admit decides by a request's headers whether to read its body. It returns the signature that
// is still to be verified, or nil if there are no keys.
func (h *Handler) admit(r *http.Request) (*signature, error) {
	if r.Method != http.MethodPost && r.Method != http.MethodGet {
		return nil, methodNotAllowed.with("The method must be POST or GET.")
	}
	if len(h.opts.Keys) == 0 {
		return nil, h.admitUnsigned(r)
	}
	s, err := parseSignature(r, time.Now())
	if err == nil && h.opts.Keys[s.keyID] == "" {
		err = invalidClientToken.with("The access key ID is not known to this server.")
	}
	return s, err
}

// admitUnsigned admits the programs on this machine. A web page in a browser on this machine can
// send a form here too, so it is told by its headers, or by the host name that it must use to hide them.
func (h *Handler) admitUnsigned(r *http.Request) error {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	switch site := r.Header.Get("Sec-Fetch-Site"); {
	case !peer.Addr().IsLoopback():
		return accessDenied.with("This server has no access keys, so it serves only its own machine.")
	case r.Header.Get("Origin") != "" || site != "" && site != "none":
		return accessDenied.with("This server has no access keys, so it does not serve web pages.")
	case !hostcheck.Allowed(r.Host, h.opts.Hosts):
		return accessDenied.with("This server has no access keys, and was not given the host name %.100s.", r.Host)
	}
	return nil
}
