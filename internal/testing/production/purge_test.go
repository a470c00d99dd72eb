package production

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// The Purge is stopped between two of its steps, by its only connection being taken.
func TestPurgeDoesNotFollowItsNameIntoANewQueue(t *testing.T) {
	t.Parallel()
	b := backend{kind: testserver.Postgres}
	database := b.database(t)
	p, other := b.program(t, database, 1), storetest.Open(t, database)
	q := storetest.Must(p.Create(t.Context(), "jobs"))(t)
	send(t, q, "held")
	send(t, q, "free")
	holder := storetest.Must(testserver.DB(t, database).BeginTx(t.Context(), nil))(t)
	storetest.Must(holder.Exec("SELECT FROM pgmq.q_jobs WHERE msg_id = 1 FOR UPDATE"))(t)
	purged := start(t, "Purge", func() error {
		_, err := q.Purge(t.Context())
		return err
	})
	storetest.Eventually(t, "the Purge waits for the held message", func() bool {
		return storetest.Must(other.Queue("jobs").Metrics(t.Context()))(t).Length == 1
	})
	_, end, err := p.begin(t.Context())
	storetest.OK(t, errors.Join(err, holder.Commit(), other.Drop(t.Context(), "jobs")))
	again := storetest.Must(other.Create(t.Context(), "jobs"))(t)
	send(t, again, "new")
	storetest.OK(t, errors.Join(end(false), purged()))
	if n := storetest.Must(again.Metrics(t.Context()))(t).Length; n != 1 {
		t.Errorf("the new queue has %d messages, want 1", n)
	}
}

func TestAMySQLPurgeEndsAtTheServersLimitOnALockWait(t *testing.T) {
	t.Parallel()
	b := backend{kind: testserver.MySQL}
	database := b.database(t)
	q := storetest.Must(storetest.Open(t, b.url(database, "innodb_lock_wait_timeout=1")).Create(t.Context(), "jobs"))(t)
	send(t, q, "held")
	holder := storetest.Must(testserver.DB(t, database).BeginTx(t.Context(), nil))(t)
	storetest.Must(q.With(queue.SQLTx(holder)).Read(t.Context(), queue.ReadOptions{}))(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := q.Purge(ctx); err == nil || ctx.Err() != nil {
		t.Errorf("Purge gave %v", err)
	}
	storetest.OK(t, holder.Rollback())
}
