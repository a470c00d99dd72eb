// Package contender opens oneq and its peers on scratch stores, each with the
// settings that suit it best.
package contender

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/bench/internal/workload"
)

// poolSize is the number of server connections that each contender gets.
const poolSize = 16

// Contender is a queue implementation on one store.
type Contender struct {
	Name string
	Open workload.Opener
	// Needs, if set, returns why the contender cannot run here.
	Needs func(context.Context) error
	// Ours says that the contender is oneq, so its runs are included in the CPU profile.
	Ours bool
}

// Unavailable returns why c cannot run here, or nil if it can.
func (c Contender) Unavailable(ctx context.Context) error {
	if c.Needs == nil {
		return nil
	}
	return c.Needs(ctx)
}

// Named returns c under another name.
func (c Contender) Named(name string) Contender {
	c.Name = name
	return c
}

// extend returns c with each of its queues, which are of type Q, wrapped.
func extend[Q workload.Queue](c Contender, wrap func(Q) workload.Queue) Contender {
	open := c.Open
	c.Open = func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
		opened, err := open(ctx, cleanup)
		if err != nil {
			return nil, err
		}
		q, err := workload.As[Q](opened)
		return wrap(q), err
	}
	return c
}

// Attach opens, in another process, the queue with a [workload.Sharer]'s address.
func Attach(ctx context.Context, address string, cleanup *workload.Cleanup) (workload.Consumer, error) {
	kind, url, _ := strings.Cut(address, " ")
	switch kind {
	case "river":
		return attachRiver(ctx, url, cleanup)
	case "oneq":
		client, err := queue.Open(ctx, url)
		if err != nil {
			return nil, err
		}
		cleanup.Add(client.Close)
		return &OneqQueue{Client: client, Queue: client.Queue(queueName)}, nil
	}
	return nil, fmt.Errorf("%s names no contender", workload.ReaderVariable)
}

// oneByOne sends a batch through a call that takes one message.
func oneByOne(bodies [][]byte, send func([]byte) error) error {
	for _, body := range bodies {
		if err := send(body); err != nil {
			return err
		}
	}
	return nil
}

// table lists a peer's messages with a query whose one column is the body.
type table struct {
	db     *sql.DB
	bodies string
}

func (t table) List(ctx context.Context, got func([]byte)) error {
	rows, err := t.db.QueryContext(ctx, t.bodies)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var body sql.RawBytes
		if err := rows.Scan(&body); err != nil {
			return err
		}
		got(body)
	}
	return rows.Err()
}

// insert runs a multi-row INSERT. statement ends in VALUES, and row, which has one
// placeholder, is repeated for each body.
func (t table) insert(ctx context.Context, statement, row string, bodies [][]byte) error {
	args := make([]any, len(bodies))
	for i, body := range bodies {
		args[i] = body
	}
	_, err := t.db.ExecContext(ctx, statement+strings.Repeat(row+",", len(bodies)-1)+row, args...)
	return err
}

func inTx(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // after a commit it does nothing, and otherwise there is an error already
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
