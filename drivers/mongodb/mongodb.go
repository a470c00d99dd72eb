// Package mongodb keeps queues in a MongoDB replica set or sharded cluster, of version 8.0 or
// later. docs/drivers/mongodb.md is the manual.
//
// Importing it registers the URL schemes mongodb and mongodb+srv:
//
//	mongodb://user:password@host1,host2,host3/database?replicaSet=rs0
//
// Every change that it reports is on a majority of a replica set's members, whatever the URL
// or the caller's client says. It joins the caller's transaction through [Tx].
package mongodb

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/lru"
	"github.com/oneq-go/queue/internal/store/poll"
)

func init() {
	driver.Register("mongodb", Open)
	driver.Register("mongodb+srv", Open)
}

// closeTimeout limits each of the waits of Close for a server that does not answer.
const closeTimeout = 3 * time.Second

// Options configure the driver. The zero value is the default.
type Options struct {
	// Logger gets the failures of background work, and each damaged message that a Read or Peek
	// leaves out. The default is slog.Default().
	Logger *slog.Logger
}

type store struct {
	driver.Base
	collections
	ownsClient bool
	// sharded says that the servers are mongos routers.
	sharded bool
	// id is drawn at random when a store is set up.
	id     int64
	logger *slog.Logger

	sessions *sessionPool
	// life ends with Close. finishing counts the commits and aborts that are under way, whose
	// callers may have left.
	life      context.Context
	end       context.CancelFunc
	finishing sync.WaitGroup
	// callerClients holds the clients of callers' transactions that are known to reach this store.
	callerClients lru.Cache[*mongo.Client, collections]

	knownQueues lru.Cache[string, knownQueue]
	partStates  lru.Cache[int64, *partState]
	recordCache recordCache

	poller  *poll.Poller
	wakeUps *wakeUps
	// polledParts holds the parts that each queue had at the last poll. Only the poller uses it.
	polledParts map[string][]int64
}

func newStore(ctx context.Context, db *mongo.Database, opts Options) (*store, error) {
	s := &store{collections: collectionsOf(db.Client(), db.Name()), logger: cmp.Or(opts.Logger, slog.Default())}
	server, err := s.hello(ctx)
	if err != nil {
		return nil, err
	}
	if err := server.check(); err != nil {
		return nil, err
	}
	s.sharded = server.isRouter()
	if err := s.setUp(ctx); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.sessions = &sessionPool{registry: s.registry, logger: s.logger}
	s.recordCache = recordCache{loading: make(chan struct{}, 1), entries: map[string]*cachedRecords{}}
	s.poller = poll.New(s.logger, s.poll)
	s.wakeUps = newWakeUps(s.wakes, s.logger)
	return s, nil
}

func (s *store) Features() driver.Features {
	return driver.Features{
		Watch: true, Move: true, Topics: true, Tx: true, CheckHealth: true, NoWait: true, DryRun: true,
		Records: true, Notes: true, Keys: true, Groups: true, PeekExact: true, CountArchive: true, Migrate: true,
		Logger: s.logger,
	}
}

func (s *store) Close() error {
	s.poller.Close()
	giveUp := time.AfterFunc(closeTimeout, s.end)
	s.finishing.Wait()
	giveUp.Stop()
	s.end()

	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	s.wakeUps.close(ctx)
	s.sessions.close(ctx)
	if s.ownsClient {
		return s.db.Client().Disconnect(ctx)
	}
	return nil
}
