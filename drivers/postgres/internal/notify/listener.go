package notify

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/store/pgdb"
	"github.com/oneq-go/queue/internal/throttle"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// checkInterval is how often an idle connection is tested, and the timeout of that test.
	checkInterval = 30 * time.Second
	minReconnect  = 100 * time.Millisecond
	maxReconnect  = 5 * time.Second
)

// Listener passes notifications to watches, which all share one connection. It reconnects
// after a failure, and is safe for concurrent use.
type Listener struct {
	owner   Owner
	connect func(context.Context) (*pgx.Conn, error)

	mu      sync.Mutex
	watches map[string]map[*driver.WatchRequest]struct{}
	// interrupt ends the current wait for a notification, so that a new channel is listened
	// to at once.
	interrupt context.CancelFunc
}

// NewListener returns a Listener that connects at the first call of [Listener.Watch].
// connect must return a connection that the Listener may keep and close.
func NewListener(owner Owner, connect func(context.Context) (*pgx.Conn, error)) *Listener {
	return &Listener{owner: owner, connect: connect}
}

// Watch calls req.Wake for each of the queue's notifications, until stop is called.
func (l *Listener) Watch(req driver.WatchRequest) (stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watches == nil {
		l.watches = map[string]map[*driver.WatchRequest]struct{}{}
		l.owner.Background.Go(l.keepListening)
	}
	for _, channel := range channels(req.Queue) {
		if l.watches[channel] == nil {
			l.watches[channel] = map[*driver.WatchRequest]struct{}{}
			if l.interrupt != nil {
				l.interrupt()
			}
		}
		l.watches[channel][&req] = struct{}{}
	}
	// stop leaves the LISTEN in place until the next check, because a reader usually waits
	// again soon.
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, channel := range channels(req.Queue) {
			delete(l.watches[channel], &req)
		}
	}
}

func (l *Listener) wake(channel string) {
	l.mu.Lock()
	var wakes []func()
	for watch := range l.watches[channel] {
		wakes = append(wakes, watch.Wake)
	}
	l.mu.Unlock()
	for _, wake := range wakes {
		wake()
	}
}

// wanted returns the channels that have a watch. Watch calls interrupt when it next adds a
// channel.
func (l *Listener) wanted(interrupt context.CancelFunc) map[string]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.interrupt = interrupt
	wanted := map[string]bool{}
	for channel, watches := range l.watches {
		if len(watches) == 0 {
			delete(l.watches, channel)
		} else {
			wanted[channel] = true
		}
	}
	return wanted
}

func (l *Listener) keepListening() {
	var log throttle.Log
	for failures := 1; ; failures++ {
		began := time.Now()
		conn, err := l.connect(l.owner.Life)
		if err == nil {
			err = l.listen(conn)
		}
		if l.owner.Life.Err() != nil {
			return
		}
		log.Warn(l.owner.Life, l.owner.Logger, "oneq: cannot listen for wake-ups; readers poll until that works again", "error", pgdb.Explain(err))
		if time.Since(began) > maxReconnect {
			failures = 1
		}
		_ = wait.For(l.owner.Life, backoff.After(failures, minReconnect, maxReconnect))
	}
}

// listen returns when the connection fails or the driver closes.
func (l *Listener) listen(conn *pgx.Conn) error {
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		_ = conn.Close(ctx)
		select {
		case <-conn.PgConn().CleanupDone():
		case <-ctx.Done():
		}
	}()
	var listening map[string]bool
	for l.owner.Life.Err() == nil {
		ctx, cancel := context.WithTimeout(l.owner.Life, checkInterval)
		wanted := l.wanted(cancel)
		err := l.syncChannels(conn, listening, wanted)
		if err == nil {
			err = l.receive(ctx, conn)
		}
		cancel()
		if err != nil {
			return err
		}
		listening = wanted
	}
	return nil
}

// syncChannels runs LISTEN and UNLISTEN so that conn listens to the wanted channels. If
// nothing changes, the empty statement still tests the connection.
func (l *Listener) syncChannels(conn *pgx.Conn, listening, wanted map[string]bool) error {
	sql := ";"
	for channel := range listening {
		if !wanted[channel] {
			sql += "UNLISTEN " + pgx.Identifier{channel}.Sanitize() + ";"
		}
	}
	var added []string
	for channel := range wanted {
		if !listening[channel] {
			sql += "LISTEN " + pgx.Identifier{channel}.Sanitize() + ";"
			added = append(added, channel)
		}
	}
	ctx, cancel := context.WithTimeout(l.owner.Life, checkInterval)
	defer cancel()
	if _, err := conn.Exec(ctx, sql); err != nil {
		return err
	}
	// Notifications sent before the LISTEN were missed, so wake the readers once.
	for _, channel := range added {
		l.wake(channel)
	}
	return nil
}

// receive wakes the watches for each notification, until ctx ends or the connection fails.
func (l *Listener) receive(ctx context.Context, conn *pgx.Conn) error {
	for {
		notification, err := conn.WaitForNotification(ctx)
		if notification != nil {
			l.wake(notification.Channel)
		}
		if err != nil {
			if ctx.Err() != nil && !conn.IsClosed() {
				err = nil
			}
			return err
		}
	}
}
