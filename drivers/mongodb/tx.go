package mongodb

import (
	"context"
	"fmt"
	"hash/fnv"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oneq-go/queue/driver"
)

// Tx makes calls through With join the transaction that is running on a session:
//
//	session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
//		return q.With(mongodb.Tx(session)).Send(ctx, message)
//	})
//
// The session may be from any client of the same deployment. The caller commits, and must do so
// with the write concern majority for the commit to outlast a failover. A call that meets
// another transaction's write fails with the server's WriteConflict, after which
// WithTransaction runs its function again.
func Tx(session *mongo.Session) driver.Tx { return sessionTx{session} }

type sessionTx struct{ session *mongo.Session }

func (sessionTx) Kind() string { return "*mongo.Session" }

// join returns the caller's transaction, or nil if tx is nil.
func (s *store) join(ctx context.Context, tx driver.Tx) (*txn, error) {
	if tx == nil {
		return nil, nil
	}
	own, ok := tx.(sessionTx)
	if !ok {
		return nil, fmt.Errorf("%w: the MongoDB driver cannot use a transaction of kind %s: pass mongodb.Tx(session)", driver.ErrInvalid, tx.Kind())
	}
	// Without a transaction, each command would commit by itself.
	if own.session == nil || !own.session.TransactionRunning() {
		return nil, fmt.Errorf("%w: no transaction is running on the session", driver.ErrInvalid)
	}
	c, err := s.collectionsFor(ctx, own.session.Client())
	if err != nil {
		return nil, err
	}
	id := fnv.New64a()
	id.Write(own.session.ID())
	return &txn{
		s: s, collections: c, ctx: mongo.NewSessionContext(ctx, own.session), outside: ctx,
		callerID: int64(id.Sum64() | 1), tactics: tactics{deferGroups: true},
	}, nil
}

// collectionsFor returns the collections as a caller's client reaches them.
func (s *store) collectionsFor(ctx context.Context, client *mongo.Client) (*collections, error) {
	if client == s.db.Client() {
		return &s.collections, nil
	}
	if c, known := s.callerClients.Get(client); known {
		return &c, nil
	}
	c := collectionsOf(client, s.db.Name())
	if id, err := c.storeID(ctx); err != nil {
		return nil, err
	} else if id != s.id {
		return nil, fmt.Errorf("%w: the session is on another deployment than the queue", driver.ErrInvalid)
	}
	s.callerClients.Put(client, c)
	return &c, nil
}
