package mongocluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

const (
	urlVariable      = "ONEQ_TEST_MONGODB_URL"
	topologyVariable = "ONEQ_TEST_MONGODB_TOPOLOGY"
)

var topologies = map[string]Topology{"one-node": OneNode, "three-nodes": ThreeNodes, "two-shards": TwoShards}

var shared struct {
	sync.Mutex
	cluster *Cluster
	err     error // kept, so that a hundred tests do not each wait for the same failure
}

// Database is a scratch database.
type Database struct {
	// URL has the form that the driver takes, with a user who may do anything.
	URL  string
	Name string
}

// Close drops the database.
func (d *Database) Close() error {
	return withClient(context.Background(), d.URL, func(ctx context.Context, client *mongo.Client) error {
		return client.Database(d.Name).Drop(ctx)
	})
}

// Scratch names an empty database on the shared deployment.
func Scratch(ctx context.Context) (*Database, error) {
	name := "oneq_" + strings.ToLower(rand.Text()[:16])
	if url := os.Getenv(urlVariable); url != "" {
		// net/url does not parse a list of hosts.
		base, query, _ := strings.Cut(url, "?")
		scheme, rest, _ := strings.Cut(base, "://")
		authority, _, _ := strings.Cut(rest, "/")
		return &Database{URL: strings.TrimSuffix(scheme+"://"+authority+"/"+name+"?"+query, "?"), Name: name}, nil
	}
	shared.Lock()
	defer shared.Unlock()
	if shared.cluster == nil && shared.err == nil {
		topology, known := topologies[cmp.Or(os.Getenv(topologyVariable), "one-node")]
		if !known {
			return nil, fmt.Errorf("mongocluster: %s takes one-node, three-nodes or two-shards", topologyVariable)
		}
		shared.cluster, shared.err = Start(ctx, topology)
	}
	if shared.err != nil {
		return nil, shared.err
	}
	return &Database{URL: shared.cluster.URL(name), Name: name}, nil
}

// StopShared stops the shared deployment, if this process started it.
func StopShared() error {
	shared.Lock()
	defer shared.Unlock()
	c := shared.cluster
	if shared.cluster, shared.err = nil, nil; c == nil {
		return nil
	}
	return c.Close()
}

// URL returns the URL of an empty database on the shared deployment, and drops the database
// when the test ends.
func URL(tb testing.TB) string {
	tb.Helper()
	db, err := Scratch(context.Background())
	cleanUp(tb, err, func() error { return db.Close() })
	return db.URL
}

// New starts a private deployment, and removes it when the test ends.
func New(tb testing.TB, t Topology) *Cluster {
	tb.Helper()
	c, err := Start(context.Background(), t)
	cleanUp(tb, err, func() error { return c.Close() })
	return c
}

// Connect returns a plain client's handle on the database of a URL, and disconnects the client
// when the test ends. The options override the URL's.
func Connect(tb testing.TB, url string, opts ...*options.ClientOptions) *mongo.Database {
	tb.Helper()
	client, err := mongo.Connect(append([]*options.ClientOptions{options.Client().ApplyURI(url)}, opts...)...)
	cleanUp(tb, err, func() error { return client.Disconnect(context.Background()) })
	base, _, _ := strings.Cut(url, "?")
	return client.Database(base[strings.LastIndex(base, "/")+1:])
}

// cleanUp fails the test if err is not nil, and otherwise calls end when the test ends.
func cleanUp(tb testing.TB, err error, end func() error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := end(); err != nil {
			tb.Error(err)
		}
	})
}

// Main returns a Runner that runs m and then stops the shared deployment.
func Main(m testserver.Runner) testserver.Runner { return stopping{m} }

type stopping struct{ tests testserver.Runner }

func (s stopping) Run() int {
	code := s.tests.Run()
	if err := StopShared(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return max(code, 1)
	}
	return code
}
