package testserver

import (
	"bytes"
	"errors"
	"net"
	"net/url"
	"sync"
	"testing"
)

// Proxy relays loopback connections to a server, and breaks them on request.
// It is safe for concurrent use.
type Proxy struct {
	listeners []net.Listener
	url       url.URL
	running   sync.WaitGroup

	mu       sync.Mutex
	changed  sync.Cond
	target   string
	conns    map[*connPair]struct{}
	stalled  bool
	refusing bool
	drop     *replyDrop
}

// A connPair is a client's connection to the proxy, and the matching connection to the server.
type connPair struct {
	client, server net.Conn
	pendingDrop    *replyDrop // set when the next reply must be dropped
	silent         bool
}

type replyDrop struct {
	marker []byte
	lost   chan struct{}
	taken  bool // a request has matched, and its reply is awaited
}

// NewProxy is [StartProxy] for a test, which closes the proxy when it ends.
func NewProxy(tb testing.TB, url string) *Proxy {
	tb.Helper()
	p, err := StartProxy(url)
	closeLater(tb, p, err)
	return p
}

// StartProxy starts a proxy to the host and port in url. The caller closes it.
func StartProxy(url string) (*Proxy, error) {
	u, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{url: *u, target: u.Host, conns: map[*connPair]struct{}{}}
	p.changed.L = &p.mu
	p.Serve(listener)
	p.url.Host = p.Addr()
	return p, nil
}

// Serve relays the connections of one more listener, which Close closes. Call it
// before the proxy is shared between goroutines.
func (p *Proxy) Serve(listener net.Listener) {
	p.listeners = append(p.listeners, listener)
	p.running.Go(func() { p.accept(listener) })
}

// URL is the URL that the proxy was given, with the proxy as its host.
func (p *Proxy) URL() string { return p.url.String() }

// Addr is the proxy's host and port.
func (p *Proxy) Addr() string { return p.listeners[0].Addr().String() }

// Cut closes every open connection. New ones work.
func (p *Proxy) Cut() { p.change(p.cutAll) }

// Refuse closes every open connection, and each new one until Resume.
func (p *Proxy) Refuse() {
	p.change(func() {
		p.refusing = true
		p.cutAll()
	})
}

// Stall holds back all data in both directions until Resume, and closes nothing.
func (p *Proxy) Stall() { p.change(func() { p.stalled = true }) }

// Silence permanently stops forwarding on the connections that are open now, without
// closing them. Neither end learns if the other closes. New connections work. Cut also
// closes the silenced connections.
func (p *Proxy) Silence() {
	p.change(func() {
		for l := range p.conns {
			l.silent = true
		}
	})
}

// Resume ends Stall and Refuse.
func (p *Proxy) Resume() { p.change(func() { p.stalled, p.refusing = false, false }) }

// Retarget sends new connections to another host and port.
func (p *Proxy) Retarget(addr string) { p.change(func() { p.target = addr }) }

// LoseReply forwards the next request that contains marker, such as "COMMIT" or a
// message's body, and then closes that connection instead of forwarding the reply. The
// server has acted, but the client cannot know. An empty marker matches any request.
// The returned channel is closed once the reply is dropped. A later call replaces a
// marker that has not matched yet.
func (p *Proxy) LoseReply(marker string) <-chan struct{} {
	t := &replyDrop{marker: []byte(marker), lost: make(chan struct{})}
	p.change(func() { p.drop = t })
	return t.lost
}

// Close cuts every connection and stops the proxy.
func (p *Proxy) Close() error {
	var err error
	for _, listener := range p.listeners {
		err = errors.Join(err, listener.Close())
	}
	p.Refuse()
	p.running.Wait()
	return err
}

func (p *Proxy) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Broadcast()
}

func (p *Proxy) cutAll() {
	for l := range p.conns {
		p.cut(l)
	}
}

func (p *Proxy) cut(l *connPair) {
	if l.pendingDrop != nil {
		// The matched request got no reply, as happens with a client's quit message, so
		// let another request match.
		l.pendingDrop.taken, l.pendingDrop = false, nil
	}
	delete(p.conns, l)
	_ = l.client.Close()
	_ = l.server.Close()
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.DialTimeout("tcp", target, waitTimeout)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &connPair{client: client, server: server}
	p.change(func() {
		p.conns[l] = struct{}{}
		if p.refusing {
			p.cut(l)
		}
	})
	p.running.Go(func() { p.forward(l, server, client) })
	p.forward(l, client, server)
}

func (p *Proxy) forward(l *connPair, from, to net.Conn) {
	defer p.change(func() { p.cut(l) })
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			p.awaitCutIfSilent(l)
			return
		}
		if !p.mayForward(l, buf[:n], from == l.client) {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

// awaitCutIfSilent blocks while l is silenced and open, so that closing one end does
// not close the other end.
func (p *Proxy) awaitCutIfSilent(l *connPair) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, open := p.conns[l]; open && l.silent; _, open = p.conns[l] {
		p.changed.Wait()
	}
}

// mayForward blocks while the proxy is stalled or l is silenced, and then reports
// whether data may be forwarded.
func (p *Proxy) mayForward(l *connPair, data []byte, isRequest bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if _, open := p.conns[l]; !open {
			return false
		}
		if !p.stalled && !l.silent {
			break
		}
		p.changed.Wait()
	}
	switch {
	case isRequest && l.pendingDrop == nil && p.drop != nil && !p.drop.taken && bytes.Contains(data, p.drop.marker):
		l.pendingDrop, p.drop.taken = p.drop, true
	case !isRequest && l.pendingDrop != nil:
		close(l.pendingDrop.lost)
		l.pendingDrop = nil
		return false
	}
	return true
}
