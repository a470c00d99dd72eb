// Package hostcheck decides which Host headers a server answers to.
package hostcheck

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Allowed reports whether a Host header is an IP address, localhost or one of the names, on any
// port. Any other name may be that of a web site which has pointed its DNS record at this
// server, so that a visitor's browser lets the site read the answers.
func Allowed(header string, names []string) bool {
	host := hostname(header)
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		return true
	}
	return host != "" && slices.ContainsFunc(names, func(name string) bool { return hostname(name) == host })
}

func hostname(hostPort string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), "."))
}
