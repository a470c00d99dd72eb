package mongodb_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

// spread returns a queue of eight parts, over which n messages are spread by their keys.
func (o observed) spread(t *testing.T, name string, n int) (*queue.Queue, []int64) {
	q := create(t, o.Client, name, queue.Shards(8))
	return q, sendMany(t, q, n, func(i int, m *queue.Outgoing) { m.Key = fmt.Sprintf("k%02d", i) })
}

func idsOf(msgs []queue.Message) (ids []int64) {
	for _, m := range msgs {
		ids = append(ids, m.ID)
	}
	return ids
}

func TestAShardedQueueKeepsItsNumberOfParts(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	create(t, o.Client, "a", queue.Shards(8))
	create(t, o.Client, "a", queue.Shards(2))
	if got := storetest.Must(o.List(ctx))(t)[0]; got.Shards != 8 {
		t.Errorf("got %+v", got)
	}
	for _, n := range []int{-1, 65} {
		if _, err := o.Create(ctx, "b", queue.Shards(n)); !errors.Is(err, queue.ErrInvalid) {
			t.Errorf("Shards(%d) gave %v", n, err)
		}
	}
}

func TestAShardedQueueIsReadPagedAndCountedWhole(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	q, sent := o.spread(t, "whole", 60)
	var paged []int64
	for after := int64(0); ; after = paged[len(paged)-1] {
		page := storetest.Must(q.Peek(ctx, queue.PeekOptions{After: after, Max: 7}))(t)
		if paged = append(paged, idsOf(page)...); len(page) == 0 {
			break
		}
	}
	msgs := slices.Concat(read(t, q, 1), read(t, q, 58), read(t, q, 5))
	if got := slices.Sorted(slices.Values(idsOf(msgs))); !slices.Equal(got, sent) || !slices.Equal(paged, sent) {
		t.Fatalf("sent %v, paged through %v and read %v", sent, paged, got)
	}
	ok(t, q.Archive(ctx, msgs[0].Receipt, msgs[30].Receipt))
	remove(t, q, msgs[1:30])
	if m := storetest.Must(q.Metrics(ctx))(t); m.InFlight != 29 || m.Length != 29 || m.Total != 60 {
		t.Errorf("got %+v", m)
	}
	if m := storetest.Must(q.Get(ctx, msgs[30].ID))(t); m.State != queue.Archived {
		t.Errorf("got %+v", m)
	}
	if n := storetest.Must(q.Purge(ctx))(t); n != 29 {
		t.Errorf("purged %d", n)
	}
}

func TestAShardedQueuePagesThroughLargeBodiesWithNoGap(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	q, body := create(t, o.Client, "large", queue.Shards(8)), make([]byte, 8<<20)
	var sent, paged []int64
	for i := range 9 {
		sent = append(sent, storetest.Must(q.Send(ctx, queue.Outgoing{Body: body, Key: fmt.Sprint(i)}))(t))
	}
	for after := int64(0); len(paged) < len(sent); after = paged[len(paged)-1] {
		page := storetest.Must(o.driver.Peek(ctx, driver.PeekRequest{Queue: "large", After: after, Max: 100}))(t).Messages
		if len(page) == 0 || len(page) > 8 {
			t.Fatalf("after %v came a page of %d", paged, len(page))
		}
		for _, m := range page {
			paged = append(paged, m.ID)
		}
	}
	if !slices.Equal(paged, sent) {
		t.Errorf("sent %v and paged through %v", sent, paged)
	}
}

func TestAShardedQueueHoldsAKeyWhoseMessageIsInItsGroupsPart(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	q := create(t, o.Client, "mixed", queue.Shards(8))
	send := func(group string) []int64 {
		return sendMany(t, q, 24, func(i int, m *queue.Outgoing) { m.Key, m.Group = fmt.Sprintf("k%02d", i), fmt.Sprint(group, i%6) })
	}
	if first, again := send("g"), send("other"); !slices.Equal(first, again) {
		t.Fatalf("the keys gave %v and then %v", first, again)
	}
	var keys, groups []string
	for _, list := range []driver.Listing{driver.ListKeys, driver.ListGroups} {
		for req := (driver.PeekRequest{Queue: "mixed", List: list, Max: 2}); ; {
			res := storetest.Must(o.driver.Peek(ctx, req))(t)
			for _, k := range res.Keys {
				keys = append(keys, k.Name)
			}
			for _, g := range res.Groups {
				groups = append(groups, fmt.Sprint(g.Name, "=", g.Length))
			}
			if req.AfterName = res.Next; res.Next == "" {
				break
			}
		}
	}
	if len(slices.Compact(keys)) != 24 || !slices.IsSorted(keys) || fmt.Sprint(groups) != "[g0=4 g1=4 g2=4 g3=4 g4=4 g5=4]" {
		t.Errorf("got the keys %v and the groups %v", keys, groups)
	}
	for round := range int64(4) {
		heads := read(t, q, 24)
		if got := slices.Sorted(slices.Values(idsOf(heads))); len(got) != 6 || got[0] != 6*round+1 || got[5] != 6*round+6 {
			t.Fatalf("round %d gave %v", round, got)
		}
		remove(t, q, heads)
	}
}

func TestAShardedQueueWakesAReadForAMessageInAnyPart(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	q := create(t, o.Client, "waiting", queue.Shards(8))
	sendMany(t, q, 4, func(i int, m *queue.Outgoing) {
		m.Key, m.Delay = fmt.Sprint(i), time.Duration(i+1)*100*time.Millisecond
	})
	for range 4 {
		if got := storetest.Must(q.Read(ctx, queue.ReadOptions{Wait: storetest.Patience, Visibility: time.Hour}))(t); len(got) != 1 {
			t.Fatalf("got %v", got)
		}
	}
}

func TestAShardedQueueLeavesNothingWhenItIsDropped(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	q, _ := o.spread(t, "dropped", 30)
	sendMany(t, q, 4, func(_ int, m *queue.Outgoing) { m.Group = "g" })
	ok(t, q.Archive(ctx, read(t, q, 1)[0].Receipt))
	ok(t, q.Pause(ctx))
	for _, info := range storetest.Must(o.List(ctx))(t) {
		ok(t, o.Drop(ctx, info.Name))
	}
	for _, collection := range []string{"oneq_queues", "oneq_messages", "oneq_archive", "oneq_records"} {
		if n := count(t, o.db, collection, bson.M{}); n > 0 {
			t.Errorf("%s has %d documents", collection, n)
		}
	}
}
