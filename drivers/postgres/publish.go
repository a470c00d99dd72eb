package postgres

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/jsonb"
	"github.com/oneq-go/queue/internal/store/pgdb"
	"github.com/oneq-go/queue/internal/store/sidetable"
)

// digestSQL is a hash of the subscriptions of topic $1.
const digestSQL = `(
	SELECT encode(sha256(textsend(string_agg((s.queue_name, s.selector)::text, ',' ORDER BY s.queue_name))), 'hex')
	FROM ` + liveSubscriptionsSQL + ` WHERE s.topic = $1::text)`

// routeSQL lists the subscriptions of topic $1. It takes each table's OID from pg_class,
// so that the OID comes from the same snapshot as the subscription. A row with an empty
// name comes first if row-level security may be hiding subscriptions.
const routeSQL = `
	SELECT s.queue_name, s.selector, m.is_partitioned,
	       coalesce((SELECT oid::int8 FROM pg_class
	                 WHERE relname = ('q_' || s.queue_name)::name AND relnamespace = to_regnamespace('pgmq')), 0),
	       ` + digestSQL + `
	FROM ` + liveSubscriptionsSQL + ` WHERE s.topic = $1::text
	UNION ALL
	SELECT '', '', false, 0, '' WHERE row_security_active('oneq.subscriptions') OR row_security_active('pgmq.meta')
	ORDER BY 1`

// publishSQL stores nothing unless the subscriptions still have digest $2, so a publisher
// can use its cached route and needs only one round trip. With an empty digest it checks
// only that tables $7 still have the OIDs $8. That check does not depend on the snapshot,
// and excludes a recreated queue, which has no subscription. The messages are sent once,
// and one copySQL for each subscription follows.
const publishSQL = `
	WITH route AS MATERIALIZED (
		SELECT CASE WHEN $2::text <> '' THEN $2::text = ` + digestSQL + `
		            ELSE (SELECT bool_and(to_regclass(t.name)::oid::int8 = t.id) FROM unnest($7::text[], $8::int8[]) t (name, id))
		       END IS TRUE AND ` + ownDatabaseSQL + ` AS current
	),
	m AS MATERIALIZED (
		SELECT * FROM unnest(string_to_array($3::text, chr(10), ''), string_to_array($4::text, chr(10), ''), $5::int8[])
		              WITH ORDINALITY m (message, headers, delay, n)
		WHERE (SELECT current FROM route)
	)`

// copySQL is formatted with a subscription's number and its table. $6 has a row of bits
// for each subscription, with a 1 for each message that its selector matches.
const copySQL = `,
	copy%[1]d AS (
		INSERT INTO %[2]s` + insertSQL + `
		FROM m WHERE get_bit($6::varbit, %[1]d * cardinality($5::int8[]) + m.n::int - 1) = 1
	)`

// route is a snapshot of a topic's subscriptions.
type route struct {
	targets []target
	digest  string
	// tables and oids identify the targets' tables, and sql publishes to them.
	tables []string
	oids   []int64
	sql    string
}

type target struct {
	queue, selector string
	partitioned     bool
}

// readRoute returns nil for a topic that has no subscription.
func (s *store) readRoute(ctx context.Context, req driver.PublishRequest) (*route, error) {
	var (
		rt          route
		rowSecurity bool
	)
	err := s.runOutside(ctx, req.Tx, statement{sql: routeSQL, args: []any{req.Topic}, scan: func(r row) error {
		var (
			t   target
			oid int64
		)
		err := r.Scan(&t.queue, &t.selector, &t.partitioned, &oid, &rt.digest)
		if t.queue == "" {
			rowSecurity = true
			return err
		}
		rt.targets, rt.tables, rt.oids = append(rt.targets, t), append(rt.tables, inPgmq("q_"+t.queue)), append(rt.oids, oid)
		return err
	}})
	if err == nil && rowSecurity && len(rt.targets) == 0 {
		err = checkTopicTables(ctx, s.runner(ctx, req.Tx))
	}
	if err != nil && !pgdb.Missing(err) {
		return nil, unsentError{err}
	}
	if len(rt.targets) == 0 {
		return nil, nil
	}
	var sql strings.Builder
	sql.WriteString(publishSQL)
	for i, table := range rt.tables {
		fmt.Fprintf(&sql, copySQL, i, table)
	}
	sql.WriteString("\n\tSELECT current FROM route")
	rt.sql = sql.String()
	s.routes.Put(req.Topic, &rt)
	return &rt, nil
}

func (s *store) Publish(ctx context.Context, req driver.PublishRequest) (driver.PublishResult, error) {
	if sidetable.FeaturesOf(req.Messages) != 0 {
		return s.withFreshRoute(ctx, req, func(rt *route) (driver.PublishResult, bool, error) { return s.publishWithSide(ctx, req, rt) })
	}
	c, err := jsonb.Encode(req.Messages, s.options.NormalizeJSON)
	if err != nil {
		return driver.PublishResult{}, err
	}
	// The caller's snapshot may be too old to check a digest against.
	if rt, ok := s.routes.Get(req.Topic); ok && req.Tx == nil {
		if result, done, err := s.publish(ctx, req, c, rt, rt.digest); done {
			return result, err
		}
		s.routes.Delete(req.Topic)
	}
	return s.withFreshRoute(ctx, req, func(rt *route) (driver.PublishResult, bool, error) { return s.publish(ctx, req, c, rt, "") })
}

// withFreshRoute reads the topic's route and calls attempt, until an attempt is done.
func (s *store) withFreshRoute(ctx context.Context, req driver.PublishRequest, attempt func(*route) (_ driver.PublishResult, done bool, _ error)) (driver.PublishResult, error) {
	// Each retry means that another client has dropped a subscribed queue meanwhile.
	for range maxTries * maxTries {
		rt, err := s.readRoute(ctx, req)
		if err != nil {
			return driver.PublishResult{}, storeError(err)
		}
		if rt == nil {
			return driver.PublishResult{}, nil
		}
		if result, done, err := attempt(rt); done {
			return result, err
		}
		if req.Tx != nil {
			if _, err := s.checkDatabase(ctx, req.Tx); err != nil {
				return driver.PublishResult{}, storeError(err)
			}
		}
	}
	return driver.PublishResult{}, fmt.Errorf("%w: the topic's queues keep being dropped", driver.ErrNotStored)
}

// publish makes one attempt. done is false if the route was out of date, and then nothing
// was stored. An empty digest says that the route was read during this call.
func (s *store) publish(ctx context.Context, req driver.PublishRequest, c jsonb.Columns, rt *route, digest string) (result driver.PublishResult, done bool, err error) {
	n := len(req.Messages)
	bits := bytes.Repeat([]byte{'0'}, n*len(rt.targets))
	for i, t := range rt.targets {
		selected := req.Select(t.selector)
		for _, j := range selected {
			bits[i*n+j] = '1'
		}
		if len(selected) > 0 {
			result.Queues = append(result.Queues, t.queue)
		}
		if t.partitioned {
			// Looking the queue up starts its partition maintenance if that is due.
			_, _ = s.table(ctx, req.Tx, t.queue)
		}
	}
	if req.Tx != nil {
		if held, err := lockTables(ctx, req.Tx, rt.tables); !held {
			return driver.PublishResult{}, err != nil, err
		}
	}
	err = s.run(ctx, req.Tx, statement{
		sql:  rt.sql,
		args: []any{req.Topic, digest, c.Messages, c.Headers, c.Delays, string(bits), rt.tables, rt.oids},
		scan: into(&done),
	})
	switch {
	case req.Tx == nil && (pgdb.Missing(err) || pgdb.Conflict(err)):
		return driver.PublishResult{}, false, nil
	case err != nil:
		return driver.PublishResult{}, true, storeError(err)
	case done && req.Tx == nil && c.AnyVisible():
		s.notify(n, result.Queues...)
	}
	return result, done, nil
}

// lockTables keeps tables from being dropped, with the lock that an insert takes anyway.
// If a table is gone already, the savepoint keeps the error from aborting the caller's
// transaction. Nothing is written inside the savepoint, so it uses no transaction ID.
func lockTables(ctx context.Context, tx driver.Tx, tables []string) (held bool, err error) {
	err = runInTx(ctx, tx, statement{sql: "SAVEPOINT oneq; LOCK TABLE " + strings.Join(tables, ", ") + " IN ROW EXCLUSIVE MODE; RELEASE oneq"})
	if pgdb.Missing(err) {
		return false, runInTx(ctx, tx, statement{sql: "ROLLBACK TO oneq; RELEASE oneq"})
	}
	return err == nil, err
}
