package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue/internal/store/doctor"
	"github.com/oneq-go/queue/internal/store/pgdb"
)

const (
	// partitionIDs is the number of IDs in a partition: partition n starts at ID n *
	// partitionIDs. Each Read searches every partition, so partitions are few and large.
	partitionIDs = 1_000_000
	// maintenanceInterval is far less than the time in which senders can fill a partition.
	maintenanceInterval = 2 * time.Second
)

// partition returns the quoted name of partition n. pgmq allows no $ in a queue's name, so
// the name cannot be another queue's table.
func (l layout) partition(n int64) string { return inPgmq(fmt.Sprintf("%s$%d", l.queue, n)) }

func (l layout) addPartitionSQL(n int64) string {
	return l.partitionSQL(l.partition(n), fmt.Sprintf("FOR VALUES FROM (%d) TO (%d)", n*partitionIDs, (n+1)*partitionIDs))
}

// firstPartitionsSQL includes a default partition, so that a send never fails because the
// next partition is missing. Other programs do not add partitions, and only the table's
// owner may.
func (l layout) firstPartitionsSQL() []string {
	return []string{l.partitionSQL(inPgmq(l.queue+"$default"), "DEFAULT"), l.addPartitionSQL(0), l.addPartitionSQL(1)}
}

func (l layout) partitionSQL(name, bounds string) string {
	persistence := ""
	if l.unlogged {
		persistence = "UNLOGGED"
	}
	return fmt.Sprintf("CREATE %s TABLE %s PARTITION OF %s %s", persistence, name, inPgmq(l.queue), bounds)
}

// maintainIfDue starts partition maintenance in the background, if it is due. No message
// depends on its success, so a failure is only logged, and retried at the next interval.
func (s *store) maintainIfDue(t *table) {
	if !t.ownPartitions {
		return
	}
	after := t.maintainAfter.Load()
	due := t.owned && int64(time.Since(t.loadedAt)) >= after && t.maintainAfter.CompareAndSwap(after, int64(2*layoutTTL))
	// Waiting readers make no calls, so the poll uses this flag to start the maintenance
	// that follows the queue's last call.
	if t.maintenancePending.Store(t.owned && !due); !due {
		return
	}
	s.background.Go(func() {
		// Close does not cancel maintenance, or a short-lived program would never complete
		// any.
		ctx, cancel := context.WithTimeout(context.Background(), maintenanceInterval)
		defer cancel()
		var ownerErr error
		err := s.transactOnce(ctx, ddlLockWait, func(tx pgx.Tx) (err error) {
			ownerErr, err = t.maintainPartitions(ctx, tx)
			return err
		})
		if err := cmp.Or(err, ownerErr); err != nil && !pgdb.Missing(err) {
			t.maintenanceLog.Warn(ctx, s.options.Logger, "oneq: cannot add or drop the queue's partitions; no message is lost", "table", inPgmq(t.queue), "error", err)
		}
		t.maintainAfter.Store(int64(time.Since(t.loadedAt) + maintenanceInterval))
	})
}

// maintainPartitions creates the next partition and drops the old partitions that are
// empty. ownerErr reports a partition that this role may not drop.
func (t *table) maintainPartitions(ctx context.Context, tx pgx.Tx) (ownerErr, err error) {
	run := inTx(ctx, tx)
	found, err := t.readPartitions(run)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(found.list, func(p partition) bool { return !p.owned }); i >= 0 {
		ownerErr = found.ownerDefect(found.list[i])
	}
	if ddl, err := t.maintenanceDDL(run, found); err != nil || len(ddl) == 0 {
		return ownerErr, err
	}
	// No send can be running while this lock is held, so an empty partition behind the
	// sequence stays empty. Decide again under the lock, because the first check may be
	// stale.
	if err := execAll(ctx, tx, t.sql("LOCK TABLE {queue} IN ACCESS EXCLUSIVE MODE")); err != nil {
		return ownerErr, err
	}
	if found, err = t.readPartitions(run); err != nil {
		return ownerErr, err
	}
	ddl, err := t.maintenanceDDL(run, found)
	if err != nil {
		return ownerErr, err
	}
	return ownerErr, execAll(ctx, tx, ddl...)
}

// partitions are a queue's numbered partitions.
type partitions struct {
	list []partition
	// owner is the quoted name of the role that owns the queue's table.
	owner string
}

type partition struct {
	name   string
	number int64
	// owned says that this role may drop the partition. foreign says that the partition's
	// owner differs from the queue's owner.
	owned, foreign bool
}

const partitionsSQL = `
	SELECT quote_ident(pg_get_userbyid(q.relowner)), coalesce(split_part(c.relname, '$', 2)::int8, -1),
	       coalesce(pg_has_role(c.relowner, 'USAGE'), false), coalesce(c.relowner <> q.relowner, false)
	FROM pg_class q
	LEFT JOIN (pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid AND c.relname ~ '^[^$]+[$][0-9]+$') ON i.inhparent = q.oid
	WHERE q.oid = $1::text::regclass`

func (t *table) readPartitions(run runner) (partitions, error) {
	var found partitions
	err := run(statement{sql: partitionsSQL, args: []any{inPgmq(t.queue)}, scan: func(r row) error {
		var p partition
		err := r.Scan(&found.owner, &p.number, &p.owned, &p.foreign)
		if p.name = t.partition(p.number); p.number >= 0 {
			found.list = append(found.list, p)
		}
		return err
	}})
	return found, err
}

func (ps partitions) setOwnerSQL(name string) string {
	return "ALTER TABLE " + name + " OWNER TO " + ps.owner
}

func (ps partitions) ownerDefect(p partition) defect {
	return defect{doctor.Warning, "partition " + p.name + " does not belong to the queue's owner, who cannot drop it", ps.setOwnerSQL(p.name)}
}

// maintenanceDDL returns the statements that bring the partitions up to date.
func (t *table) maintenanceDDL(run runner, found partitions) ([]string, error) {
	var (
		lastID int64
		ddl    []string
	)
	if err := run(statement{sql: t.sql("SELECT last_value FROM {sequence}"), scan: into(&lastID)}); err != nil {
		return nil, err
	}
	// If the current partition is missing, do not create it: its rows are already in the
	// default partition.
	current := lastID / partitionIDs
	if !slices.ContainsFunc(found.list, func(p partition) bool { return p.number == current+1 }) {
		// Give the new partition to the queue's owner, who could not drop a partition that a
		// superuser owns.
		ddl = append(ddl, t.addPartitionSQL(current+1), found.setOwnerSQL(t.partition(current+1)))
	}
	for _, p := range found.list {
		if !p.owned {
			continue
		}
		var empty bool
		if p.number < current {
			// max reads one end of the primary key, where EXISTS might scan dead rows.
			if err := run(statement{planner: byIndexSQL, sql: "SELECT max(msg_id) IS NULL FROM " + p.name, scan: into(&empty)}); err != nil {
				return nil, err
			}
		}
		if empty {
			ddl = append(ddl, "DROP TABLE "+p.name)
		} else if p.foreign {
			ddl = append(ddl, found.setOwnerSQL(p.name))
		}
	}
	return ddl, nil
}
