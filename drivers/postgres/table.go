package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres/internal/jsonb"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
	"github.com/oneq-go/queue/internal/throttle"
)

// layoutTTL is how long a layout is cached. A change that makes no statement fail, such as
// a column added by an upgrade of pgmq, can go unnoticed for this long.
const layoutTTL = time.Minute

// layout describes a queue's tables, as read from the catalog.
type layout struct {
	// name is the queue's. id is its ID in the side tables, and oid that of its table.
	name    string
	id, oid int64
	// queue and archive are bare names. sequence is qualified and quoted.
	queue, archive, sequence string
	// pgmq 1.10 added the column last_read_at, but an upgrade may not have added it to both
	// tables.
	queueLastRead, archiveLastRead bool
	hasHeaders                     bool
	// readsHeaders is false for a role that may read only some other columns, as for metrics.
	readsHeaders               bool
	indexed                    bool
	unlogged, sequenceUnlogged bool
	// ownPartitions says that this driver manages the partitions, and not pg_partman.
	partitioned, ownPartitions bool
	// owned says that this role may alter the table, and the server takes writes.
	owned bool
	// rowSecurity and archiveRowSecurity say that row-level security on that table applies
	// to role.
	rowSecurity, archiveRowSecurity bool
	role                            string
	// mayLackIdentity says that the database has publications, and that the queue's table
	// does not use a primary key as its replica identity.
	mayLackIdentity bool
}

// layoutSQL looks the name up in pgmq.meta, so that names are case-sensitive although
// table names are lower case. It locks neither of the queue's tables.
var layoutSQL = `
	SELECT ` + queueIDSQL + `, q.oid::int8, q.relname::text, a.relname::text, coalesce(s.name, ''),
	       EXISTS (SELECT FROM pg_attribute WHERE attrelid = q.oid AND attname = 'last_read_at'),
	       EXISTS (SELECT FROM pg_attribute WHERE attrelid = a.oid AND attname = 'last_read_at'),
	       EXISTS (SELECT FROM pg_attribute WHERE attrelid = q.oid AND attname = 'headers'),
	       NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = q.oid AND attname IN ('msg_id', 'headers')
	                     AND NOT has_column_privilege(attrelid, attnum, 'SELECT')),
	       EXISTS (SELECT FROM pg_index
	               WHERE indexrelid IN (to_regclass(format('pgmq.%I', q.relname || '_vt_idx')),
	                                    to_regclass(format('pgmq.%I', q.relname || '$read_idx')))
	                 AND indrelid = q.oid AND indisvalid AND indexprs IS NOT NULL),
	       m.is_unlogged,
	       EXISTS (SELECT FROM pg_class WHERE oid = to_regclass(s.name) AND relpersistence = 'u'),
	       q.relkind = 'p', to_regclass(format('pgmq.%I', q.relname || '$default')) IS NOT NULL,
	       pg_has_role(q.relowner, 'USAGE') AND NOT current_setting('transaction_read_only')::bool,
	       row_security_active(q.oid), row_security_active(a.oid), quote_ident(current_user),
	       EXISTS (SELECT FROM pg_publication)
	           AND (q.relreplident <> 'd' OR NOT EXISTS (SELECT FROM pg_index WHERE indrelid = q.oid AND indisprimary))
	FROM pgmq.meta m
	JOIN pg_class q ON q.oid = to_regclass(format('pgmq.%I', lower('q_' || $1::text)))
	JOIN pg_class a ON a.oid = to_regclass(format('pgmq.%I', lower('a_' || $1::text))),
	LATERAL pg_get_serial_sequence(format('pgmq.%I', q.relname), 'msg_id') s (name)
	WHERE m.queue_name = $1::text`

// readLayout returns ErrNoQueue if the queue does not exist.
func readLayout(name string, run runner) (layout, error) {
	l := layout{name: name}
	err := run(statement{sql: layoutSQL, args: []any{name}, scan: into(
		&l.id, &l.oid, &l.queue, &l.archive, &l.sequence, &l.queueLastRead, &l.archiveLastRead, &l.hasHeaders, &l.readsHeaders,
		&l.indexed, &l.unlogged, &l.sequenceUnlogged, &l.partitioned, &l.ownPartitions, &l.owned,
		&l.rowSecurity, &l.archiveRowSecurity, &l.role, &l.mayLackIdentity)})
	switch {
	case pgdb.Missing(err), err == nil && l.queue == "":
		return l, driver.ErrNoQueue
	case err != nil:
		return l, unsentError{err}
	}
	return l, nil
}

// table is the cached state of one queue.
type table struct {
	layout
	// salt is mixed into lease tokens. One Publish can store rows with the same ID and
	// enqueue time in several queues, and their leases must still differ.
	salt     uint64
	loadedAt time.Time
	names    *strings.Replacer
	expanded sync.Map
	cursor   scanCursor
	// sendErr and archiveErr, unless nil, are the errors with which sends and archive calls
	// must fail, because the table's setup would break the driver contract.
	sendErr, archiveErr error

	// maintainAfter is when partition maintenance is next due, and contendedUntil is when
	// settling calls stop checking for locked rows first. Both are durations since loadedAt.
	maintainAfter, contendedUntil atomic.Int64
	// maintenancePending says that the queue was used after its last partition maintenance.
	maintenancePending atomic.Bool
	maintenanceLog     throttle.Log
	// pollable says that a Read found the queue empty, and no poll has failed on it since.
	pollable atomic.Bool
	// hasGroups says that this client has met a grouped message in the queue. From then on it
	// removes the queue's messages in a transaction, which can advance their groups.
	hasGroups atomic.Bool
}

func newTable(l layout) *table {
	hash := fnv.New64a()
	hash.Write([]byte(l.queue))
	var setLastRead, lastRead string
	if l.queueLastRead {
		setLastRead = ", last_read_at = statement_timestamp()"
		if l.archiveLastRead {
			lastRead = ", last_read_at"
		}
	}
	grouped, parked, retrying := jsonb.GroupedSQL, "("+parkedTimeSQL+" AND "+jsonb.GroupedSQL+")", jsonb.HasCurrentNoteSQL
	if !l.readsHeaders {
		// Such a role works as other programs do, with no knowledge of groups and notes.
		grouped, parked, retrying = "false", parkedTimeSQL, "false"
	}
	return &table{layout: l, salt: hash.Sum64(), loadedAt: time.Now(), names: strings.NewReplacer(
		"{queue}", inPgmq(l.queue),
		"{archive}", inPgmq(l.archive),
		"{sequence}", l.sequence,
		"{set_last_read_at}", setLastRead,
		"{last_read_at}", lastRead,
		"{grouped}", grouped,
		"{retrying}", retrying,
		"{parked}", parked,
		"{parked_for}", parkedForSQL,
		"{result_bytes}", strconv.Itoa(driver.ResultBytes),
	)}
}

// sql replaces the placeholders in a statement, such as {queue}. template must be a
// constant, because each result is cached.
func (t *table) sql(template string) string {
	sql, ok := t.expanded.Load(template)
	if !ok {
		sql = t.names.Replace(template)
		t.expanded.Store(template, sql)
	}
	return sql.(string)
}

// conditional is [table.sql] for a statement that has ownDatabaseSQL. The function that it returns
// puts a condition in that place.
func (t *table) conditional(template string) func(condition string) string {
	return func(condition string) string { return strings.Replace(t.sql(template), ownDatabaseSQL, condition, 1) }
}

// table returns a queue's cached state, usually with no round trip. It never reads the
// catalog in the caller's transaction, whose snapshot may be older than the queue.
func (s *store) table(ctx context.Context, tx driver.Tx, name string) (*table, error) {
	t, ok := s.queues.Get(name)
	if !ok || time.Since(t.loadedAt) > layoutTTL {
		loaded, err := loadTable(ctx, s.runner(ctx, tx), name)
		if err != nil {
			s.queues.Delete(name)
			return nil, err
		}
		loaded.hasGroups.Store(ok && t.id == loaded.id && t.hasGroups.Load())
		t = loaded
		s.queues.Put(name, t)
	}
	s.maintainIfDue(t)
	return t, nil
}

func (l layout) checkFormat() error {
	switch table := inPgmq(l.queue); {
	case !l.hasHeaders:
		return fmt.Errorf("%w: table %s does not have the layout of pgmq 1.5 or later", driver.ErrFormat, table)
	case l.sequence == "":
		return fmt.Errorf("%w: column msg_id of table %s has no sequence: before you call Create again, run: "+
			"ALTER TABLE %[2]s ALTER msg_id DROP DEFAULT, ALTER msg_id ADD GENERATED ALWAYS AS IDENTITY", driver.ErrFormat, table)
	}
	return nil
}

// loadTable reads a queue's layout. It fails if row-level security hides the queue's
// messages.
func loadTable(ctx context.Context, run runner, name string) (*table, error) {
	l, err := readLayout(name, run)
	if errors.Is(err, driver.ErrNoQueue) {
		return nil, explainMissing(ctx, run, name)
	}
	if pgcheck.Code(err) == pgcheck.InsufficientPrivilege {
		return nil, explainForbidden(ctx, run, err)
	}
	if err := cmp.Or(err, l.checkFormat()); err != nil {
		return nil, err
	}
	t := newTable(l)
	if l.rowSecurity {
		if err := pgcheck.RowSecurity(ctx, run.query, inPgmq(l.queue)); err != nil {
			return nil, unsentError{err}
		}
	}
	if l.archiveRowSecurity {
		t.archiveErr = pgcheck.RowSecurity(ctx, run.query, inPgmq(l.archive))
	}
	if l.mayLackIdentity {
		defects, err := identityDefects(run, inPgmq(l.queue))
		if err != nil {
			return nil, unsentError{err}
		}
		if len(defects) > 0 {
			t.sendErr = defects[0]
		}
	}
	return t, nil
}

// errOutdated makes withTable read the layout again and retry.
var errOutdated = errors.New("the queue's table keeps changing")

// withArchive is withTable for a call that uses the archive.
func (s *store) withArchive(ctx context.Context, tx driver.Tx, name string, do func(*table) error) error {
	return s.withTable(ctx, tx, name, func(t *table) error {
		if t.archiveErr != nil {
			s.queues.Delete(name)
			return t.archiveErr
		}
		return do(t)
	})
}

// withTable calls do with a queue's table. Outside the caller's transaction, it retries if
// the statement failed because of a deadlock or because the table had been replaced.
func (s *store) withTable(ctx context.Context, tx driver.Tx, name string, do func(*table) error) error {
	for try := 1; ; try++ {
		t, err := s.table(ctx, tx, name)
		if err != nil {
			return err
		}
		err = do(t)
		if err == nil || errors.Is(err, driver.ErrNoQueue) {
			return err
		}
		outdated := pgdb.Missing(err) || pgcheck.Code(err) == pgcheck.UndefinedColumn || errors.Is(err, errOutdated)
		if outdated {
			s.queues.Delete(name)
		}
		if tx == nil && try < maxTries && (outdated || pgdb.Conflict(err)) {
			continue
		}
		switch {
		case !pgdb.Missing(err):
			return s.diagnose(ctx, tx, t, err)
		case tx != nil:
			return fmt.Errorf("%w, or the transaction is on another database: %w", driver.ErrNoQueue, err)
		}
		return fmt.Errorf("%w: %w", driver.ErrNoQueue, err)
	}
}
