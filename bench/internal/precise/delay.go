// Package precise sleeps, and delays connections, for times of about a millisecond or less.
// On Linux, Go's own timers round such a sleep up to a whole millisecond.
package precise

import (
	"bytes"
	"errors"
	"net"
	"sync"
	"time"
)

// writesInFlight is far more writes than a connection makes within a delay, so a writer
// waits only when the other end has stopped reading.
const writesInFlight = 1024

// DelayWrites returns a listener whose connections deliver each write after the delay. The
// writer does not wait meanwhile, so the delay does not limit bandwidth. Closing a
// connection drops the writes that are not due yet.
func DelayWrites(listener net.Listener, delay time.Duration) net.Listener {
	return delayedListener{listener, delay}
}

type delayedListener struct {
	net.Listener
	delay time.Duration
}

func (l delayedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	timer, err := NewTimer()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	c := &delayedConn{Conn: conn, delay: l.delay, writes: make(chan write, writesInFlight), closed: make(chan struct{})}
	go c.deliver(timer)
	return c, nil
}

type write struct {
	data []byte
	due  time.Time
}

type delayedConn struct {
	net.Conn
	delay   time.Duration
	writes  chan write
	closing sync.Once
	closed  chan struct{}
}

func (c *delayedConn) Write(data []byte) (int, error) {
	select {
	case c.writes <- write{bytes.Clone(data), time.Now().Add(c.delay)}:
		return len(data), nil
	case <-c.closed:
		return 0, net.ErrClosed
	}
}

// deliver closes the connection if it fails, which is how both ends learn of the failure.
func (c *delayedConn) deliver(timer *Timer) {
	defer timer.Close()
	defer c.Close()
	for {
		select {
		case w := <-c.writes:
			if err := timer.SleepUntil(w.due); err != nil {
				return
			}
			if _, err := c.Conn.Write(w.data); err != nil {
				return
			}
		case <-c.closed:
			return
		}
	}
}

func (c *delayedConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
