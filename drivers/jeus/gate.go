package jeus

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/oneq-go/queue/internal/wait"
)

// Each queue has a gate. Any number of transactions pass it to work on the
// queue's current version. Purge and Drop shut it, and so wait for those inside,
// before they end that version. No row is therefore committed to a version that
// has ended, where it would be lost.
type gateKind int

const (
	// writeLock is SQLite's one lock, which serves as every queue's gate.
	writeLock gateKind = iota
	// advisoryLock is a lock on a hash of the name. Postgres lets new sharers of
	// a row lock pass a waiting writer for ever, but not those of this one.
	advisoryLock
	// rowLock is a lock on the queue's destination row.
	rowLock
)

const shareRows = " LOCK IN SHARE MODE"

// opening returns the statements that begin a call's own transaction.
func (s *store) opening(c call) []string {
	if s.gate != advisoryLock || len(c.queues) == 0 {
		return s.begin
	}
	if c.patience > 0 {
		return []string{fmt.Sprintf("%s; SET LOCAL lock_timeout = %d; SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout TO DEFAULT",
			s.dialect.begin, c.patience.Milliseconds(), s.lockKey(c.queues[0]))}
	}
	return []string{s.dialect.begin + "; " + s.shareAdvisoryLocks(c.queues)}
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
	if s.gate == writeLock {
		if err := s.takeWriteLock(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case len(c.queues) == 0:
		return nil, nil
	case s.gate == rowLock:
		return s.lockDestinations(ctx, c)
	case s.gate == advisoryLock && s.callers:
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
	return s.locking(shareRows).findQueues(ctx, "", slices.Sorted(slices.Values(c.queues)))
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

// shutQueue runs work with the queue's gate shut. Others line up behind a call
// that waits to shut it, so it waits in short spells: a caller's transaction
// that stays open must not stop the queue through it.
func (s *store) shutQueue(ctx context.Context, name string, work func(*session, destination) error) error {
	for patience := 100 * time.Millisecond; ; patience = min(2*patience, time.Second) {
		err := s.writeQueue(ctx, call{patience: patience}, name, work)
		if !hasCode(err, s.gateTimeouts...) {
			return err
		}
		if err := wait.For(ctx, 2*patience); err != nil {
			return fmt.Errorf("wait for an open transaction on queue %q: %w", name, err)
		}
	}
}
