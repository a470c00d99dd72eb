package production

import (
	"context"
	"testing"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

type serverKind testserver.Kind

func (k serverKind) String() string { return string(k) }

// The idle consumer makes no write, so no error tells it that its server was demoted.
func TestClientsFollowASwitchover(t *testing.T) {
	sideBySide(t, []serverKind{serverKind(testserver.Postgres), serverKind(testserver.MySQL)}, func(t *testing.T, kind serverKind) {
		primary := testserver.New(t, testserver.Kind(kind), testserver.Config{})
		plain := storetest.Must(primary.OrdinaryURL(t.Context(), primary.Database(t)))(t)
		replica := primary.Replica(t)
		proxy := testserver.NewProxy(t, plain)
		var checks []func()
		for _, b := range []backend{{testserver.Kind(kind), false}, {testserver.Kind(kind), true}} {
			byURL, onPool := storetest.Open(t, b.url(proxy.URL())), b.program(t, proxy.URL(), 8)
			storetest.Must(byURL.Create(t.Context(), "jobs"))(t)
			var got inbox
			consume(t, storetest.Open(t, b.url(proxy.URL(), quick)).Queue("jobs"), queue.ConsumeOptions{}, got.handle)
			senders := map[string]*queue.Client{"by URL": byURL, "on the program's pool": onPool.Client}
			for name, c := range senders {
				send(t, c.Queue("jobs"), "before, "+name)
				got.await(t, "before, "+name)
				fillPool(t, c)
			}
			checks = append(checks, func() {
				for name, c := range senders {
					// The first try is refused with nothing stored, so Send's own retry gets through.
					send(t, c.Queue("jobs"), "after, "+name)
					got.await(t, "after, "+name)
					storetest.OK(t, c.Ping(context.Background()))
				}
				if !onPool.log.Has("read-only") {
					t.Errorf("the log of %v does not say why it reconnected:\n%s", b, onPool.log)
				}
			})
		}
		storetest.OK(t, primary.SwitchOver(t.Context(), replica))
		proxy.Retarget(replica.Addr())
		for _, check := range checks {
			check()
		}
	})
}
