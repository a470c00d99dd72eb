//go:build cluster

// These tests start deployments of several processes, so only make test-all runs them.

package mongodb_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

func observeCluster(t *testing.T, topology mongocluster.Topology) (observed, *mongocluster.Cluster) {
	cluster := mongocluster.New(t, topology)
	return observe(t, cluster.URL("app")), cluster
}

// writesByShard returns each shard's own count of the writes to the messages of the database app.
func writesByShard(t *testing.T, cluster *mongocluster.Cluster) []int64 {
	t.Helper()
	counts := make([]int64, len(cluster.Sets))
	for i, shard := range cluster.Sets {
		top := storetest.Must(mongocluster.Run(t.Context(), shard.Members[0].URL(), bson.D{{Key: "top", Value: 1}}))(t)
		for _, kind := range []string{"insert", "update", "remove"} {
			n, _ := top.Lookup("totals", "app.oneq_messages", kind, "count").AsInt64OK()
			counts[i] += n
		}
	}
	return counts
}

func TestWorkSpreadsOverTheShards(t *testing.T) {
	o, cluster := observeCluster(t, mongocluster.TwoShards)
	// shares runs a batch through a queue in each round, and returns each shard's share of the writes.
	shares := func(t *testing.T, rounds int, queueOf func(round int) *queue.Queue) []float64 {
		before := writesByShard(t, cluster)
		for round := range rounds {
			q := queueOf(round)
			sendMany(t, q, 5, nil)
			remove(t, q, read(t, q, 5))
		}
		after := writesByShard(t, cluster)
		first, second := float64(after[0]-before[0]), float64(after[1]-before[1])
		t.Logf("the shards counted %v and %v writes", first, second)
		return []float64{first / (first + second), second / (first + second)}
	}
	// Of 80 fair draws, fewer than a fifth go one way about once in a hundred million runs.
	const rounds, leastShare = 80, 0.2

	t.Run("many queues put work on every shard", func(t *testing.T) {
		if got := shares(t, rounds, func(round int) *queue.Queue { return create(t, o.Client, fmt.Sprint("q", round)) }); !(min(got[0], got[1]) >= leastShare) {
			t.Errorf("the shards' shares are %v", got)
		}
	})

	t.Run("a queue with Shards puts work on every shard", func(t *testing.T) {
		q := create(t, o.Client, "spread", queue.Shards(2))
		if got := shares(t, rounds, func(int) *queue.Queue { return q }); !(min(got[0], got[1]) >= leastShare) {
			t.Errorf("the shards' shares are %v", got)
		}
	})

	t.Run("a queue without Shards is on one shard", func(t *testing.T) {
		q := create(t, o.Client, "single")
		if got := shares(t, 10, func(int) *queue.Queue { return q }); min(got[0], got[1]) != 0 {
			t.Errorf("the shards' shares are %v", got)
		}
	})
}

func TestAcrossShardsAndRouters(t *testing.T) {
	o, cluster := observeCluster(t, mongocluster.Topology{Nodes: 1, Shards: 2, Routers: 2})
	ctx := t.Context()

	t.Run("a client sees at once what went through another router", func(t *testing.T) {
		var views [2]*queue.Queue
		for i, router := range cluster.Routers {
			views[i] = create(t, storetest.Open(t, "mongodb://"+router.Addr()+"/app"), "routers", queue.Shards(4))
		}
		for round := range 20 {
			one, other := views[round%2], views[1-round%2]
			out := queue.Outgoing{Key: "k", Group: fmt.Sprint(round)}
			sent, again := storetest.Must(one.SendKeyed(ctx, out))(t)[0], storetest.Must(other.SendKeyed(ctx, out))(t)[0]
			if sent.Duplicate || again != (queue.Sent{ID: sent.ID, Duplicate: true}) {
				t.Fatalf("two sends of a free key gave %+v and %+v", sent, again)
			}
			msgs := read(t, other, 1)
			if m := storetest.Must(one.Metrics(ctx))(t); m.InFlight != 1 {
				t.Fatalf("after a Read, Metrics gave %+v", m)
			}
			remove(t, one, msgs)
		}
	})

	t.Run("a Publish that is cut short reaches all shards or none", func(t *testing.T) {
		var subs []*queue.Queue
		for i := range 8 {
			subs = append(subs, storetest.Must(o.Subscribe(ctx, queue.Subscription{Topic: "news", Queue: fmt.Sprint("sub", i)}))(t))
		}
		req := driver.PublishRequest{Topic: "news", Messages: make([]driver.Outgoing, 1), Select: func(string) []int { return []int{0} }}
		const publishes = 30
		for i := range publishes {
			ctx, leave := context.WithCancel(ctx)
			o.log.setBefore(func(name string) {
				if name == "commitTransaction" {
					time.AfterFunc(time.Duration(i)*200*time.Microsecond, leave)
				}
			})
			_, _ = o.driver.Publish(ctx, req) // The outcome may be unknown.
			leave()
		}
		o.log.setBefore(nil)
		for _, q := range subs {
			storetest.Eventually(t, q.Name()+" has every message", func() bool { return storetest.Must(q.Metrics(ctx))(t).Length == publishes })
		}
	})

	t.Run("Migrate shards a store that was restored without its shard keys", func(t *testing.T) {
		restored := observe(t, cluster.URL("restored"))
		messages := restored.db.Collection("oneq_messages")
		ok(t, messages.Drop(ctx))
		storetest.Must(messages.InsertOne(ctx, bson.M{"q": int64(1)}))(t)
		expectFindings(t, restored.driver, "shard0", "shard1", "index due", "index groups", "warning: one shard does all the work")
		applied := storetest.Must(restored.driver.Migrate(ctx, driver.MigrateRequest{}))(t).Applied
		if expectFindings(t, restored.driver, "shard0", "shard1"); !strings.Contains(fmt.Sprint(applied), "shard the collection oneq_messages") {
			t.Errorf("applied %q", applied)
		}
	})

	t.Run("a queue moves to a new shard with its leases", func(t *testing.T) {
		q := create(t, o.Client, "moving", queue.Shards(8))
		sendMany(t, q, 40, func(i int, m *queue.Outgoing) { m.Group = fmt.Sprint(i % 20) })
		heads := read(t, q, 40)
		ok(t, cluster.MoveRange(ctx, "app.oneq_messages", "q", math.MinInt64, storetest.Must(cluster.AddShard(ctx))(t)))
		before := writesByShard(t, cluster)[2]
		remove(t, q, heads)
		if next := read(t, q, 40); len(heads) != 20 || len(next) != 20 || writesByShard(t, cluster)[2] == before {
			t.Errorf("read %d heads and then %d, or the new shard got no write", len(heads), len(next))
		}
	})
}

func TestCallsOutlastTheLossOfThePrimary(t *testing.T) {
	o, cluster := observeCluster(t, mongocluster.ThreeNodes)
	ctx := t.Context()
	expectFindings(t, o.driver)
	q := create(t, o.Client, "jobs")
	sendMany(t, q, 10, nil)
	leased := read(t, q, 4)
	primary := storetest.Must(cluster.Sets[0].Primary(ctx))(t)
	// The primary dies with the transaction of the next Send open.
	o.log.setBefore(func(name string) {
		if name == "commitTransaction" {
			o.log.setBefore(nil)
			if err := primary.Kill(); err != nil {
				t.Error(err)
			}
		}
	})
	sendMany(t, q, 10, nil)
	remove(t, q, leased)
	if got := read(t, q, 100); len(got) != 16 || got[15].ID != 20 {
		t.Errorf("read %d messages", len(got))
	}
	expectFindings(t, o.driver, "the member "+primary.Host())
}

func TestAnUnsubscribeThatAnElectionUndoesLosesNoPublish(t *testing.T) {
	o, cluster := observeCluster(t, mongocluster.ThreeNodes)
	ctx, set := t.Context(), cluster.Sets[0]
	q := storetest.Must(o.Subscribe(ctx, queue.Subscription{Topic: "news", Queue: "jobs"}))(t)
	primary := storetest.Must(set.Primary(ctx))(t)
	others := slices.DeleteFunc(slices.Clone(set.Members), func(m *mongocluster.Member) bool { return m == primary })
	for _, m := range others {
		ok(t, m.Kill())
	}
	o.removeSubscriptionOnPrimary(t, "jobs")
	limited, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, published := o.driver.Publish(limited, driver.PublishRequest{Topic: "news", Messages: make([]driver.Outgoing, 1), Select: func(string) []int { return []int{0} }})
	ok(t, primary.Kill())
	for _, m := range others {
		ok(t, m.Start(ctx))
	}
	storetest.Eventually(t, "the new primary has the subscription", func() bool {
		res, err := o.driver.Subscriptions(ctx, driver.SubscriptionsRequest{})
		return err == nil && len(res.Subscriptions) == 1
	})
	if stored := storetest.Must(q.Metrics(ctx))(t).Length; stored != 0 || !errors.Is(published, driver.ErrNotStored) {
		t.Errorf("the Publish gave %v and stored %d messages, want ErrNotStored and none", published, stored)
	}
}
