package mongodb

import (
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oneq-go/queue/driver"
)

// The server's error codes.
const (
	codeUnauthorized        = 13
	codeNamespaceNotFound   = 26
	codeRoleNotFound        = 31
	codeNamespaceExists     = 48
	codeWriteConflict       = 112
	codeTransactionTooLarge = 388
	codeInterrupted         = 11601
)

func hasCode(err error, codes ...int) bool {
	server, ok := errors.AsType[mongo.ServerError](err)
	return ok && slices.ContainsFunc(codes, server.HasErrorCode)
}

func hasLabel(err error, label string) bool {
	labeled, ok := errors.AsType[mongo.LabeledError](err)
	return ok && labeled.HasErrorLabel(label)
}

// isTransient reports whether a transaction did not commit, and may succeed if it runs again.
func isTransient(err error) bool {
	// A transaction is interrupted if another client took its session for abandoned.
	return !errors.Is(err, errOutcomeUnknown) && (hasLabel(err, "TransientTransactionError") || hasCode(err, codeInterrupted))
}

// isRefusedCommit reports whether the server answered that a transaction did not commit. The
// label alone is no proof: MongoDB's client also puts it on the error of a paused connection
// pool, which has no code, and says nothing about an earlier try whose reply was lost.
func isRefusedCommit(err error) bool {
	reply, _ := errors.AsType[mongo.CommandError](err)
	return reply.Code != 0 && reply.HasErrorLabel("TransientTransactionError") && !mongo.IsTimeout(err)
}

// mayRepeatCommit reports whether another try of a commit may learn its outcome.
func mayRepeatCommit(err error) bool {
	return hasLabel(err, "UnknownTransactionCommitResult") || isTransient(err) || mongo.IsNetworkError(err) || mongo.IsTimeout(err)
}

// errOutcomeUnknown marks the failure of a write that the server may have committed.
var errOutcomeUnknown = errors.New("the outcome of the commit is unknown")

func outcomeUnknown(err error) error { return fmt.Errorf("%w: %w", errOutcomeUnknown, err) }

// sendError adds ErrNotStored to the error of a Send or Publish that may succeed on another try.
func sendError(err error, tx driver.Tx) error {
	if err == nil || tx != nil || isLocked(err) || errors.Is(err, errOutcomeUnknown) || errors.Is(err, driver.ErrNoQueue) || errors.Is(err, driver.ErrTooLarge) {
		return err
	}
	return fmt.Errorf("%w: %w", driver.ErrNotStored, err)
}

func isLocked(err error) bool {
	_, locked := errors.AsType[*driver.LockedError](err)
	return locked
}

func damaged(doc bson.Raw, err error) error {
	return fmt.Errorf("%w: the document with the _id %v is damaged: %w", driver.ErrFormat, doc.Lookup("_id"), err)
}
