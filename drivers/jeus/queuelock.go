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

const shareRows = " LOCK IN SHARE MODE"

// opening returns the statements that begin a call's own transaction.
func (s *store) opening(c call) []string {
	if s.QueueLock != dialect.AdvisoryLock || len(c.queues) == 0 {
		return s.begin
	}
	if c.patience > 0 {
		return []string{fmt.Sprintf("%s; SET LOCAL lock_timeout = %d; SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout TO DEFAULT",
			s.Dialect.Begin, c.patience.Milliseconds(), s.lockKey(c.queues[0]))}
	}
	if c.noWait {
		return []string{s.Dialect.Begin + limitLockTimeout + s.shareAdvisoryLocks(c.queues)}
	}
	return []string{s.Dialect.Begin + "; " + s.shareAdvisoryLocks(c.queues)}
}

func (s *store) shareAdvisoryLocks(names []string) string {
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

// enter passes the gates of a call's queues, and returns those that exist.
func (s *session) enter(ctx context.Context, c call) (destinations, error) {
	queues, err := s.passGates(ctx, c)
	if err == nil && s.callers {
		err = s.checkDatabase(ctx, queues)
	}
	return queues, err
}

func (s *session) passGates(ctx context.Context, c call) (destinations, error) {
	if s.QueueLock == dialect.WriteLock {
		if err := s.takeWriteLock(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case len(c.queues) == 0:
		return nil, nil
	case s.QueueLock == dialect.RowLock:
		return s.lockDestinations(ctx, c)
	case s.QueueLock == dialect.AdvisoryLock && s.callers:
		if _, err := s.conn.ExecContext(ctx, s.shareAdvisoryLocks(c.queues)); err != nil {
			return nil, err
		}
		var queues destinations
		err := s.latest(ctx, func(s *session) (err error) {
			queues, err = s.findQueues(ctx, "", c.queues)
			return err
		})
		return queues, err
	}
	return s.findQueues(ctx, "", c.queues)
}

func (s *session) lockDestinations(ctx context.Context, c call) (destinations, error) {
	if c.patience > 0 {
		// MariaDB reads the first comment and MySQL the second.
		head := fmt.Sprintf("/*M! SET STATEMENT max_statement_time = %g FOR */ SELECT /*+ MAX_EXECUTION_TIME(%d) */",
			c.patience.Seconds(), c.patience.Milliseconds())
		return s.locking(" FOR UPDATE").findQueues(ctx, head, c.queues)
	}
	if s.callers && len(c.queues) == 1 {
		// To lock a row that is missing would keep its Create waiting.
		if missing, err := s.surelyMissing(ctx, c.queues); missing || err != nil {
			return nil, err
		}
	}
	head := ""
	if c.noWait {
		head = limitedSelect
	}
	return s.locking(shareRows).findQueues(ctx, head, slices.Sorted(slices.Values(c.queues)))
}

func (s *session) surelyMissing(ctx context.Context, names []string) (bool, error) {
	var found destinations
	find := func(s *session) (err error) {
		found, err = s.findQueues(ctx, "", names)
		return err
	}
	if err := find(s); err != nil || len(found) > 0 {
		return false, err
	}
	ran, err := s.outside(ctx, find)
	return ran && len(found) == 0, err
}

// shutQueue runs work with the queue's gate shut. Others queue up behind a call
// that waits to shut it, so each wait is short: a caller's transaction that stays
// open must not stop the queue through it. Now and then one wait is longer, to
// outlast slow transactions that always overlap.
func (s *store) shutQueue(ctx context.Context, name string, work func(*session, destination) error) error {
	const shortest, longest, pause = 50 * time.Millisecond, time.Second, 200 * time.Millisecond
	nextLong, ownTimeouts := 2*time.Second, 0
	for start := time.Now(); ; {
		entered := false
		c := call{patience: shortest, entered: func() { entered = true }}
		if waited := time.Since(start); waited >= nextLong {
			c.patience, nextLong = min(waited/20, longest), waited+min(waited, 30*time.Second)
		}
		err := s.writeQueue(ctx, c, name, work)
		if entered && s.isTimeout(err) {
			// This was no wait for the gate, and may recur for ever.
			ownTimeouts++
		}
		if ownTimeouts == 3 || !hasCode(err, s.LockTimeouts...) && !s.isTimeout(err) {
			return err
		}
		if err = wait.For(ctx, pause); err == nil && s.QueueLock == dialect.AdvisoryLock {
			err = s.outlastHolders(ctx, name)
		}
		if err != nil {
			return fmt.Errorf("wait for an open transaction on queue %q: %w", name, err)
		}
	}
}

// outlastHolders waits, without asking for the lock, until the transactions that
// now hold a queue's advisory lock have ended.
func (s *store) outlastHolders(ctx context.Context, name string) error {
	var first []string
	for {
		var holders []string
		err := s.look(ctx, nil, func(s *session) (err error) {
			holders, err = column[string](ctx, s, stmt(`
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
			first = holders
		}
		if !slices.ContainsFunc(first, func(holder string) bool { return slices.Contains(holders, holder) }) {
			return nil
		}
		if err := wait.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}
