package settings

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/mysql"
	"github.com/oneq-go/queue/internal/testing/storetest"
	"github.com/oneq-go/queue/internal/testing/testserver"
)

func TestGalera(t *testing.T) {
	t.Parallel()
	nodes := testserver.Galera(t, 2)
	// database returns each node's URL for a new one.
	database := func(t *testing.T) []string {
		first := nodes[0].Database(t)
		// This waits until the second node has it.
		storetest.OK(t, testserver.Exec(t.Context(), nodes[1].URL()+"?wsrep_sync_wait=1", "SELECT COUNT(*) FROM mysql.db"))
		first += "?wsrep_sync_wait=15"
		return []string{first, strings.Replace(first, nodes[0].Addr(), nodes[1].Addr(), 1)}
	}

	t.Run("Open warns that clients must use one node", func(t *testing.T) {
		var log storetest.Log
		d := storetest.Must(mysql.New(t.Context(), testserver.DB(t, database(t)[0]), mysql.Options{Logger: log.Logger()}))(t)
		storetest.OK(t, d.Close())
		if !log.Has("Galera") || !log.Has("one node") {
			t.Errorf("the log has %q", &log)
		}
	})
	for _, scheme := range []string{"", "jeus+"} {
		t.Run(scheme+"mysql keeps the contract on one node", func(t *testing.T) { storetest.RoundTrip(t, storetest.Open(t, scheme+database(t)[1])) })
		t.Run(scheme+"mysql leases no message on both nodes", func(t *testing.T) {
			urls := database(t)
			galeraReadOnBoth(t, storetest.Open(t, scheme+urls[0]), storetest.Open(t, scheme+urls[1]))
		})
	}
}

// galeraReadOnBoth has the readers compete for each message, so that the cluster rolls many of their claims back.
func galeraReadOnBoth(t *testing.T, clients ...*queue.Client) {
	const messages = 1500
	q := storetest.Must(clients[0].Create(t.Context(), "jobs"))(t)
	ids := storetest.Must(q.SendBatch(t.Context(), make([]queue.Outgoing, messages)))(t)
	var (
		wg     sync.WaitGroup
		leased sync.Map
	)
	for _, c := range clients {
		wg.Go(func() {
			for {
				msgs, err := c.Queue("jobs").Read(t.Context(), queue.ReadOptions{Max: 1, Visibility: time.Hour})
				if err != nil {
					t.Error(err)
				}
				if len(msgs) == 0 {
					return
				}
				if _, twice := leased.LoadOrStore(msgs[0].ID, true); twice {
					t.Errorf("message %d was leased twice", msgs[0].ID)
				}
			}
		})
	}
	wg.Wait()
	for _, id := range ids {
		if _, ok := leased.Load(id); !ok {
			t.Errorf("message %d was not delivered", id)
		}
	}
}
