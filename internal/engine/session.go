package engine

import (
	"errors"
	"fmt"

	"github.com/oneq-go/queue/driver"
)

// Session is an Engine, as seen from inside or outside a caller's transaction.
type Session struct {
	*Engine
	// inTx is separate from tx so that With(nil) is an error, and not a call outside a transaction.
	inTx bool
	tx   driver.Tx
	// unbatched sends each call to the driver by itself.
	unbatched bool
}

// With returns a Session whose calls run in the transaction.
func (s Session) With(tx driver.Tx) Session { return Session{Engine: s.Engine, inTx: true, tx: tx} }

// InTx reports whether the Session is from With.
func (s Session) InTx() bool { return s.inTx }

// skipsBatching reports whether calls go to the driver one by one.
func (s Session) skipsBatching() bool { return s.inTx || s.unbatched || !s.batches() }

func (s Session) checkTx() error {
	if !s.inTx {
		return nil
	}
	if err := s.requireTxSupport(); err != nil {
		return err
	}
	if tx, isSQL := s.tx.(driver.SQLTx); s.tx == nil || isSQL && tx.Tx == nil {
		return fmt.Errorf("%w: the transaction is nil", driver.ErrInvalid)
	}
	return nil
}

func (s Session) requireNoTx() error {
	if s.inTx {
		return fmt.Errorf("%w: this call cannot run in a transaction: make it without With", errors.ErrUnsupported)
	}
	return nil
}

// Queue is a Session's handle on one queue.
type Queue struct {
	Session
	Name string
	// nameErr is why the store cannot hold a queue of this name, or nil.
	nameErr error
}

// Queue returns a handle, with no I/O.
func (s Session) Queue(name string) Queue {
	return Queue{Session: s, Name: name, nameErr: s.checkQueueName(name)}
}

// Unbatched returns a handle whose calls go to the driver one by one.
func (q *Queue) Unbatched() *Queue {
	alone := *q
	alone.unbatched = true
	return &alone
}

// alone returns a handle for the engine's own work on a queue whose name is valid. Its calls
// go to the driver one by one, outside any transaction.
func (e *Engine) alone(name string) *Queue {
	return &Queue{Session: Session{Engine: e, unbatched: true}, Name: name}
}
