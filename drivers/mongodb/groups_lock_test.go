package mongodb_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

func TestAReadGivesUpOnAGroupLockOnceForAllItsGroups(t *testing.T) {
	t.Parallel()
	const groups, patience = 16, 500 * time.Millisecond
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	q := create(t, o.Client, "jobs")
	sendMany(t, q, 1, func(_ int, m *queue.Outgoing) { m.Group = "makes the lock" })
	remove(t, q, read(t, q, 1))
	// A caller's transaction leaves its groups for the next Read to advance.
	sender := storetest.Must(begin(o.db.Client()))(t)
	defer sender.EndSession(ctx)
	sendMany(t, q.With(mongodb.Tx(sender)), groups, func(i int, m *queue.Outgoing) { m.Group = fmt.Sprint(i) })
	ok(t, sender.CommitTransaction(ctx))
	holder := storetest.Must(begin(o.db.Client()))(t)
	defer holder.EndSession(ctx)
	storetest.Must(o.db.Collection("oneq_messages").UpdateOne(mongo.NewSessionContext(ctx, holder),
		bson.M{"locks": bson.M{"$exists": true}}, bson.M{"$inc": bson.M{"locks": 1}}))(t)

	firstTry := sync.OnceValue(time.Now)
	var lateTries atomic.Int64
	o.log.setBefore(func(name string) {
		if name == "update" && time.Since(firstTry()) > patience {
			lateTries.Add(1)
		}
	})
	if got := read(t, q, groups); len(got) > 0 || lateTries.Load() > 1 {
		t.Errorf("a Read got %d messages, and tried for the lock %d times after its patience had run out", len(got), lateTries.Load())
	}
	ok(t, holder.AbortTransaction(ctx))
	if got := read(t, q, groups); len(got) != groups {
		t.Errorf("a Read got %d messages once the lock was free, want %d", len(got), groups)
	}
}
