// Package mongocluster provides real MongoDB replica sets and sharded clusters on loopback.
//
// Most tests want only an empty database, from [URL]. They share one deployment, which is the
// one that ONEQ_TEST_MONGODB_URL names, or else is started on first use with the [Topology]
// that ONEQ_TEST_MONGODB_TOPOLOGY names. Stop it from TestMain:
//
//	func TestMain(m *testing.M) { goleak.VerifyTestMain(mongocluster.Main(m)) }
//
// A test that breaks a deployment takes a private one from [New] or [Start]. Each [Member]
// can be killed, frozen and started again.
package mongocluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue/internal/testing/testserver"
)

// Topology is the shape of a deployment.
type Topology struct {
	// LongTransactions lets a transaction stay open for an hour. By default the server aborts it after a minute.
	LongTransactions bool
	// Nodes is the number of members of the replica set, or of each shard.
	Nodes int
	// Shards is zero for a replica set. A sharded cluster also has one config server.
	Shards int
	// Routers is the number of mongos processes of a sharded cluster. Zero means one.
	Routers int
	// Proxied puts a proxy in front of each member and router: see [Member.Proxy].
	Proxied bool
	// Auth requires a password, which the cluster's URL has. It needs Shards to be zero.
	Auth bool
}

// The topologies that the driver is tested on.
var (
	OneNode    = Topology{Nodes: 1}
	ThreeNodes = Topology{Nodes: 3}
	TwoShards  = Topology{Nodes: 1, Shards: 2}
)

// Cluster is a replica set or a sharded cluster. Its methods that start and stop processes
// are not safe for concurrent use.
type Cluster struct {
	// Sets holds the replica set, or the shards.
	Sets []*Set
	// Config and Routers are nil for a replica set.
	Config  *Set
	Routers []*Member

	topology Topology
	// key and user are zero without Auth.
	key  string
	user *url.Userinfo
}

// Start starts a private deployment, and waits until it takes writes. The caller closes it.
func Start(ctx context.Context, t Topology) (*Cluster, error) {
	if t.Nodes < 1 || t.Auth && t.Shards > 0 {
		return nil, fmt.Errorf("mongocluster: cannot start %+v", t)
	}
	c := &Cluster{topology: t}
	start := c.startSharded
	if t.Shards == 0 {
		start = c.startReplicated
	}
	if err := start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) startReplicated(ctx context.Context) error {
	if c.topology.Auth {
		c.key = rand.Text()
	}
	set := &Set{Name: "rs"}
	c.Sets = []*Set{set}
	if err := c.startSet(ctx, set, c.topology.Nodes); err != nil || !c.topology.Auth {
		return err
	}
	// The server lets a client on loopback create the first user without a password.
	password := rand.Text()
	_, err := Run(ctx, c.URL("admin"), bson.D{{Key: "createUser", Value: "oneq"}, {Key: "pwd", Value: password}, {Key: "roles", Value: bson.A{"root"}}})
	c.user = url.UserPassword("oneq", password)
	return err
}

func (c *Cluster) startSharded(ctx context.Context) error {
	var sets errgroup.Group
	c.Config = &Set{Name: "config"}
	sets.Go(func() error { return c.startSet(ctx, c.Config, 1, "--configsvr") })
	for range c.topology.Shards {
		shard := c.newShard()
		sets.Go(func() error { return c.startSet(ctx, shard, c.topology.Nodes, "--shardsvr") })
	}
	if err := sets.Wait(); err != nil {
		return err
	}
	for range max(1, c.topology.Routers) {
		router, err := c.startMember(ctx, testserver.MongoProcess{Router: true, Args: []string{"--configdb", c.Config.seeds()}})
		if err != nil {
			return err
		}
		c.Routers = append(c.Routers, router)
	}
	for _, shard := range c.Sets {
		if err := c.join(ctx, shard); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) newShard() *Set {
	shard := &Set{Name: fmt.Sprint("shard", len(c.Sets))}
	c.Sets = append(c.Sets, shard)
	return shard
}

func (c *Cluster) join(ctx context.Context, shard *Set) error {
	_, err := Run(ctx, c.URL("admin"), bson.D{{Key: "addShard", Value: shard.seeds()}, {Key: "name", Value: shard.Name}})
	return err
}

// AddShard starts another shard and adds it to a sharded cluster. It holds no data until
// the balancer or [Cluster.MoveRange] moves some there.
func (c *Cluster) AddShard(ctx context.Context) (*Set, error) {
	shard := c.newShard()
	if err := c.startSet(ctx, shard, c.topology.Nodes, "--shardsvr"); err != nil {
		return nil, err
	}
	return shard, c.join(ctx, shard)
}

// MoveRange moves a chunk of a collection, such as "app.oneq_messages", to a shard. The chunk
// starts at the hash from of the hashed shard key field, and ends where the next chunk starts.
func (c *Cluster) MoveRange(ctx context.Context, namespace, field string, from int64, to *Set) error {
	_, err := Run(ctx, c.URL("admin"), bson.D{
		{Key: "moveRange", Value: namespace}, {Key: "min", Value: bson.D{{Key: field, Value: from}}}, {Key: "toShard", Value: to.Name},
	})
	return err
}

// URL is the URL of a database, which need not exist. It names every router, or every member
// of the replica set.
func (c *Cluster) URL(database string) string {
	u := url.URL{Scheme: "mongodb", User: c.user, Host: hosts(c.Routers), Path: "/" + database}
	if c.Config == nil {
		u.Host, u.RawQuery = hosts(c.Sets[0].Members), "replicaSet="+c.Sets[0].Name
	}
	if c.user != nil {
		u.RawQuery += "&authSource=admin"
	}
	return u.String()
}

// Close ends every process and removes its files.
func (c *Cluster) Close() error {
	members := slices.Clone(c.Routers)
	for _, set := range append(slices.Clone(c.Sets), c.Config) {
		if set != nil {
			members = append(members, set.Members...)
		}
	}
	var errs []error
	for _, m := range members {
		if m.Proxy != nil {
			errs = append(errs, m.Proxy.Close())
		}
		errs = append(errs, m.Close())
	}
	return errors.Join(errs...)
}

func hosts(members []*Member) string {
	addrs := make([]string, len(members))
	for i, m := range members {
		addrs[i] = m.Host()
	}
	return strings.Join(addrs, ",")
}
