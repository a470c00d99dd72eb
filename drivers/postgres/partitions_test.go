package postgres_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/postgres"
)

const partitionsSQL = `SELECT string_agg(split_part(relname, '$', 2), ' ' ORDER BY relname COLLATE "C")
	FROM pg_class WHERE relispartition AND relkind = 'r'`

func TestPartitionsAreMadeAheadAndDroppedOnlyWhenEmpty(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs", queue.Partitioned(), queue.Unlogged())
	ownPartitions := func(want string) {
		t.Helper()
		f.eventually("the partitions are "+want, func() bool {
			_, err := q.Metrics(f.ctx)
			f.check(err)
			return f.value(partitionsSQL) == want
		})
	}
	f.send(q, "old")
	f.exec("SELECT setval('pgmq.q_jobs_msg_id_seq', 1500000)")
	f.send(q, "new")
	ownPartitions("0 1 2 default")
	// Both rows are the first of their partitions, and so have the same ctid.
	old := f.wantRead(q, 1, "old")

	f.exec("SELECT setval('pgmq.q_jobs_msg_id_seq', 7000000)")
	f.send(q, "spilt 1", "spilt 2")
	ownPartitions("0 1 8 default")
	f.want("rows in the default partition", "2", `SELECT count(*) FROM pgmq."q_jobs$default"`)
	msgs := f.wantRead(q, 5, "new", "spilt 1", "spilt 2")
	f.check(q.Archive(f.ctx, msgs[0].Receipt, msgs[1].Receipt))
	f.check(q.Delete(f.ctx, msgs[2].Receipt))
	ownPartitions("0 8 default")
	f.check(q.Delete(f.ctx, old[0].Receipt))
	ownPartitions("8 default")
	f.want("logged partitions", "0", "SELECT count(*) FROM pg_class WHERE relispartition AND relkind = 'r' AND relpersistence <> 'u'")
}

func TestAPartitionStaysForASendThatHasNotCommitted(t *testing.T) {
	f := setUp(t)
	q := f.create("jobs", queue.Partitioned())
	tx := f.begin(pgx.ReadCommitted)
	f.send(q.With(postgres.Tx(tx)), "slow")
	f.exec("SELECT setval('pgmq.q_jobs_msg_id_seq', 1500000)")
	// A client starts maintenance at its first call, and finishes it before it closes.
	maintainPartitions := func() {
		other := newFixture(t, f.url)
		other.send(other.client.Queue("jobs"), "quick")
		f.check(other.client.Close())
	}
	maintainPartitions()
	f.check(tx.Commit(f.ctx))
	f.eventually("a partition is added", func() bool {
		maintainPartitions()
		return strings.Contains(f.value(partitionsSQL), "2")
	})
	f.wantRead(q, 1, "slow")
}
