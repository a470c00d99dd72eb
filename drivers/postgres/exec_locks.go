package postgres

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/wait"
)

// A statement that waits for a lock holds a connection, and enough such statements would
// fill the pool. So every statement has a lock timeout, and a call that must wait longer
// pauses in the client and retries.
const (
	// usualLockWait is longer than normal traffic holds any lock.
	usualLockWait = 200 * time.Millisecond
	// shortLockWait is for a statement whose waiting delays other calls.
	shortLockWait = 50 * time.Millisecond
	// leastLockWait is for a lock that is probably still held.
	leastLockWait = 5 * time.Millisecond

	minLockPause, maxLockPause = 10 * time.Millisecond, 250 * time.Millisecond
)

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func lockTimedOut(err error) bool { return pgcheck.Code(err) == pgcheck.LockNotAvailable }

// lockRetry is the backoff between one call's attempts to get a lock.
type lockRetry struct {
	// limit is [server.lockLimit].
	limit    time.Duration
	began    time.Time
	failures int
}

func (s *store) newLockRetry() lockRetry {
	return lockRetry{limit: s.server.lockLimit, began: time.Now()}
}

// pause waits until the next attempt is due, or returns an error if the call must give up.
// cause is the error of the last attempt.
func (r *lockRetry) pause(ctx context.Context, cause error) error {
	if r.limit > 0 && time.Since(r.began) >= r.limit {
		return unsentError{fmt.Errorf("waited for a lock for the %v that lock_timeout or statement_timeout allows: %w", r.limit, cause)}
	}
	r.failures++
	return lockWaitEnded(wait.For(ctx, backoff.After(r.failures, minLockPause, maxLockPause)))
}

func lockWaitEnded(err error) error {
	if err == nil {
		return nil
	}
	return unsentError{fmt.Errorf("while waiting for another transaction's lock: %w", err)}
}

// blockedStatements holds the statements whose last attempt timed out on a lock. Their
// callers retry one at a time, so the retries use a single connection however many queues
// are locked.
type blockedStatements struct {
	// bySQL maps a statement's text, which names its table, to a *blockedStatement.
	bySQL sync.Map
	// retrying is a semaphore of one, held while any of the statements is retried.
	retrying chan struct{}
}

type blockedStatement struct {
	// turn is a semaphore of one, held by the caller that pauses and retries this statement.
	// cleared is closed when the statement is no longer blocked.
	turn    chan struct{}
	cleared chan struct{}
	// cause is the server's error.
	cause error
}

func (b *blockedStatements) get(sql string) *blockedStatement {
	entry, _ := b.bySQL.Load(sql)
	blocked, _ := entry.(*blockedStatement)
	return blocked
}

func (b *blockedStatements) add(sql string, cause error) {
	b.bySQL.LoadOrStore(sql, &blockedStatement{turn: make(chan struct{}, 1), cleared: make(chan struct{}), cause: cause})
}

// retry waits for the caller's turn, and then calls attempt. done is false if the caller
// must start over: the attempt timed out again, or another caller found that the statement
// is no longer blocked.
func (b *blockedStatements) retry(ctx context.Context, sql string, blocked *blockedStatement, retry *lockRetry, attempt func() error) (done bool, err error) {
	select {
	case blocked.turn <- struct{}{}:
		defer func() { <-blocked.turn }()
	case <-blocked.cleared:
	case <-ctx.Done():
		return true, lockWaitEnded(ctx.Err())
	}
	if b.get(sql) != blocked {
		return false, nil
	}
	if err := retry.pause(ctx, blocked.cause); err != nil {
		return true, err
	}
	select {
	case b.retrying <- struct{}{}:
		defer func() { <-b.retrying }()
	case <-ctx.Done():
		return true, lockWaitEnded(ctx.Err())
	}
	if err = attempt(); lockTimedOut(err) {
		return false, nil
	}
	if err == nil || ctx.Err() == nil {
		b.bySQL.Delete(sql)
		close(blocked.cleared)
	}
	return true, err
}
