package queue

import (
	"database/sql"

	"github.com/oneq-go/queue/driver"
)

// Tx is a transaction of yours, from [SQLTx], postgres.Tx or mongodb.Tx. It must be on the
// database that the client is on.
type Tx = driver.Tx

// SQLTx wraps a transaction of package database/sql. It may come from any pool
// of yours on the client's database:
//
//	id, err := q.With(queue.SQLTx(tx)).Send(ctx, msg)
//
// SQLite has one writer, so open your pool to wait its turn:
//
//	sql.Open("sqlite", path+"?_pragma=busy_timeout(5000)&_txlock=immediate")
func SQLTx(tx *sql.Tx) Tx { return driver.SQLTx{Tx: tx} }

// With returns a handle whose Send, SendBatch, SendKeyed, Read, Delete, Archive, SetVisibility,
// Get, Cancel and Reschedule run inside your transaction, and commit or roll back with it.
// They are never batched or retried, and Read does not wait. Its other calls,
// and all calls on a store that has no transactions, give [errors.ErrUnsupported]:
// test code that uses it on sqlite:, with a file in a temporary directory.
func (q *Queue) With(tx Tx) *Queue {
	with := *q
	with.engine.Session = q.engine.With(tx)
	return &with
}

// With returns a client whose Publish runs inside your transaction, and whose
// Queue returns handles as [Queue.With] does. Its other calls give
// [errors.ErrUnsupported].
func (c *Client) With(tx Tx) *Client { return &Client{c.engine.With(tx)} }
