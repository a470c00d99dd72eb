package mongocluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/internal/testing/testserver"
	"github.com/oneq-go/queue/internal/wait"
)

// waitTimeout bounds each wait for a server. It is long because tests share overloaded machines.
const waitTimeout = 3 * time.Minute

// Member is a mongod or mongos. Its Server has Kill, Freeze, Thaw, Stop and Start, and a URL
// that reaches this process alone, past any proxy.
type Member struct {
	*testserver.Server
	// Proxy is nil unless the topology is Proxied. Clients and the other members then reach
	// this member only through it. The connections that this member opens go through the
	// others' proxies, so stalling this one does not cut them.
	Proxy *testserver.Proxy
}

// Host is the address by which clients and the other members know the member.
func (m *Member) Host() string {
	if m.Proxy != nil {
		return m.Proxy.Addr()
	}
	return m.Addr()
}

// Set is a replica set.
type Set struct {
	Name    string
	Members []*Member
}

func (s *Set) seeds() string { return s.Name + "/" + hosts(s.Members) }

func (c *Cluster) startMember(ctx context.Context, p testserver.MongoProcess) (*Member, error) {
	p.Key = c.key
	// Diagnostic data costs CPU every second, and Stop would otherwise wait 15 s for clients to leave.
	quiesce := "shutdownTimeoutMillisForSignaledShutdown=100"
	if p.Router {
		quiesce = "mongosShutdownTimeoutMillisForSignaledShutdown=100"
	} else if c.topology.LongTransactions {
		p.Args = append(p.Args, "--setParameter", "transactionLifetimeLimitSeconds=3600")
	}
	p.Args = append(p.Args, "--setParameter", "diagnosticDataCollectionEnabled=false", "--setParameter", quiesce)
	server, err := testserver.StartMongo(ctx, p)
	if err != nil {
		return nil, err
	}
	m := &Member{Server: server}
	if c.topology.Proxied {
		if m.Proxy, err = testserver.StartProxy(server.URL()); err != nil {
			return nil, errors.Join(err, server.Close())
		}
	}
	return m, nil
}

// startSet starts the members of a set, and waits for its first primary.
func (c *Cluster) startSet(ctx context.Context, set *Set, nodes int, role ...string) error {
	var members bson.A
	for i := range nodes {
		// The largest batch must fit in the cache, as one transaction.
		args := append([]string{"--replSet", set.Name, "--wiredTigerCacheSizeGB", "2", "--oplogSize", "1024"}, role...)
		// By default a range that has left a shard cannot return to it for 15 minutes.
		args = append(args, "--setParameter", "orphanCleanupDelaySecs=0")
		m, err := c.startMember(ctx, testserver.MongoProcess{Args: args})
		if err != nil {
			return err
		}
		set.Members = append(set.Members, m)
		members = append(members, bson.M{"_id": i, "host": m.Host()})
	}
	config := bson.M{"_id": set.Name, "members": members, "configsvr": set == c.Config, "settings": bson.M{
		"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500, "heartbeatTimeoutSecs": 2, "catchUpTimeoutMillis": 1000,
	}}
	if _, err := Run(ctx, set.Members[0].URL(), bson.D{{Key: "replSetInitiate", Value: config}}); err != nil {
		return err
	}
	_, err := set.Primary(ctx)
	return err
}

// Primary waits until a member takes writes, and returns it. It passes over members that do not answer.
func (s *Set) Primary(ctx context.Context) (*Member, error) {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		for _, m := range s.Members {
			if m.isPrimary(ctx) {
				return m, nil
			}
		}
		if err := wait.For(ctx, 100*time.Millisecond); err != nil {
			return nil, fmt.Errorf("mongocluster: the set %s has no primary: %w", s.Name, err)
		}
	}
}

func (m *Member) isPrimary(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	reply, err := Run(ctx, m.URL(), bson.D{{Key: "hello", Value: 1}})
	if err != nil {
		return false
	}
	primary, _ := reply.Lookup("isWritablePrimary").BooleanOK()
	return primary
}

// Run connects to a URL, and runs one command on the database admin.
func Run(ctx context.Context, url string, command bson.D) (reply bson.Raw, err error) {
	err = withClient(ctx, url, func(ctx context.Context, client *mongo.Client) (err error) {
		reply, err = client.Database("admin").RunCommand(ctx, command).Raw()
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("mongocluster: %s: %w", command[0].Key, err)
	}
	return reply, nil
}

func withClient(ctx context.Context, url string, use func(context.Context, *mongo.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	client, err := mongo.Connect(options.Client().ApplyURI(url))
	if err != nil {
		return err
	}
	return errors.Join(use(ctx, client), client.Disconnect(ctx))
}
