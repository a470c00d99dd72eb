package main

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/testing/testserver"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

// A driverSpec says how to set up a store for one durable driver.
type driverSpec struct {
	name string
	// prefix comes before the server's URL, or before the path if there is no server.
	prefix string
	server testserver.Kind
	// mongo is the shape of a MongoDB deployment, and zero for any other store.
	mongo mongocluster.Topology
	// exclusive stores belong to one process at a time.
	exclusive bool
	// noTx stores cannot join a caller's transaction.
	noTx bool
	// mapsFiles says that the store writes through memory maps, so a full disk causes a
	// fatal signal. Its driver refuses writes while space is low, but cannot stop writes
	// in progress if the disk fills suddenly.
	mapsFiles bool
}

var (
	badgerDriver   = driverSpec{name: "badger", prefix: "badger:", exclusive: true, noTx: true, mapsFiles: true}
	sqliteDriver   = driverSpec{name: "sqlite", prefix: "sqlite:"}
	postgresDriver = driverSpec{name: "postgres", server: testserver.Postgres}
	mysqlDriver    = driverSpec{name: "mysql", server: testserver.MySQL}

	drivers = []driverSpec{
		badgerDriver, sqliteDriver, postgresDriver, mysqlDriver,
		{name: "jeus+postgres", prefix: "jeus+", server: testserver.Postgres},
		{name: "jeus+mysql", prefix: "jeus+", server: testserver.MySQL},
		{name: "mongodb-three-nodes", mongo: mongocluster.Topology{Nodes: 3, Proxied: true}},
		{name: "mongodb-two-shards", mongo: mongocluster.Topology{Nodes: 1, Shards: 2, Routers: 2, Proxied: true}},
	}
)

func (d driverSpec) isMongo() bool { return d.mongo.Nodes > 0 }

func (d driverSpec) isEmbedded() bool { return d.server == "" && !d.isMongo() }

// createOptions spreads the queues that are sent to directly over a cluster's shards.
func (d driverSpec) createOptions() []queue.CreateOption {
	if d.mongo.Shards == 0 {
		return nil
	}
	return []queue.CreateOption{queue.Shards(4)}
}

func driverNames() []string {
	var names []string
	for _, d := range drivers {
		names = append(names, d.name)
	}
	return names
}

// A store is an empty store for one run, with the server, proxy and disk that faults act on.
//
// Its server is always private and local: faults kill it, and the ledger
// compares its clock with the workers'.
type store struct {
	url  string
	pool poolSpec

	server  *testserver.Server
	proxy   *testserver.Proxy
	cluster *mongocluster.Cluster

	// network, unless it is nil, lies between the workers and the proxy.
	network *network
	// releasedURL is url without the options that the last release lacks.
	releasedURL string

	dir *testserver.Dir
	// disk is nil unless the store has a filesystem of its own, and ext4 unless its power can be cut.
	disk disk
	ext4 *ext4Disk
}

const diskBytes = 1 << 30

// A disk is a filesystem that only one run uses.
type disk interface {
	path() string
	// fill leaves only spare bytes free, and free undoes that.
	fill(spare uint64) error
	free() error
	close() error
}

// newStore sets up a store on which the kinds of fault can be caused, for a number of worker slots.
func newStore(ctx context.Context, d driverSpec, kinds []fault, slots int) (*store, error) {
	s := &store{}
	var err error
	switch {
	case d.isEmbedded():
		err = s.onDisk(kinds)
	case d.isMongo():
		err = s.onCluster(ctx, d.mongo)
	default:
		err = s.onServer(ctx, d.server)
	}
	if err == nil && slices.Contains(kinds, dropPackets) {
		if s.network, err = newNetwork(ctx, slots); err == nil {
			s.proxy.Serve(s.network.listener)
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.url, s.releasedURL = d.prefix+s.url, d.prefix+cmp.Or(s.pool.ServerURL, s.url)
	return s, nil
}

// access returns the command that runs a program as the slot's worker, and how that reaches the store.
func (s *store) access(slot int, program string) (command []string, url string, pool poolSpec) {
	if s.network == nil {
		return []string{program}, s.url, s.pool
	}
	moved := strings.NewReplacer(s.proxy.Addr(), s.network.addr())
	return s.network.command(slot, program), moved.Replace(s.url), poolSpec{ServerURL: moved.Replace(s.pool.ServerURL)}
}

func (s *store) onDisk(kinds []fault) (err error) {
	if s.dir, err = testserver.NewDir("torture"); err != nil {
		return err
	}
	path := s.dir.Path
	switch {
	case slices.Contains(kinds, powerCut):
		if s.ext4, err = newExt4Disk(path); err == nil {
			s.disk = s.ext4
		}
	case whyNoNamespaces() == nil && (slices.Contains(kinds, fillDisk) || slices.Contains(kinds, lowDisk)):
		s.disk, err = newSmallDisk(path, diskBytes)
	}
	if s.disk != nil {
		path = s.disk.path()
	}
	s.url = filepath.Join(path, "store")
	s.pool = poolSpec{SQLiteFile: s.url}
	return err
}

func (s *store) onCluster(ctx context.Context, t mongocluster.Topology) (err error) {
	// If the server ended a held transaction, that would free the calls that it wrongly blocks.
	t.LongTransactions = true
	if s.cluster, err = mongocluster.Start(ctx, t); err == nil {
		s.url = s.cluster.URL(mongoDatabase)
		s.pool = poolSpec{MongoURL: s.url}
	}
	return err
}

func (s *store) onServer(ctx context.Context, kind testserver.Kind) (err error) {
	if s.server, err = testserver.Start(ctx, kind, testserver.Config{}); err != nil {
		return err
	}
	db, err := s.server.Scratch(ctx)
	if err != nil {
		return err
	}
	// Connect as an ordinary user, since MariaDB lets an administrator write to a read-only server.
	ordinary, err := s.server.OrdinaryURL(ctx, db.URL)
	if err != nil {
		return err
	}
	if s.proxy, err = testserver.StartProxy(ordinary); err != nil {
		return err
	}
	s.pool = poolSpec{ServerURL: s.proxy.URL()}
	u, err := url.Parse(s.proxy.URL())
	if err != nil {
		return err
	}
	// A short stall_timeout keeps runs short, and checks that slow calls are not
	// mistaken for dead connections.
	query := u.Query()
	query.Set("stall_timeout", "2s")
	u.RawQuery = query.Encode()
	s.url = u.String()
	return nil
}

func (s *store) close() error {
	var errs []error
	if s.proxy != nil {
		errs = append(errs, s.proxy.Close())
	}
	if s.server != nil {
		errs = append(errs, s.server.Close())
	}
	if s.cluster != nil {
		errs = append(errs, s.cluster.Close())
	}
	if s.network != nil {
		errs = append(errs, s.network.close())
	}
	if s.disk != nil {
		errs = append(errs, s.disk.close())
	}
	if s.dir != nil {
		errs = append(errs, s.dir.Close())
	}
	return errors.Join(errs...)
}
