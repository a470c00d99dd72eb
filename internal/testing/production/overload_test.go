package production

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// hookedProxy is a proxy that shows a test each of a client's connections.
type hookedProxy struct {
	*testserver.Proxy
	url string
	// handshake is how long a new connection waits for the server's first answer.
	handshake atomic.Int64
	// quickClosed counts the closed connections whose handshake was not delayed.
	quickClosed atomic.Int32
	// onRequest, if set, sees each request before the proxy forwards it.
	onRequest atomic.Pointer[func(request string)]
}

func newHookedProxy(t *testing.T, direct string) *hookedProxy {
	p := &hookedProxy{Proxy: testserver.NewProxy(t, direct)}
	listener := storetest.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	p.Serve(hookedListener{listener, p})
	p.url = strings.Replace(p.URL(), p.Addr(), listener.Addr().String(), 1)
	return p
}

type hookedListener struct {
	net.Listener
	proxy *hookedProxy
}

func (l hookedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &hookedConn{Conn: conn, proxy: l.proxy, delay: time.Duration(l.proxy.handshake.Load())}, nil
}

type hookedConn struct {
	net.Conn
	proxy            *hookedProxy
	delay            time.Duration
	answered, closed sync.Once
}

func (c *hookedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if hook := c.proxy.onRequest.Load(); hook != nil {
		(*hook)(string(b[:n]))
	}
	return n, err
}

func (c *hookedConn) Write(b []byte) (int, error) {
	c.answered.Do(func() { time.Sleep(c.delay) })
	return c.Conn.Write(b)
}

func (c *hookedConn) Close() error {
	if c.delay == 0 {
		c.closed.Do(func() { c.proxy.quickClosed.Add(1) })
	}
	return c.Conn.Close()
}

func TestCallsWithLessPatienceThanAHandshakeTakesGetAConnectionInTheEnd(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		proxy := newHookedProxy(t, b.database(t))
		c := storetest.Open(t, b.url(proxy.url, quick))
		storetest.Must(c.Create(t.Context(), "jobs"))(t)
		proxy.handshake.Store(int64(3 * time.Second))
		proxy.Cut()
		storetest.Eventually(t, "a call succeeds", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			_, err := c.List(ctx)
			return err == nil
		})
	})
}

// pgx pings a connection that has been idle for a second, before it hands it out.
func TestAConnectionIsKeptThoughItsPingOutlastsACallsWait(t *testing.T) {
	t.Parallel()
	proxy := newHookedProxy(t, testserver.PostgresURL(t))
	c := storetest.Open(t, backend{kind: testserver.Postgres}.url(proxy.url, "pool_max_conns=1"))
	time.Sleep(1100 * time.Millisecond)
	var delayed atomic.Bool
	delay := func(request string) {
		if strings.Contains(request, "ping") && !delayed.Swap(true) {
			time.Sleep(5500 * time.Millisecond)
		}
	}
	proxy.onRequest.Store(&delay)
	proxy.handshake.Store(1) // so that only the connections that are open now count
	before := proxy.quickClosed.Load()
	storetest.Must(c.List(t.Context()))(t)
	if n := proxy.quickClosed.Load() - before; n > 0 || !delayed.Load() {
		t.Errorf("%d working connection(s) were closed; a ping was delayed: %v", n, delayed.Load())
	}
}

func TestWorkingConnectionsAreKeptWhileNewOnesAreSlowToCome(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		direct := b.database(t)
		proxy := newHookedProxy(t, direct)
		c := storetest.Open(t, b.url(proxy.url))
		q := storetest.Must(c.Create(t.Context(), "jobs"))(t)
		peek := func() error {
			_, err := q.Peek(t.Context(), queue.PeekOptions{})
			return err
		}
		storetest.OK(t, peek())
		proxy.handshake.Store(int64(7 * time.Second))

		// The lock keeps the open connections busy, so the later calls need new ones.
		unlock := lockEverything(t, b, direct)
		var results []func() error
		for range 4 {
			results = append(results, start(t, "Peek", peek))
			time.Sleep(250 * time.Millisecond)
		}
		before := proxy.quickClosed.Load()
		unlock()
		for _, result := range results {
			storetest.OK(t, result())
		}
		if n := proxy.quickClosed.Load() - before; n > 0 {
			t.Errorf("%d working connection(s) were closed", n)
		}
	})
}
