package production

import (
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestAFollowerIsReplacedThoughItsPromotionHasItLocked(t *testing.T) {
	sideBySide(t, backends, func(t *testing.T, b backend) {
		ctx, plain := t.Context(), b.database(t)
		q := storetest.Must(storetest.Open(t, b.url(plain)).Create(ctx, "jobs"))(t)
		storetest.Must(q.SendBatch(ctx, []queue.Outgoing{{Group: "g"}, {Group: "g", Key: "k", Replace: true, Body: []byte("old")}}))(t)

		// Take the locks that a promotion takes: the group's, and then the follower's.
		tables := []string{"oneq_message_groups", "oneq_workerqueue"}
		if b.isJEUS {
			tables = []string{"oneq_mq_message_groups", "oneq_dmsg"}
		} else if b.kind == testserver.Postgres {
			tables = []string{"oneq.message_groups", "pgmq.q_jobs"}
		}
		tx := storetest.Must(testserver.DB(t, plain).BeginTx(ctx, nil))(t)
		for _, table := range tables {
			storetest.Must(tx.ExecContext(ctx, "SELECT 1 FROM "+table+" FOR UPDATE"))(t)
		}
		time.AfterFunc(time.Second, func() { _ = tx.Rollback() })

		storetest.Must(q.Send(ctx, queue.Outgoing{Key: "k", Replace: true, Body: []byte("new")}))(t)
		if msgs := storetest.Must(q.Peek(ctx, queue.PeekOptions{}))(t); len(msgs) != 2 || string(msgs[1].Body) != "new" {
			t.Errorf("the queue holds %+v", msgs)
		}
	})
}
