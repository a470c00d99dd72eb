package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/pgcheck"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

// defect is something that a table lacks, such as an index. Create repairs a queue's
// defects if the role may, Examine lists them, and a call that fails because of a defect
// names it in its error.
type defect struct {
	severity doctor.Severity
	detail   string
	// repair is the SQL that fixes the defect.
	repair string
}

func (d defect) Error() string { return d.detail + ": as the table's owner, run: " + d.repair }

// noReplicaIdentitySQL finds the tables among $1 and their partitions that refuse updates
// or deletes because they are in a publication and have no replica identity.
const noReplicaIdentitySQL = `
	SELECT ARRAY(
		SELECT format('%I.%I', n.nspname, c.relname)
		FROM unnest($1::text[]) t (name), to_regclass(t.name) root (id), pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid = ANY (root.id::oid || ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = root.id))
		  AND c.relkind = 'r' AND c.relpersistence = 'p' AND c.relreplident <> 'f'
		  AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND (indisreplident OR indisprimary AND c.relreplident = 'd'))
		  AND EXISTS (
			SELECT FROM pg_publication p WHERE (pubupdate OR pubdelete) AND (puballtables
				OR p.oid IN (SELECT prpubid FROM pg_publication_rel WHERE prrelid IN (c.oid, root.id))
				OR p.oid IN (SELECT pnpubid FROM pg_publication_namespace WHERE pnnspid = c.relnamespace)))
		ORDER BY 1)`

func identityDefects(run runner, tables ...string) ([]defect, error) {
	var (
		names   []string
		defects []defect
	)
	err := run(statement{sql: noReplicaIdentitySQL, args: []any{tables}, scan: into(&names)})
	for _, name := range names {
		defects = append(defects, defect{
			doctor.Problem, "table " + name + " is in a publication and has no replica identity, so its rows cannot be changed or deleted",
			"ALTER TABLE " + name + " REPLICA IDENTITY FULL",
		})
	}
	return defects, err
}

// withReplicaIdentity calls do, which changes pgmq.meta. pgmq and earlier releases created
// that table without a key, so a publication can make the change fail. In that case
// withReplicaIdentity gives the table a replica identity and calls do again.
func (s *store) withReplicaIdentity(ctx context.Context, do func() error) error {
	failure := do()
	if pgcheck.Code(failure) != pgcheck.NotInPrerequisiteState {
		return failure
	}
	defects, err := identityDefects(s.runner(ctx, nil), "pgmq.meta")
	if err != nil || len(defects) == 0 {
		return errors.Join(failure, err)
	}
	err = s.transact(ctx, shortLockWait, func(tx pgx.Tx) error { return execAll(ctx, tx, defects[0].repair) })
	if err != nil {
		return fmt.Errorf("%w: %w", err, defects[0])
	}
	return do()
}

// lastIDSQL selects the greatest ID in a queue and its archive, if the sequence is behind
// that ID. This happens when rows were copied without the sequence, as by logical
// replication.
const lastIDSQL = `FROM (SELECT greatest((SELECT max(msg_id) FROM {queue}), (SELECT max(msg_id) FROM {archive}))) used (id) ` +
	`WHERE id > (SELECT last_value - (NOT is_called)::int FROM {sequence})`

func sequenceDefects(run runner, t *table) (defects []defect, err error) {
	err = run(statement{planner: byIndexSQL, sql: t.sql("SELECT id " + lastIDSQL), scan: func(r row) error {
		var id int64
		err := r.Scan(&id)
		defects = []defect{{
			doctor.Problem, fmt.Sprintf("sequence %s is behind message %d, so IDs are given twice", t.sequence, id),
			"SELECT setval(" + literal(t.sequence) + ", id) " + t.sql(lastIDSQL),
		}}
		return err
	}})
	return defects, err
}

// indexedSQL reports whether table $1 has an index that starts with column $2.
const indexedSQL = `
	SELECT EXISTS (SELECT FROM pg_index i JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
	               WHERE i.indrelid = to_regclass($1::text) AND a.attname = $2::text AND i.indisvalid AND i.indpred IS NULL)`

func hasIndex(run runner, table, column string) (found bool, err error) {
	err = run(statement{sql: indexedSQL, args: []any{table, column}, scan: into(&found)})
	return found, err
}

func indexDefects(run runner, t *table) ([]defect, error) {
	var defects []defect
	if !t.indexed {
		index := t.queue + "$read_idx"
		defects = append(defects, defect{
			doctor.Warning, "table " + inPgmq(t.queue) + " has no index in reading order, so reads slow down as it grows",
			// A concurrent build that failed leaves an invalid index under the name.
			"DROP INDEX IF EXISTS " + inPgmq(index) + "; " + readIndexSQL(index, t.queue),
		})
	}
	if t.partitioned && !t.ownPartitions {
		// pgmq gives the tables that pg_partman manages other indexes.
		return defects, nil
	}
	for _, index := range []struct{ table, column, repair string }{
		{t.queue, "msg_id", "ALTER TABLE %s ADD PRIMARY KEY (msg_id)"},
		{t.archive, "msg_id", "CREATE INDEX ON %s (msg_id)"},
		{t.archive, "archived_at", "CREATE INDEX ON %s (archived_at)"},
	} {
		table := inPgmq(index.table)
		if found, err := hasIndex(run, table, index.column); err != nil {
			return defects, err
		} else if !found {
			defects = append(defects, defect{
				doctor.Warning, "table " + table + " has no index on " + index.column + ", so calls slow down as it grows", fmt.Sprintf(index.repair, table),
			})
		}
	}
	return defects, nil
}

// queueDefects lists a queue's defects. If a check fails, it still returns the defects
// that the other checks found.
func queueDefects(run runner, t *table) ([]defect, error) {
	defects, indexErr := indexDefects(run, t)
	if t.sequenceUnlogged {
		defects = append(defects, defect{
			doctor.Warning, "sequence " + t.sequence + " is unlogged, so a crash starts its IDs again", logSequenceSQL(t.sequence),
		})
	}
	identity, identityErr := identityDefects(run, inPgmq(t.queue), inPgmq(t.archive))
	sequence, sequenceErr := sequenceDefects(run, t)
	return slices.Concat(sequence, defects, identity), cmp.Or(indexErr, identityErr, sequenceErr)
}

// repair fixes a queue's defects, if this role owns the queue and its tables are not
// locked. This is also how a queue that pgmq created gets the read index. A repair that
// must be postponed is tried again by the next Create.
func (s *store) repair(ctx context.Context, name string, t *table) error {
	if !t.owned {
		return nil
	}
	postponed := func(err error) bool {
		// A queue that was dropped meanwhile did exist when Create began.
		return lockTimedOut(err) || pgdb.TimedOut(err) && ctx.Err() == nil || pgdb.Missing(err) ||
			pgcheck.Code(err) == pgcheck.InsufficientPrivilege || pgdb.RefusedData(err) || errors.Is(err, driver.ErrNoQueue)
	}
	defects, err := queueDefects(s.runner(ctx, nil).once, t)
	if err != nil && !postponed(err) {
		return err
	}
	for _, d := range defects {
		err := s.transactOnce(ctx, ddlLockWait, func(tx pgx.Tx) error {
			l, err := lockQueue(ctx, tx, name)
			if err != nil {
				return err
			}
			// Another client may have repaired the defect first.
			if current, err := queueDefects(inTx(ctx, tx), newTable(l)); err != nil || !slices.Contains(current, d) {
				return err
			}
			// The lock blocks senders, who could otherwise take IDs beyond the value that a
			// sequence is about to be set to.
			return execAll(ctx, tx, t.sql("LOCK TABLE {queue} IN SHARE MODE"), d.repair)
		})
		s.queues.Delete(name)
		if err != nil && !postponed(err) {
			return fmt.Errorf("%w: %w", err, d)
		}
		if err != nil && (d.severity == doctor.Problem || pgdb.RefusedData(err)) {
			s.options.Logger.Warn("oneq: cannot repair the queue now: "+d.Error(), "queue", name, "error", err)
		}
	}
	return nil
}

// diagnose adds the queue's defect and its remedy to a statement's error, if the SQLSTATE
// suggests a defect.
func (s *store) diagnose(ctx context.Context, tx driver.Tx, t *table, failure error) error {
	// If a check for defects fails, return the original error alone.
	var defects []defect
	switch run := s.runner(ctx, tx); pgcheck.Code(failure) {
	case pgcheck.UniqueViolation:
		defects, _ = sequenceDefects(run.once, t)
	case pgcheck.NotInPrerequisiteState:
		defects, _ = identityDefects(run.once, inPgmq(t.queue), inPgmq(t.archive))
	case pgcheck.InsufficientPrivilege:
		if !t.rowSecurity && !errors.Is(failure, driver.ErrNeedsMigration) {
			return fmt.Errorf("%w: as the queue's owner, run: %s", failure, t.grantSQL())
		}
	}
	if len(defects) == 0 {
		return failure
	}
	return fmt.Errorf("%w: %w", failure, defects[0])
}
