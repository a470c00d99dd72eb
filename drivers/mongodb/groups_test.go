package mongodb_test

import (
	"fmt"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

func TestReplacingAFollowerThatIsDueForPromotionLeavesItsGroupAHead(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	q := create(t, o.Client, "jobs")
	debounced := func(_ int, m *queue.Outgoing) { m.Group, m.Key, m.Replace = "g", "k", true }
	// A caller's transaction leaves its message a follower, for the next call to promote.
	session := storetest.Must(begin(o.db.Client()))(t)
	defer session.EndSession(ctx)
	sendMany(t, q.With(mongodb.Tx(session)), 1, debounced)
	ok(t, session.CommitTransaction(ctx))
	want := sendMany(t, q, 1, debounced)[0]
	if got := read(t, q, 2); len(got) != 1 || got[0].ID != want {
		t.Errorf("got %v, want only message %d", got, want)
	}
}

func TestPromotionsThatATransactionLeftNeedNoRead(t *testing.T) {
	t.Parallel()
	o, ctx := observe(t, mongocluster.URL(t)), t.Context()
	peek := func(t *testing.T, req driver.PeekRequest) driver.PeekResult {
		return storetest.Must(o.driver.Peek(ctx, req))(t)
	}
	// Each group gets a head, and then a follower and a placeholder in its second slot.
	prepare := func(t *testing.T, name string, groups int) (blocked func() int64) {
		q := create(t, o.Client, name)
		settings := driver.Record{Name: driver.SettingsRecord, Version: 1, Value: []byte(`{"group_concurrency":2}`)}
		storetest.Must(o.driver.Send(ctx, driver.SendRequest{Queue: name, Swap: &driver.Swap{Record: settings}}))(t)
		oneEach := func(i int, m *queue.Outgoing) { m.Group = fmt.Sprint("g", i) }
		sendMany(t, q, groups, oneEach)
		session := storetest.Must(begin(o.db.Client()))(t)
		defer session.EndSession(ctx)
		sendMany(t, q.With(mongodb.Tx(session)), groups, oneEach)
		ok(t, session.CommitTransaction(ctx))
		blocked = func() int64 {
			return storetest.Must(o.driver.Metrics(ctx, driver.MetricsRequest{Queue: name}))(t).Blocked
		}
		if n := blocked(); n != int64(groups) {
			t.Fatalf("the transaction left %d followers, want %d", n, groups)
		}
		return blocked
	}

	t.Run("a listing makes them, also outside its page", func(t *testing.T) {
		blocked := prepare(t, "listed", 501)
		peek(t, driver.PeekRequest{Queue: "listed", List: driver.ListGroups, Max: 1})
		if n := blocked(); n != 0 {
			t.Errorf("%d followers are left", n)
		}
	})

	t.Run("upkeep makes them", func(t *testing.T) {
		blocked := prepare(t, "kept", 3)
		storetest.Must(peek(t, driver.PeekRequest{Queue: "kept", List: driver.ListRecords}).Upkeep(ctx))(t)
		if n := blocked(); n != 0 {
			t.Errorf("%d followers are left", n)
		}
	})
}
