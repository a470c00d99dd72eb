package mongodb_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

func TestAFreeHolderIsReplacedAmongManyThatAreLocked(t *testing.T) {
	t.Parallel()
	const keys, locked = 100, 98
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	q := create(t, o.Client, "jobs")
	debounced := func(i int, m *queue.Outgoing) { m.Key, m.Replace = fmt.Sprint(i), true }
	sendMany(t, q, keys, debounced)
	reader := storetest.Must(begin(o.db.Client()))(t)
	defer reader.EndSession(ctx)
	read(t, q.With(mongodb.Tx(reader)), locked)
	sendMany(t, q, keys, debounced)
	if m := storetest.Must(q.Metrics(ctx))(t); m.Length != keys+locked {
		t.Errorf("the queue has %d messages, want the %d new ones and the %d that are being read", m.Length, keys, locked)
	}
}

func TestReplaceWaitsForAFollowerThatIsBeingPromoted(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	q := create(t, o.Client, "jobs")
	sendMany(t, q, 1, func(_ int, m *queue.Outgoing) { m.Group = "g" })
	debounced := func(_ int, m *queue.Outgoing) { m.Group, m.Key, m.Replace = "g", "k", true }
	sendMany(t, q, 1, debounced)
	// This transaction locks the follower as a slow promotion would.
	promotion := storetest.Must(begin(o.db.Client()))(t)
	defer promotion.EndSession(ctx)
	storetest.Must(o.db.Collection("oneq_messages").UpdateOne(mongo.NewSessionContext(ctx, promotion), bson.M{"f": true}, bson.M{"$set": bson.M{"f": false}}))(t)

	replacement := driver.Outgoing{Group: "g", Key: &driver.Key{Name: "k", Replace: true}}
	_, err := o.driver.Send(ctx, driver.SendRequest{Queue: "jobs", Messages: []driver.Outgoing{replacement}, NoWait: true})
	if _, locked := errors.AsType[*driver.LockedError](err); !locked {
		t.Errorf("a Send that may not wait gave %v", err)
	}
	ok(t, promotion.AbortTransaction(ctx))
	sendMany(t, q, 1, debounced)
	if m := storetest.Must(q.Metrics(ctx))(t); m.Length != 2 || m.Total != 3 {
		t.Errorf("got %+v, want the head and one follower", m)
	}
}

func TestAMessageThatCommitsDuringAPurgeKeepsItsKey(t *testing.T) {
	t.Parallel()
	for _, window := range []time.Duration{0, time.Hour} {
		url := mongocluster.URL(t)
		o, ctx := observe(t, url), t.Context()
		q := create(t, o.Client, "jobs")
		purged, late := queue.Outgoing{Key: "purged", KeyWindow: window}, queue.Outgoing{Key: "late", KeyWindow: window}
		storetest.Must(q.Send(ctx, purged))(t)
		sender := storetest.Must(begin(mongocluster.Connect(t, url).Client()))(t)
		defer sender.EndSession(ctx)
		storetest.Must(q.With(mongodb.Tx(sender)).Send(ctx, late))(t)
		// The Purge's first commit comes after it has looked for messages, and before it frees keys.
		commit := sync.OnceValue(func() error { return sender.CommitTransaction(ctx) })
		o.log.setBefore(func(name string) {
			if name == "commitTransaction" {
				_ = commit() // Checked below.
			}
		})
		removed := storetest.Must(q.Purge(ctx))(t)
		ok(t, commit())
		if sent := storetest.Must(q.SendKeyed(ctx, purged, late))(t); removed != 1 || sent[0].Duplicate || !sent[1].Duplicate {
			t.Errorf("with a window of %v, Purge removed %d messages, and the same keys then gave %+v", window, removed, sent)
		}
	}
}
