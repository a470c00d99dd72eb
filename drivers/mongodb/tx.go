package mongodb

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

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
	id := fnv.New32a()
	id.Write(own.session.ID())
	return &txn{
		s: s, collections: c, ctx: mongo.NewSessionContext(ctx, own.session), outside: ctx,
		callerID: int64(id.Sum32())<<32 | int64(rand.Uint32()|1), tactics: tactics{deferGroups: true},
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

// stamp adds the caller's mark to the fields that an update sets.
func (t *txn) stamp(set bson.M) {
	if t.callerID != 0 {
		set["o"] = t.callerID
	}
}

// snapshotView sorts messages that the caller's transaction has read by how they compare with
// the committed ones.
type snapshotView struct {
	current []*message
	// own were written by the transaction, and outdated by another since its snapshot.
	own, outdated []*message
}

func (t *txn) compareWithPresent(msgs []*message) (view snapshotView, _ error) {
	for part, seen := range byPart(msgs) {
		found, err := find[message](t.outside, t.s.latest, bson.M{"q": part, "_id": oneOf(idsOf(seen))}, using(byID).SetProjection(stateFields))
		if err != nil {
			return view, err
		}
		present := make(map[docID]*message, len(found))
		for _, m := range found {
			present[m.ID] = m
		}
		for _, m := range seen {
			switch now := present[m.ID]; {
			case m.ChangedBy>>32 == t.callerID>>32 && (now == nil || now.ChangedBy != m.ChangedBy):
				view.own = append(view.own, m)
			case now == nil || now.ReadCount != m.ReadCount || now.VisibleAt != m.VisibleAt:
				view.outdated = append(view.outdated, m)
			default:
				view.current = append(view.current, m)
			}
		}
	}
	return view, nil
}

// failIfOutdated makes the caller's transaction fail with a WriteConflict if one of the
// messages has changed since its snapshot. It locks no message that it had not locked before.
func (t *txn) failIfOutdated(msgs []*message) error {
	view, err := t.compareWithPresent(msgs)
	if err != nil {
		return err
	}
	// The mark of an earlier transaction on the same session can make a message look like its own.
	for _, suspects := range byPart(slices.Concat(view.own, view.outdated)) {
		if err := t.touch(suspects); err != nil {
			return err
		}
	}
	return nil
}

// touch writes to messages of one part, and changes nothing that the driver reads.
func (t *txn) touch(msgs []*message) error {
	_, err := t.messages.UpdateMany(t.ctx, atReadCounts(msgs), bson.M{"$inc": bson.M{"touched": 1}}, options.UpdateMany().SetHint(byID))
	return err
}
