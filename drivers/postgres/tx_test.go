package postgres_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/postgres"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

// transactions returns an open transaction of each kind.
func (f *fixture) transactions() []driver.Tx {
	tx, err := testserver.DB(f.TB, f.url).BeginTx(f.ctx, nil)
	f.check(err)
	f.Cleanup(func() { _ = tx.Rollback() })
	return []driver.Tx{postgres.Tx(f.begin(pgx.ReadCommitted)), queue.SQLTx(tx)}
}

func TestATransactionOnADatabaseWithTheSameQueueIsRefused(t *testing.T) {
	t.Parallel()
	first, second := testserver.New(t, testserver.Postgres, testserver.Config{}), testserver.New(t, testserver.Postgres, testserver.Config{})
	prepare := func(url string) (*fixture, *queue.Queue) {
		f := newFixture(t, url)
		q, err := f.client.Subscribe(f.ctx, queue.Subscription{Topic: "news", Queue: "jobs"})
		f.check(err)
		f.send(q, "leased", "waiting")
		return f, q
	}
	f, q := prepare(first.URL())
	receipt := f.read(q, 1)[0].Receipt
	// The second has the name of the client's database too.
	for _, url := range []string{first.Database(t), second.URL()} {
		other, _ := prepare(url)
		for _, tx := range other.transactions() {
			joined := q.With(tx)
			_, sendErr := joined.Send(f.ctx, queue.Outgoing{})
			_, readErr := joined.Read(f.ctx, queue.ReadOptions{})
			for i, err := range []error{
				sendErr, readErr, joined.Delete(f.ctx, receipt), joined.Archive(f.ctx, receipt),
				joined.SetVisibility(f.ctx, time.Hour, receipt), f.client.With(tx).Publish(f.ctx, "news", queue.Outgoing{}),
			} {
				if !errors.Is(err, queue.ErrInvalid) || !strings.Contains(err.Error(), "another database") {
					t.Errorf("call %d in a %s: got %v, want ErrInvalid for another database", i, tx.Kind(), err)
				}
			}
		}
		other.want("IDs given there", "2", "SELECT last_value FROM pgmq.q_jobs_msg_id_seq")
	}

	// A restart changes what the driver knows its server by.
	f.check(first.Restart(f.ctx))
	for _, tx := range newFixture(t, f.url).transactions() {
		f.send(q.With(tx), "after the restart")
	}
}
