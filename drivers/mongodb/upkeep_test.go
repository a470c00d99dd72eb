package mongodb_test

import (
	"fmt"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

func TestCleaningUp(t *testing.T) {
	t.Parallel()
	o := observe(t, mongocluster.URL(t))
	ctx := t.Context()
	keepUp := func(t *testing.T, name, until string, done func() bool) {
		upkeep := storetest.Must(o.driver.Peek(ctx, driver.PeekRequest{Queue: name, List: driver.ListRecords}))(t).Upkeep
		storetest.Eventually(t, until, func() bool {
			storetest.Must(upkeep(ctx))(t)
			return done()
		})
	}

	t.Run("upkeep removes dead keys and no others", func(t *testing.T) {
		q := create(t, o.Client, "keys")
		sendMany(t, q, 1100, func(i int, m *queue.Outgoing) {
			m.Key, m.KeyWindow = fmt.Sprint(i), map[int]time.Duration{0: time.Hour, 1: time.Millisecond}[i]
		})
		remove(t, q, read(t, q, 1098))
		keys := bson.M{"_id": bson.M{"$type": "string"}}
		keepUp(t, "keys", "the dead keys are gone", func() bool { return count(t, o.db, "oneq_messages", keys) <= 3 })
		if held := storetest.Must(o.driver.Peek(ctx, driver.PeekRequest{Queue: "keys", List: driver.ListKeys, Max: 10}))(t).Keys; len(held) != 3 {
			t.Errorf("the held keys are %v", held)
		}
	})

	t.Run("upkeep advances a group whose head another program deleted", func(t *testing.T) {
		q := create(t, o.Client, "groups")
		sendMany(t, q, 4, func(i int, m *queue.Outgoing) { m.Group = fmt.Sprint("g", i%2) })
		storetest.Must(o.db.Collection("oneq_messages").DeleteMany(ctx, bson.M{"g": "g1", "f": false}))(t)
		keepUp(t, "groups", "both groups have a head", func() bool { return storetest.Must(q.Metrics(ctx))(t).Visible == 2 })
	})

	t.Run("a later Drop removes what was committed to a dropped queue", func(t *testing.T) {
		session := storetest.Must(begin(o.db.Client()))(t)
		defer session.EndSession(ctx)
		storetest.Must(create(t, o.Client, "late").With(mongodb.Tx(session)).Send(ctx, queue.Outgoing{Group: "late"}))(t)
		ok(t, o.Drop(ctx, "late"))
		ok(t, session.CommitTransaction(ctx))
		again := create(t, o.Client, "late")
		sendMany(t, again, 1, nil)
		before := count(t, o.db, "oneq_messages", bson.M{"g": "late"})
		storetest.Must(o.db.Collection("oneq_dropped").UpdateMany(ctx, bson.M{}, bson.M{"$set": bson.M{"at": time.Now().Add(-time.Hour)}}))(t)
		ok(t, o.Drop(ctx, create(t, o.Client, "unrelated").Name()))
		if after := count(t, o.db, "oneq_messages", bson.M{"g": "late"}); before == 0 || after > 0 || len(read(t, again, 5)) != 1 {
			t.Errorf("the dropped queue had %d documents and then %d, or the new one was harmed", before, after)
		}
	})

	t.Run("a long run of Reads keeps the order past dead index entries", func(t *testing.T) {
		q := create(t, o.Client, "long")
		sendMany(t, q, 3, func(_ int, m *queue.Outgoing) { m.Priority = queue.Low })
		sendMany(t, q, 1200, nil)
		sendMany(t, q, 4, nil)
		remove(t, q, read(t, q, 1201))
		sendMany(t, q, 1, func(_ int, m *queue.Outgoing) { m.Priority = queue.High })
		var got []int64
		for range 4 {
			for _, m := range read(t, q, 2) {
				got = append(got, m.ID)
			}
		}
		if fmt.Sprint(got) != "[1208 1205 1206 1207 1 2 3]" {
			t.Errorf("got %v", got)
		}
	})
}
