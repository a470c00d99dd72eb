package mongodb

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oneq-go/queue/driver"
)

var errStandalone = fmt.Errorf(`%w: the server is standalone, and so has no transactions: to make it a one-node replica set, restart mongod with --replSet rs0 and run mongosh --eval "rs.initiate()"`, errors.ErrUnsupported)

// Open connects to the database that a URL names, and sets up its collections if they are
// missing. Closing the driver disconnects its client.
func Open(ctx context.Context, url string) (driver.Driver, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	ctx = withoutSession(ctx)
	// If the URL names a replica set, the client drops a standalone server and reports only a timeout.
	var standalone atomic.Pointer[string]
	client, err := mongo.Connect(config.client.SetServerMonitor(&event.ServerMonitor{
		ServerDescriptionChanged: func(e *event.ServerDescriptionChangedEvent) {
			if e.NewDescription.Kind == "Standalone" {
				standalone.Store(new(e.Address.String()))
			}
		},
	}))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	var s *store
	if err = reach(ctx, client, config.reachTimeout); err == nil {
		s, err = newStore(ctx, client.Database(config.database), Options{})
	} else if address := standalone.Load(); address != nil && mongo.IsTimeout(err) {
		err = fmt.Errorf("no primary answered: %s: %w", *address, errStandalone)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		return nil, errors.Join(err, client.Disconnect(ctx))
	}
	s.ownsClient = true
	return s, nil
}

// New returns a driver on the caller's database, and sets up its collections if they are
// missing. It uses its own read and write concerns, and never disconnects the client.
func New(ctx context.Context, db *mongo.Database, opts Options) (driver.Driver, error) {
	if db == nil {
		return nil, fmt.Errorf("%w: the *mongo.Database is nil", driver.ErrInvalid)
	}
	s, err := newStore(withoutSession(ctx), db, opts)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// reach waits until a primary or a router answers.
func reach(ctx context.Context, client *mongo.Client, timeout time.Duration) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := client.Ping(limited, nil)
	if mongo.IsTimeout(err) && ctx.Err() == nil {
		return fmt.Errorf("no primary answered within %v: check the hosts and replicaSet in the URL, and that the set was initiated: %w", timeout, err)
	}
	return err
}

// serverInfo is the reply to the command hello.
type serverInfo struct {
	Msg            string        `bson:"msg"`
	SetName        string        `bson:"setName"`
	Hosts          []string      `bson:"hosts"`
	Passives       []string      `bson:"passives"`
	Arbiters       []string      `bson:"arbiters"`
	MaxWireVersion int           `bson:"maxWireVersion"`
	LocalTime      bson.DateTime `bson:"localTime"`
}

func (s *store) hello(ctx context.Context) (info serverInfo, err error) {
	err = s.admin().RunCommand(ctx, command("hello", 1, nil)).Decode(&info)
	return info, err
}

func (i serverInfo) isRouter() bool { return i.Msg == "isdbgrid" }

func (i serverInfo) check() error {
	const mongoDB80 = 25
	switch {
	case i.SetName == "" && !i.isRouter():
		return errStandalone
	case i.MaxWireVersion < mongoDB80:
		return fmt.Errorf("%w: the server is older than MongoDB 8.0", errors.ErrUnsupported)
	}
	return nil
}
