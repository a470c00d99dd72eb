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

const shareLockClause = " LOCK IN SHARE MODE"

// beginStatements returns the statements that begin a call's own transaction.
func (s *store) beginStatements(opts writeOptions) []string {
	if s.QueueLock != dialect.AdvisoryLock || len(opts.queues) == 0 {
		return s.begin
	}
	if opts.exclusiveLockTimeout > 0 {
		return []string{fmt.Sprintf("%s; SET LOCAL lock_timeout = %d; SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout TO DEFAULT",
			s.Dialect.Begin, opts.exclusiveLockTimeout.Milliseconds(), s.lockKey(opts.queues[0]))}
	}
	if opts.noWait {
		return []string{s.Dialect.Begin + noWaitPostgres + s.sharedAdvisoryLockSQL(opts.queues)}
	}
	return []string{s.Dialect.Begin + "; " + s.sharedAdvisoryLockSQL(opts.queues)}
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

// lockAndCheckQueues passes the gates of a call's queues, and returns those that exist.
func (s *session) lockAndCheckQueues(ctx context.Context, opts writeOptions) (destinations, error) {
	queues, err := s.lockQueues(ctx, opts)
	if err == nil && s.inCallerTx {
		err = s.checkDatabase(ctx, queues)
	}
	return queues, err
}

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

func (s *session) lockDestinations(ctx context.Context, opts writeOptions) (destinations, error) {
	if opts.exclusiveLockTimeout > 0 {
		// MariaDB reads the first comment and MySQL the second.
		head := fmt.Sprintf("/*M! SET STATEMENT max_statement_time = %g FOR */ SELECT /*+ MAX_EXECUTION_TIME(%d) */",
			opts.exclusiveLockTimeout.Seconds(), opts.exclusiveLockTimeout.Milliseconds())
		return s.withLockClause(" FOR UPDATE").findQueues(ctx, head, opts.queues)
	}
	if s.inCallerTx && len(opts.queues) == 1 {
		// To lock a row that is missing would keep its Create waiting.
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

// lockExclusive runs work with the queue's gate shut. Others queue up behind a call
// that waits to shut it, so each wait is short: a caller's transaction that stays
// open must not stop the queue through it. Now and then one wait is longer, to
// outlast slow transactions that always overlap.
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
			// This was no wait for the gate, and may recur for ever.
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

// waitForLockHolders waits, without asking for the lock, until the transactions that
// now hold a queue's advisory lock have ended.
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
			// Some hosts hide pg_locks. The next try reports any other failure.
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
