package mongodb_test

import (
	"fmt"
	"testing"

	"github.com/oneq-go/queue"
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
