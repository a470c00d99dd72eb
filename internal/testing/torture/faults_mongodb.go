package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue/internal/testing/testserver"
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
	"github.com/oneq-go/queue/internal/wait"
)

const (
	killPrimary     fault = "kill-primary"
	freezePrimary   fault = "freeze-primary"
	laggingElection fault = "lagging-election"
	partition       fault = "partition"
	killRouter      fault = "kill-mongos"
	// addShard happens once in a run, and moveRange takes its later turns.
	addShard  fault = "add-shard"
	moveRange fault = "move-range"
)

const mongoDatabase = "app"

func mongoFaults(t mongocluster.Topology) []fault {
	kinds := []fault{killPrimary, freezePrimary, partition, cutLinks, loseReplies}
	if t.Shards > 0 {
		return append(kinds, killRouter, addShard, moveRange)
	}
	return append(kinds, laggingElection)
}

// injectMongoFault is injectFault for the faults of a MongoDB deployment.
func (s *supervisor) injectMongoFault(ctx context.Context, f fault) error {
	cluster := s.store.cluster
	// Draw both choices for every fault, so that the seed determines the later ones.
	set, router := s.chooseSet(), s.rng.IntN(max(1, len(cluster.Routers)))
	primary, err := set.Primary(ctx)
	if err != nil {
		return err
	}
	// entry is a process that the workers connect to.
	entry := primary
	if cluster.Routers != nil {
		entry = cluster.Routers[router]
	}
	// Finding the primary took time, in which a capped load has ended its burst. The second
	// fault of a pair cannot wait for a send, since the first may have frozen the sender.
	if !s.overlapping {
		if err := s.burst(ctx); err != nil {
			return err
		}
	}
	switch f {
	case killPrimary:
		return s.takeOut(ctx, set, primary.Kill, func() error { return primary.Start(ctx) })
	case freezePrimary:
		return s.takeOut(ctx, set, primary.Freeze, primary.Thaw)
	case partition:
		return s.partition(ctx, set, primary.Proxy)
	case laggingElection:
		return s.laggingElection(ctx, set, primary)
	case killRouter:
		if err := entry.Kill(); err != nil {
			return err
		}
		if err := s.awaitRecovery(ctx); err != nil {
			return err
		}
		return entry.Start(ctx)
	case addShard:
		shard, err := cluster.AddShard(ctx)
		if err != nil {
			return err
		}
		return s.moveRange(ctx, shard)
	case moveRange:
		return s.moveRange(ctx, cluster.Sets[s.rng.IntN(len(cluster.Sets))])
	case cutLinks:
		entry.Proxy.Cut()
		primary.Proxy.Cut()
		return nil
	case loseReplies:
		return s.loseRepliesOf(ctx, entry.Proxy, marker, "commitTransaction", "update\x00", "delete\x00", "", "", "")
	}
	return fmt.Errorf("unknown fault %q", f)
}

// chooseSet returns the replica set, or on a cluster a shard or the config server.
func (s *supervisor) chooseSet() *mongocluster.Set {
	sets := s.store.cluster.Sets
	if config := s.store.cluster.Config; config != nil {
		sets = append(slices.Concat(sets, sets), config)
	}
	return sets[s.rng.IntN(len(sets))]
}

// takeOut takes a set's primary out of service. If the set has other members, the workers must
// recover before the old primary comes back.
func (s *supervisor) takeOut(ctx context.Context, set *mongocluster.Set, out, back func() error) error {
	if err := out(); err != nil {
		return err
	}
	var err error
	if len(set.Members) > 1 {
		err = s.awaitRecovery(ctx)
	} else {
		err = s.pause(ctx, 500*time.Millisecond, 4*time.Second)
	}
	if err = errors.Join(err, back()); err != nil {
		return err
	}
	return awaitMembers(ctx, set)
}

// partition holds back all data that is sent to a primary, by clients and by other servers, and
// its replies. Afterwards that data is delivered late, or dropped.
func (s *supervisor) partition(ctx context.Context, set *mongocluster.Set, proxy *testserver.Proxy) error {
	drops := s.rng.IntN(2) == 0
	return s.takeOut(ctx, set, func() error { proxy.Stall(); return nil }, func() error {
		if drops {
			proxy.Cut()
		}
		proxy.Resume()
		return nil
	})
}

// laggingElection freezes one secondary, so that it falls behind, and then the other, so that the
// primary has writes which no majority has. It kills the primary, and thaws the lagging secondary
// first. When the old primary comes back, it must roll those writes back.
func (s *supervisor) laggingElection(ctx context.Context, set *mongocluster.Set, primary *mongocluster.Member) error {
	secondaries := slices.DeleteFunc(slices.Clone(set.Members), func(m *mongocluster.Member) bool { return m == primary })
	lagging, current := secondaries[0], secondaries[1]
	return s.takeOut(ctx, set, func() error {
		return errors.Join(
			lagging.Freeze(), s.last(ctx, time.Second, 2*time.Second),
			current.Freeze(), s.last(ctx, 200*time.Millisecond, time.Second),
			primary.Kill(),
			lagging.Thaw(), s.pause(ctx, 0, time.Second),
			current.Thaw(),
		)
	}, func() error { return primary.Start(ctx) })
}

// awaitMembers waits until each member is the primary or a secondary, so that the set can
// outlast the next fault.
func awaitMembers(ctx context.Context, set *mongocluster.Set) error {
	for _, m := range set.Members {
		err := retryFor(ctx, func() error {
			reply, err := mongocluster.Run(ctx, m.URL(), bson.D{{Key: "hello", Value: 1}})
			if err == nil && !reply.Lookup("isWritablePrimary").Boolean() && !reply.Lookup("secondary").Boolean() {
				err = fmt.Errorf("a member of %s is neither primary nor secondary", set.Name)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// moveRange moves a quarter of the hash space of the messages to a shard. A shard that has
// all of that quarter gets the next one.
func (s *supervisor) moveRange(ctx context.Context, to *mongocluster.Set) error {
	const namespace, quarter = mongoDatabase + ".oneq_messages", 1 << 62
	cluster := s.store.cluster
	client, err := mongo.Connect(options.Client().ApplyURI(cluster.URL("admin")))
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }() // the moves' errors matter more
	first := s.rng.IntN(4)
	for i := range 4 {
		from := int64((first+i)%4-2) * quarter
		// A move gives up when it cannot get a lock, and while the range's last move is being cleaned up.
		before, err := countMoves(ctx, client)
		if err == nil {
			err = retryFor(ctx, func() error {
				err := cluster.MoveRange(ctx, namespace, "q", from, to)
				// The router gives the general code OperationFailed, so only the text tells the cause.
				if err != nil && strings.Contains(err.Error(), "orphans cleanup") {
					return errors.Join(err, endSessions(ctx, to))
				}
				return err
			})
		}
		if err != nil {
			return err
		}
		if after, err := countMoves(ctx, client); err != nil || after > before {
			return err
		}
	}
	return nil
}

// endSessions aborts a shard's transactions and closes its cursors. Those that earlier faults left
// open would hold up the cleanup after a move for up to an hour.
func endSessions(ctx context.Context, shard *mongocluster.Set) error {
	primary, err := shard.Primary(ctx)
	if err == nil {
		_, err = mongocluster.Run(ctx, primary.URL(), bson.D{{Key: "killAllSessions", Value: bson.A{}}})
	}
	return err
}

func countMoves(ctx context.Context, client *mongo.Client) (int64, error) {
	return client.Database("config").Collection("changelog").CountDocuments(ctx, bson.M{"what": "moveChunk.commit"})
}

// retryFor repeats try until it succeeds, for up to progressTimeout.
func retryFor(ctx context.Context, try func() error) error {
	for began := time.Now(); ; {
		if err := try(); err == nil || time.Since(began) > progressTimeout || wait.For(ctx, 200*time.Millisecond) != nil {
			return err
		}
	}
}
