package mongodb_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/mongodb"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

// throughProxy returns a one-node set's proxy, and the URLs of a database through it and past it.
func throughProxy(t *testing.T) (proxy *testserver.Proxy, proxied, direct string) {
	member := mongocluster.New(t, mongocluster.OneNode).Sets[0].Members[0]
	direct = strings.Replace(member.URL(), "/admin", "/app", 1)
	proxy = testserver.NewProxy(t, direct)
	return proxy, proxy.URL(), direct
}

// pausingAfterLostCommits sets up a client whose first commit loses its reply, and is then
// repeated on a paused connection pool.
func pausingAfterLostCommits(t *testing.T, proxy *testserver.Proxy) *options.ClientOptions {
	// MongoDB's client repeats a commit once by itself, so the third try is the driver's.
	var commits atomic.Int64
	loseTwoReplies := func(_ context.Context, e *event.CommandStartedEvent) {
		if e.CommandName == "commitTransaction" && commits.Add(1) <= 2 {
			proxy.LoseReply("commitTransaction")
		}
	}
	// The connections break again after that try has chosen its server.
	var paused atomic.Bool
	pause := sync.OnceFunc(func() {
		proxy.Refuse()
		storetest.Eventually(t, "the pool is paused", paused.Load)
	})
	pauseThePool := func(e *event.PoolEvent) {
		switch e.Type {
		case event.ConnectionPoolCleared, event.ConnectionPoolReady:
			paused.Store(e.Type == event.ConnectionPoolCleared)
		case event.ConnectionCheckOutStarted:
			if commits.Load() == 2 {
				pause()
			}
		case event.ConnectionCheckOutFailed:
			proxy.Resume()
		}
	}
	return options.Client().SetMonitor(&event.CommandMonitor{Started: loseTwoReplies}).SetPoolMonitor(&event.PoolMonitor{Event: pauseThePool})
}

func TestConnectionFaults(t *testing.T) {
	t.Parallel()
	proxy, proxied, direct := throughProxy(t)
	other := storetest.Open(t, direct)

	t.Run("a commit whose reply is lost is repeated and stores once", func(t *testing.T) {
		q := create(t, observe(t, proxied).Client, "lost")
		lost := proxy.LoseReply("commitTransaction")
		sendMany(t, q, 3, nil)
		<-lost
		if m := storetest.Must(q.Metrics(t.Context()))(t); m.Length != 3 || m.Total != 3 {
			t.Errorf("got %+v", m)
		}
	})

	t.Run("a commit that is repeated on a paused connection pool stores once", func(t *testing.T) {
		q := create(t, other, "paused")
		db := mongocluster.Connect(t, proxied, pausingAfterLostCommits(t, proxy))
		c := queue.New(storetest.Must(mongodb.New(t.Context(), db, mongodb.Options{}))(t))
		defer c.Close()
		sendMany(t, c.Queue("paused"), 3, nil)
		if m := storetest.Must(q.Metrics(t.Context()))(t); m.Length != 3 {
			t.Errorf("3 messages were sent, and %d stored", m.Length)
		}
	})

	t.Run("a commit that outlasts its caller is finished and never aborted", func(t *testing.T) {
		o := observe(t, proxied)
		create(t, o.Client, "slow")
		ctx, leave := context.WithCancel(t.Context())
		o.log.setBefore(func(name string) {
			if name == "commitTransaction" {
				proxy.Stall()
				leave()
			}
		})
		_, err := o.driver.Send(ctx, driver.SendRequest{Queue: "slow", Messages: make([]driver.Outgoing, 2)})
		if !errors.Is(err, context.Canceled) || errors.Is(err, driver.ErrNotStored) {
			t.Errorf("got %v", err)
		}
		o.log.setBefore(nil)
		proxy.Cut()
		proxy.Resume()
		storetest.Eventually(t, "the messages are stored", func() bool { return storetest.Must(other.Queue("slow").Metrics(t.Context()))(t).Length == 2 })
		ok(t, o.Close())
		if got := names(o.log.take()); slices.Contains(got, "abortTransaction") {
			t.Errorf("the client sent %v", got)
		}
	})

	t.Run("the locks of a client that died in a Read are ended by the next reader", func(t *testing.T) {
		// Only another client can now end the transaction within the test's patience.
		storetest.Must(mongocluster.Run(t.Context(), direct, bson.D{{Key: "setParameter", Value: 1}, {Key: "transactionLifetimeLimitSeconds", Value: 3600}}))(t)
		o, q := observe(t, proxied), create(t, other, "abandoned")
		sendMany(t, q, 3, nil)
		stalled := make(chan struct{})
		stall := sync.OnceFunc(func() {
			proxy.Stall()
			close(stalled)
		})
		o.log.setBefore(func(name string) {
			if name == "commitTransaction" {
				stall()
			}
		})
		var dying sync.WaitGroup
		var late driver.ReadResult
		var lateErr error
		dying.Go(func() {
			late, lateErr = o.driver.Read(t.Context(), driver.ReadRequest{Queue: "abandoned", Max: 2, Visibility: time.Hour})
		})
		<-stalled
		if got := read(t, q, 3); len(got) != 1 || string(got[0].Body) != "2" {
			t.Errorf("beside the locks a Read gave %v", got)
		}
		got := storetest.Must(q.Read(t.Context(), queue.ReadOptions{Max: 3, Visibility: time.Hour, Wait: storetest.Patience}))(t)
		if len(got) != 2 || got[0].ReadCount != 1 {
			t.Errorf("then a Read gave %v", got)
		}
		// The client was only frozen. It must not get the messages too.
		proxy.Resume()
		if dying.Wait(); lateErr != nil || len(late.Messages) > 0 {
			t.Errorf("the frozen client's Read gave %v and %v", late.Messages, lateErr)
		}
	})

	t.Run("a session of another deployment is refused", func(t *testing.T) {
		q := create(t, other, "elsewhere")
		session := storetest.Must(begin(mongocluster.Connect(t, mongocluster.URL(t)).Client()))(t)
		defer session.EndSession(t.Context())
		if _, err := q.With(mongodb.Tx(session)).Send(t.Context(), queue.Outgoing{}); !errors.Is(err, queue.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	})
}
