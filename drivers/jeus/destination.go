package jeus

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"

	"github.com/oneq-go/queue/driver"
)

// destination is a queue's or a topic's row, as one transaction read it.
//
// A queue's ID is random, so it also serves as the token of the queue's leases.
// Versions count up from the ID, so a version alone identifies its queue.
type destination struct {
	id, version int64
	// name is set only for a queue.
	name string
	// valid is false once the queue is dropped.
	valid bool
	// now is the database's clock when the row was read, in Unix microseconds.
	now int64
	// binarySafe is the value of the dialect's BinarySafeSQL on the connection that read
	// the row.
	binarySafe bool
	// database is the value of databaseSQL. It is set only in a caller's transaction.
	database string
}

// archiveVersion is the version of the queue's archived rows. Purge never ends this
// version.
func (d destination) archiveVersion() int64 { return d.id }

// directSubscriberID is the ID of the subscriber row for messages sent directly to the
// queue. That row also holds the values that change too often to keep in the
// destination row: the count of messages that have left the queue, and the oldest
// version not yet swept.
func (d destination) directSubscriberID() int64 { return d.id }

// topicSubscriberID is the ID of the subscriber row that ties the queue to a topic.
func (d destination) topicSubscriberID() int64 { return d.id + 1 }

type destinations map[string]destination

func (d destinations) get(name string) (destination, error) {
	q, ok := d[name]
	if !ok {
		return q, fmt.Errorf("%w: %q", driver.ErrNoQueue, name)
	}
	return q, nil
}

// attributes is the content of dt_object.
type attributes struct {
	CreatedAt int64 `json:"created_at"`
}

// findQueues returns the named queues that exist. If head is not empty, it replaces the
// query's first word, SELECT, so that the caller can add a timeout.
func (s *session) findQueues(ctx context.Context, head string, names []string) (destinations, error) {
	var (
		q             destination
		rowSecurityOn bool
	)
	columns, fields := ` dt_name, dt_id, dt_lvid, dt_valid, {now}`, []any{&q.name, &q.id, &q.version, &q.valid, &q.now}
	// Every call starts with this query, so it also reads the settings that can differ
	// between connections or change over time.
	if s.BinarySafeSQL != "" {
		columns, fields = columns+", "+s.BinarySafeSQL, append(fields, &q.binarySafe)
	}
	if s.HasRowSecurity {
		columns, fields = columns+", {row security}", append(fields, &rowSecurityOn)
	}
	if s.inCallerTx {
		columns, fields = columns+", "+s.databaseSQL(), append(fields, &q.database)
	}
	query := cmp.Or(head, "SELECT") + columns + ` FROM {dest} {primary index} WHERE dt_queue = TRUE AND dt_name `
	st := stmt(query+`IN ?`, names)
	if len(names) == 1 {
		st = stmt(query+`= ?`, names[0])
	}
	queues := make(destinations, len(names))
	err := s.queryEach(ctx, st, func(rows *sql.Rows) error {
		err := rows.Scan(fields...)
		queues[q.name] = q
		return err
	})
	if err == nil && s.HasRowSecurity && len(queues) == 0 {
		// The queue may seem missing only because a row-level security policy hides it.
		_, err = s.queryOne(ctx, stmt(`SELECT {row security}`), &rowSecurityOn)
	}
	if err == nil && rowSecurityOn {
		err = s.checkPolicies(ctx)
	}
	return queues, err
}

// readOnlyQueue runs work that only reads a queue. It takes no queue lock, so a Purge
// or Drop may end the queue's version while work runs.
func (s *store) readOnlyQueue(ctx context.Context, name string, work func(*session, destination) error) error {
	return s.readOnly(ctx, nil, onQueue(ctx, name, work))
}

// readOnlyQueueIndexed is like readOnlyQueue, but forces index scans as readOnlyIndexed
// does.
func (s *store) readOnlyQueueIndexed(ctx context.Context, name string, work func(*session, destination) error) error {
	return s.readOnlyIndexed(ctx, onQueue(ctx, name, work))
}

func onQueue(ctx context.Context, name string, work func(*session, destination) error) func(*session) error {
	return func(s *session) error {
		queues, err := s.findQueues(ctx, "", []string{name})
		if err != nil {
			return err
		}
		q, err := queues.get(name)
		if err != nil {
			return err
		}
		return work(s, q)
	}
}

// latestQueue returns a queue as it is committed, even if the session is a caller's
// transaction with an older snapshot. It takes no queue lock.
func (s *session) latestQueue(ctx context.Context, name string) (destination, error) {
	var queues destinations
	err := s.readLatest(ctx, func(s *session) (err error) {
		queues, err = s.findQueues(ctx, "", []string{name})
		return err
	})
	if err == nil && s.inCallerTx {
		err = s.checkDatabase(ctx, queues)
	}
	if err != nil {
		return destination{}, err
	}
	return queues.get(name)
}

// addDestination makes a queue's or a topic's row, unless the name is taken.
func (s *session) addDestination(ctx context.Context, name string, queue bool) (d destination, added bool, err error) {
	d.id = 1 + rand.Int64N(1<<62)
	d.version = d.id + 1
	if _, err := s.queryOne(ctx, stmt(`SELECT {now}`), &d.now); err != nil {
		return d, false, err
	}
	object, err := json.Marshal(attributes{CreatedAt: d.now})
	if err != nil {
		return d, false, err
	}
	n, err := s.exec(ctx, stmt(`
		INSERT {ignore} INTO {dest} (dt_id, dt_name, dt_queue, dt_valid, dt_lvid, dt_dynamic, dt_object)
		VALUES (?, ?, ?, TRUE, ?, TRUE, ?) {on conflict do nothing}`, d.id, name, queue, d.version, object))
	return d, n > 0, err
}
