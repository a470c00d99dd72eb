package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// partitionIDs is the width of a partition: number n holds the IDs from n
	// times this. Each read looks into every partition, so they are few and large.
	partitionIDs = 1_000_000
	// tendEvery is far less than the time in which senders can fill a partition.
	tendEvery = 2 * time.Second
)

// partition names a partition. pgmq allows no $ in a queue's name, so it is no
// other queue's table.
func (l layout) partition(n int64) string { return inPgmq(fmt.Sprintf("%s$%d", l.queue, n)) }

func (l layout) addPartitionSQL(n int64) string {
	return l.partitionSQL(l.partition(n), fmt.Sprintf("FOR VALUES FROM (%d) TO (%d)", n*partitionIDs, (n+1)*partitionIDs))
}

// firstPartitionsSQL includes a default partition, so that a send never fails
// for want of upkeep: other programs do none, and only the owner may.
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

// tendIfDue starts the upkeep of a queue that is in use. Nothing depends on its
// success, so a failure only waits for the next turn.
func (s *store) tendIfDue(t *table) {
	if !t.tended || !t.owned {
		return
	}
	after := t.tendAfter.Load()
	if int64(time.Since(t.loadedAt)) < after || !t.tendAfter.CompareAndSwap(after, int64(2*layoutLife)) {
		return
	}
	s.background.Go(func() {
		// Close lets a turn finish, or a program that exits soon would never do one.
		ctx, cancel := context.WithTimeout(context.Background(), tendEvery)
		defer cancel()
		_ = s.transact(ctx, func(tx pgx.Tx) error { return t.tend(ctx, tx) })
		t.tendAfter.Store(int64(time.Since(t.loadedAt) + tendEvery))
	})
}

// tend makes the next partition and drops the used-up ones that are empty.
func (t *table) tend(ctx context.Context, tx pgx.Tx) error {
	if ddl, err := t.upkeep(ctx, tx); err != nil || len(ddl) == 0 {
		return err
	}
	// Under the lock no send is under way, so a partition that is empty and
	// behind the sequence stays empty. Only what is decided now can be trusted.
	if err := execAll(ctx, tx, brieflySQL, t.sql("LOCK TABLE {queue} IN ACCESS EXCLUSIVE MODE")); err != nil {
		return err
	}
	ddl, err := t.upkeep(ctx, tx)
	if err != nil {
		return err
	}
	return execAll(ctx, tx, ddl...)
}

const partitionsSQL = `
	SELECT (SELECT last_value FROM {sequence}),
	       ARRAY(SELECT split_part(c.relname, '$', 2)::int8
	             FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid
	             WHERE i.inhparent = $1::text::regclass AND c.relname ~ '^[^$]+[$][0-9]+$')`

// upkeep returns the statements that bring the partitions up to date.
func (t *table) upkeep(ctx context.Context, tx pgx.Tx) ([]string, error) {
	var (
		lastID  int64
		numbers []int64
		ddl     []string
	)
	if err := tx.QueryRow(ctx, t.sql(partitionsSQL), inPgmq(t.queue)).Scan(&lastID, &numbers); err != nil {
		return nil, err
	}
	// A missing current partition stays missing: its rows are in the default one.
	current := lastID / partitionIDs
	if !slices.Contains(numbers, current+1) {
		ddl = append(ddl, t.addPartitionSQL(current+1))
	}
	for _, n := range numbers {
		if n >= current {
			continue
		}
		// max reads one end of the primary key, where EXISTS might scan dead rows.
		var empty bool
		err := tx.QueryRow(ctx, "SELECT max(msg_id) IS NULL FROM "+t.partition(n), pgx.QueryExecModeExec).Scan(&empty)
		if err != nil {
			return nil, err
		}
		if empty {
			ddl = append(ddl, "DROP TABLE "+t.partition(n))
		}
	}
	return ddl, nil
}
