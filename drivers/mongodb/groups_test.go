package mongodb_test

import (
	"testing"

	"github.com/oneq-go/queue"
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
