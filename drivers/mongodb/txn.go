package mongodb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/backoff"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	// commitLimit is how long a commit with an unknown outcome is repeated.
	commitLimit = time.Minute
	abortLimit  = 5 * time.Second
)

// txn is one attempt at a transaction of the driver's own, or one call in the caller's.
type txn struct {
	s *store
	*collections
	// ctx carries the transaction's session. outside is the same context without it.
	ctx, outside context.Context
	// callerID marks the messages that a call in the caller's transaction writes. Its upper half
	// stands for the session, and its lower half for the call. It is zero in the driver's own transaction.
	callerID int64
	tactics

	// lockedParts holds the parts whose group locks the transaction has.
	lockedParts map[int64]bool
	// turns are the channels to receive from when it ends: see awaitTurn.
	turns []chan struct{}
	// promoted holds the queues in which it has made a follower a head, or asked for that.
	promoted []string
}

// With the read concern local, each shard takes its snapshot when the transaction first
// reaches it. That is enough where what a transaction reads depends on one part only. A
// snapshot of the whole cluster is taken at the router's time, which may be before a write that
// went through another router, so a lease that holds could look stale.
var (
	perShard     = transactionOptions(readconcern.Local())
	acrossShards = transactionOptions(readconcern.Snapshot())
)

func transactionOptions(rc *readconcern.ReadConcern) *options.TransactionOptionsBuilder {
	return options.Transaction().SetReadConcern(rc).SetReadPreference(readpref.Primary()).SetWriteConcern(durable)
}

// errRollBack makes attempt abort its transaction.
var errRollBack = errors.New("rolled back")

// attempt runs body in a new transaction, and commits it unless body fails.
func (s *store) attempt(ctx context.Context, how tactics, body func(*txn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ses, err := s.sessions.get(ctx)
	if err != nil {
		return err
	}
	opts := perShard
	if how.oneSnapshot {
		opts = acrossShards
	}
	if err := ses.StartTransaction(opts); err != nil {
		return err
	}
	id := sessionID(ses.Session)
	stopRenewing := repeat(s.life, registerInterval, func(ctx context.Context) { s.sessions.register(ctx, id) })
	t := &txn{s: s, collections: &s.collections, ctx: mongo.NewSessionContext(ctx, ses.Session), outside: ctx, tactics: how}
	bodyErr := body(t)
	if hasCode(bodyErr, codeTransactionTooLarge) {
		bodyErr = fmt.Errorf("%w: the call does not fit in the server's cache: %w", driver.ErrTooLarge, bodyErr)
	}
	if bodyErr == nil {
		bodyErr = ctx.Err()
	}

	// The transaction ends on a goroutine of its own, so that the caller may leave.
	done := make(chan error, 1)
	s.finishing.Go(func() {
		defer stopRenewing()
		err := bodyErr
		if err != nil {
			s.abort(ses, err)
		} else if err = s.commit(ses); err == nil {
			s.wakeUps.announcePromotions(t.promoted)
		}
		for _, turn := range t.turns {
			<-turn
		}
		done <- err
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		if bodyErr == nil {
			return outcomeUnknown(ctx.Err())
		}
		return ctx.Err()
	}
}

// commit repeats the commit until its outcome is known. It never aborts the transaction or ends
// the session: an abort that races a commit across shards can leave it on only some of them.
func (s *store) commit(ses *session) error {
	// A deadline would be passed on to the server, which would then give up too.
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	defer time.AfterFunc(commitLimit, cancel).Stop()
	for failures := 1; ; failures++ {
		err := ses.CommitTransaction(ctx)
		switch {
		case err == nil:
			if failures == 1 {
				s.sessions.put(ses)
			}
			return nil
		case isRefusedCommit(err):
			return err
		case !mayRepeatCommit(err), wait.For(ctx, backoff.After(failures, 10*time.Millisecond, time.Second)) != nil:
			return outcomeUnknown(err)
		}
	}
}

// abort ends a transaction for which no commit was sent.
func (s *store) abort(ses *session, cause error) {
	ctx, cancel := context.WithTimeout(s.life, abortLimit)
	defer cancel()
	conflict := hasCode(cause, codeWriteConflict)
	if conflict {
		// The server has aborted it. With an ended context the client only resets the session.
		cancel()
	}
	// After any other failure a command may still be on its way, or the abort may be lost. So the
	// session is discarded, and its registration lets another client end it.
	if ses.AbortTransaction(ctx) == nil && (conflict || errors.Is(cause, errRollBack) && ctx.Err() == nil) {
		s.sessions.put(ses)
	}
}
