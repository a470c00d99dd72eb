package jeus

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/drivers/jeus/internal/dialect"
	"github.com/oneq-go/queue/internal/wait"
)

// shareLockClause takes shared row locks on MySQL and MariaDB.
const shareLockClause = " LOCK IN SHARE MODE"

// beginStatements returns the statements that begin a transaction that the driver owns.
// On Postgres they also take the queue locks, which saves a round trip.
func (s *store) beginStatements(opts writeOptions) []string {
	if s.QueueLock != dialect.AdvisoryLock || len(opts.queues) == 0 {
		return s.defaultBegin
	}
	if opts.exclusiveLockTimeout > 0 {
		return []string{fmt.Sprintf("%s; SET LOCAL lock_timeout = %d; SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout TO DEFAULT",
			s.Begin, opts.exclusiveLockTimeout.Milliseconds(), s.lockKey(opts.queues[0]))}
	}
	if opts.noWait {
		timeout := noWaitPostgres
		if opts.storesMessages {
			timeout = noWaitPostgresSend
		}
		return []string{s.Begin + timeout + s.sharedAdvisoryLockSQL(opts.queues)}
	}
	return []string{s.Begin + "; " + s.sharedAdvisoryLockSQL(opts.queues)}
}

func (s *store) sharedAdvisoryLockSQL(names []string) string {
	if len(names) == 1 {
		return fmt.Sprintf("SELECT pg_advisory_xact_lock_shared(%d)", s.lockKey(names[0]))
	}
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = fmt.Sprint(s.lockKey(name))
	}
	return "SELECT count(pg_advisory_xact_lock_shared(k)) FROM unnest('{" + strings.Join(keys, ",") + "}'::bigint[]) k"
}

func (s *store) lockKey(name string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte("oneq jeus " + s.prefix + " " + name))
	return int64(hash.Sum64() >> 1)
}

// lockAndCheckQueues locks opts.queues, and returns the queues that exist. It fails if
// the caller's transaction is on another database.
func (s *session) lockAndCheckQueues(ctx context.Context, opts writeOptions) (destinations, error) {
	queues, err := s.lockQueues(ctx, opts)
	if err == nil && s.inCallerTx {
		err = s.checkDatabase(ctx, queues)
	}
	return queues, err
}

// lockQueues takes the queue locks that beginStatements has not taken, and returns the
// queues that exist. dialect.LockKind explains what the locks are for.
func (s *session) lockQueues(ctx context.Context, opts writeOptions) (destinations, error) {
	if s.QueueLock == dialect.WriteLock {
		if err := s.takeWriteLock(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case len(opts.queues) == 0:
		return nil, nil
	case s.QueueLock == dialect.RowLock:
		return s.lockDestinations(ctx, opts)
	case s.QueueLock == dialect.AdvisoryLock && s.inCallerTx:
		if _, err := s.conn.ExecContext(ctx, s.sharedAdvisoryLockSQL(opts.queues)); err != nil {
			return nil, err
		}
		var queues destinations
		err := s.readLatest(ctx, func(s *session) (err error) {
			queues, err = s.findQueues(ctx, "", opts.queues)
			return err
		})
		return queues, err
	}
	return s.findQueues(ctx, "", opts.queues)
}

// lockDestinations takes the queue locks on MySQL, by locking the destination rows.
func (s *session) lockDestinations(ctx context.Context, opts writeOptions) (destinations, error) {
	if opts.exclusiveLockTimeout > 0 {
		// The two SQL comments set the timeout: MariaDB obeys the first, and MySQL the
		// second.
		head := fmt.Sprintf("/*M! SET STATEMENT max_statement_time = %g FOR */ SELECT /*+ MAX_EXECUTION_TIME(%d) */",
			opts.exclusiveLockTimeout.Seconds(), opts.exclusiveLockTimeout.Milliseconds())
		return s.withLockClause(" FOR UPDATE").findQueues(ctx, head, opts.queues)
	}
	if s.inCallerTx && len(opts.queues) == 1 {
		// Locking a missing row takes a gap lock, which would block a Create of that
		// queue until the caller commits.
		if missing, err := s.confirmMissing(ctx, opts.queues); missing || err != nil {
			return nil, err
		}
	}
	head := ""
	if opts.noWait {
		head = noWaitMySQLSelect
	}
	return s.withLockClause(shareLockClause).findQueues(ctx, head, slices.Sorted(slices.Values(opts.queues)))
}

// confirmMissing reports whether the queues are missing both in the transaction's
// snapshot and on a spare connection. It returns false if no connection is spare.
func (s *session) confirmMissing(ctx context.Context, names []string) (bool, error) {
	var found destinations
	find := func(s *session) (err error) {
		found, err = s.findQueues(ctx, "", names)
		return err
	}
	if err := find(s); err != nil || len(found) > 0 {
		return false, err
	}
	ran, err := s.onSpareConn(ctx, find)
	return ran && len(found) == 0, err
}

// lockExclusive runs work while it holds the queue's lock exclusively. New calls on the
// queue block behind a waiting exclusive lock, so it uses a short timeout and retries.
// Otherwise a caller's long transaction would stall the whole queue. An occasional try
// has a longer timeout, so that slow transactions that always overlap cannot starve it.
func (s *store) lockExclusive(ctx context.Context, name string, work func(*session, destination) error) error {
	const shortest, longest, pause = 50 * time.Millisecond, time.Second, 200 * time.Millisecond
	nextLong, ownTimeouts := 2*time.Second, 0
	for start := time.Now(); ; {
		locked := false
		opts := writeOptions{exclusiveLockTimeout: shortest, onLocked: func() { locked = true }}
		if waited := time.Since(start); waited >= nextLong {
			opts.exclusiveLockTimeout, nextLong = min(waited/20, longest), waited+min(waited, 30*time.Second)
		}
		err := s.writeToQueue(ctx, opts, name, work)
		if locked && isStatementTimeout(err) {
			// The work itself timed out, not the wait for the lock. That may happen on
			// every try, so limit these retries.
			ownTimeouts++
		}
		if ownTimeouts == 3 || !isLockTimeout(err) && !isStatementTimeout(err) {
			return err
		}
		if err = wait.For(ctx, pause); err == nil && s.QueueLock == dialect.AdvisoryLock {
			err = s.waitForLockHolders(ctx, name)
		}
		if err != nil {
			return fmt.Errorf("wait for an open transaction on queue %q: %w", name, err)
		}
	}
}

// waitForLockHolders waits until the transactions that now hold a queue's advisory lock
// have ended. It polls pg_locks, because requesting the lock would block other calls.
func (s *store) waitForLockHolders(ctx context.Context, name string) error {
	var first []string
	for {
		var refCounts []string
		err := s.readOnly(ctx, nil, func(s *session) (err error) {
			refCounts, err = queryColumn[string](ctx, s, stmt(`
				SELECT virtualtransaction FROM pg_locks
				WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = ?
				  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, s.lockKey(name)))
			return err
		})
		if err != nil {
			// Some hosting services deny access to pg_locks, so ignore the error. The next
			// try for the lock reports any real failure.
			return ctx.Err()
		}
		if first == nil {
			first = refCounts
		}
		if !slices.ContainsFunc(first, func(holder string) bool { return slices.Contains(refCounts, holder) }) {
			return nil
		}
		if err := wait.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}
