package mongodb

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/opening"
)

// formatVersion is the oldest format that may use a store which this release sets up.
const formatVersion = 1

const (
	metaName     = "oneq_meta"
	queuesName   = "oneq_queues"
	messagesName = "oneq_messages"
	archiveName  = "oneq_archive"
	recordsName  = "oneq_records"
	droppedName  = "oneq_dropped"
	sessionsName = "oneq_sessions"
	wakesName    = "oneq_wakes"

	byDueTime     = "due"
	byGroup       = "groups"
	byArchiveTime = "archived"
)

// collectionSpec says how a collection is set up.
type collectionSpec struct {
	name string
	// shardKey is the field whose hash is the shard key, and empty for a small collection.
	shardKey string
	capped   bool
	indexes  []indexSpec
}

type indexSpec struct {
	Name        string `bson:"name"`
	Key         bson.D `bson:"key"`
	Partial     bson.M `bson:"partialFilterExpression,omitempty"`
	ExpireAfter int32  `bson:"expireAfterSeconds,omitempty"`
}

var schema = []collectionSpec{
	{name: queuesName, shardKey: "_id", indexes: []indexSpec{
		{Name: "topics", Key: ascending("subscription.topic"), Partial: bson.M{"subscription.topic": bson.M{"$exists": true}}},
	}},
	{name: messagesName, shardKey: "q", indexes: []indexSpec{
		// The fields after _id let Metrics count without loading a message.
		{Name: byDueTime, Key: ascending("q", "f", "p", "v", "_id", "r", "e", "c"), Partial: bson.M{"p": bson.M{"$gte": placeholderRank}}},
		{Name: byGroup, Key: ascending("q", "g", "f", "_id"), Partial: bson.M{"g": bson.M{"$gt": ""}}},
	}},
	{name: archiveName, shardKey: "q", indexes: []indexSpec{{Name: byArchiveTime, Key: ascending("q", "a")}}},
	{name: recordsName, shardKey: "queue", indexes: []indexSpec{{Name: "queue", Key: ascending("queue")}}},
	{name: droppedName},
	{name: sessionsName, indexes: []indexSpec{{Name: "seen", Key: ascending("seen"), ExpireAfter: 600}}},
	{name: wakesName, capped: true},
	{name: metaName},
}

var (
	durable = &writeconcern.WriteConcern{W: writeconcern.WCMajority, Journal: new(true)}
	// durableField is durable for a command that is written out.
	durableField = bson.M{"w": "majority", "j": true}
	// codecs takes the place of any that the caller gave its client.
	codecs = bson.NewRegistry()
)

// collections are handles on the store through one client. Unless noted, they read what a
// majority has, and write to a majority.
type collections struct {
	db                                                *mongo.Database
	meta, queues, messages, archive, records, dropped *mongo.Collection
	// latest is messages with the newest writes, and snapshot is messages at one instant.
	latest, snapshot *mongo.Collection
	// latestQueues is queues with the newest writes. A read of confirmedQueues sees them too, and
	// then waits until a majority has them.
	latestQueues, confirmedQueues *mongo.Collection
	// registry and wakes hold hints, which need not outlast a failover.
	registry, wakes *mongo.Collection
}

func databaseOptions() *options.DatabaseOptionsBuilder {
	return options.Database().SetReadPreference(readpref.Primary()).SetReadConcern(readconcern.Majority()).SetWriteConcern(durable).
		SetRegistry(codecs).SetBSONOptions(&options.BSONOptions{})
}

func collectionsOf(client *mongo.Client, database string) collections {
	db := client.Database(database, databaseOptions())
	hints := options.Collection().SetReadConcern(readconcern.Local()).SetWriteConcern(writeconcern.W1())
	return collections{
		db: db, meta: db.Collection(metaName), queues: db.Collection(queuesName), messages: db.Collection(messagesName),
		archive: db.Collection(archiveName), records: db.Collection(recordsName), dropped: db.Collection(droppedName),
		latest:   db.Collection(messagesName, options.Collection().SetReadConcern(readconcern.Local())),
		snapshot: db.Collection(messagesName, options.Collection().SetReadConcern(readconcern.Snapshot())),
		registry: db.Collection(sessionsName, hints), wakes: db.Collection(wakesName, hints),
		latestQueues:    db.Collection(queuesName, options.Collection().SetReadConcern(readconcern.Local())),
		confirmedQueues: db.Collection(queuesName, options.Collection().SetReadConcern(readconcern.Linearizable())),
	}
}

func (c *collections) admin() *mongo.Database {
	return c.db.Client().Database("admin", databaseOptions())
}

// formatDoc is the only document of oneq_meta. It is the last thing that setUp writes.
type formatDoc struct {
	ID      string `bson:"_id"`
	Version int64  `bson:"version"`
	Store   int64  `bson:"store"`
}

const formatID = "format"

// storeID checks the format, and returns the store's ID, or zero if the store is not set up.
func (c *collections) storeID(ctx context.Context) (int64, error) {
	docs, err := find[formatDoc](ctx, c.meta, bson.M{}, options.Find().SetLimit(100))
	if err != nil || len(docs) == 0 {
		return 0, err
	}
	i := slices.IndexFunc(docs, func(d *formatDoc) bool { return d.ID == formatID })
	switch {
	case i >= 0 && docs[i].Version > formatVersion:
		return 0, fmt.Errorf("%w: the store has format %d, and this release knows format %d: upgrade oneq", driver.ErrFormat, docs[i].Version, formatVersion)
	case i < 0 || docs[i].Version != formatVersion || docs[i].Store == 0:
		return 0, fmt.Errorf("%w: the collection %s was not written by oneq", driver.ErrFormat, metaName)
	}
	return docs[i].Store, nil
}

// setUp checks the store's format, and makes the store if there is none.
func (s *store) setUp(ctx context.Context) (err error) {
	// Look for queues first. Another process that sets the store up makes none before its format.
	queues, err := s.queues.CountDocuments(ctx, bson.M{}, options.Count().SetLimit(1))
	if err != nil {
		return err
	}
	if s.id, err = s.storeID(ctx); err != nil || s.id != 0 {
		return err
	}
	if queues > 0 {
		return fmt.Errorf("%w: %s has documents but %s has none: another program wrote it, or a restore is incomplete", driver.ErrFormat, queuesName, metaName)
	}
	if err := opening.MayCreate(ctx, fmt.Sprintf("the database %q", s.db.Name())); err != nil {
		return err
	}
	_, err = s.applySchema(ctx)
	if errors.Is(err, errCannotShard) {
		s.logger.WarnContext(ctx, "oneq: every queue will be on one shard", "error", err)
	} else if err != nil {
		return fmt.Errorf("set up the store: %w", err)
	}
	_, err = s.meta.InsertOne(ctx, formatDoc{ID: formatID, Version: formatVersion, Store: rand.Int64() | 1})
	if err != nil && !mongo.IsDuplicateKeyError(err) {
		return err
	}
	s.id, err = s.storeID(ctx)
	return err
}

var errCannotShard = errors.New("this user may not shard the collections: run oneq migrate as one who has the role clusterManager too")

// applySchema makes what is missing of the schema, and names it. Many processes may run it at once.
func (s *store) applySchema(ctx context.Context) (applied []string, err error) {
	missing, err := s.missingSteps(ctx)
	if err != nil {
		return nil, err
	}
	for _, step := range missing {
		if err := step.apply(ctx); err != nil {
			return applied, fmt.Errorf("%s: %w", step.name, err)
		}
		applied = append(applied, step.name)
	}
	return applied, nil
}

// schemaStep makes one missing part of the schema.
type schemaStep struct {
	name string
	// optional says that the store works without the step.
	optional bool
	apply    func(context.Context) error
}

// missingSteps returns the steps in the order in which to apply them, with the optional ones last.
func (s *store) missingSteps(ctx context.Context) ([]schemaStep, error) {
	var steps, sharding []schemaStep
	for _, c := range schema {
		indexes, err := s.db.Collection(c.name).Indexes().ListSpecifications(ctx)
		if err != nil && !hasCode(err, codeNamespaceNotFound) {
			return nil, err
		}
		has := func(name string) bool {
			return slices.ContainsFunc(indexes, func(i mongo.IndexSpecification) bool { return i.Name == name })
		}
		if !has(byID) {
			steps = append(steps, schemaStep{name: "create the collection " + c.name, apply: func(ctx context.Context) error { return s.createCollection(ctx, c) }})
		}
		for _, index := range c.indexes {
			if !has(index.Name) {
				steps = append(steps, schemaStep{name: fmt.Sprintf("create the index %s of %s", index.Name, c.name), apply: func(ctx context.Context) error {
					return s.db.RunCommand(ctx, command("createIndexes", c.name, bson.M{"indexes": []indexSpec{index}, "writeConcern": durableField})).Err()
				}})
			}
		}
		if !s.sharded || c.shardKey == "" {
			continue
		}
		if sharded, err := s.isSharded(ctx, c.name, has(c.shardKey+"_hashed")); err != nil {
			return nil, err
		} else if !sharded {
			sharding = append(sharding, schemaStep{name: "shard the collection " + c.name, optional: true, apply: func(ctx context.Context) error { return s.shard(ctx, c) }})
		}
	}
	return append(steps, sharding...), nil
}

func (s *store) createCollection(ctx context.Context, c collectionSpec) error {
	opts := options.CreateCollection()
	if c.capped {
		opts.SetCapped(true).SetSizeInBytes(1 << 20).SetMaxDocuments(1000)
	}
	err := s.db.CreateCollection(ctx, c.name, opts)
	if hasCode(err, codeNamespaceExists) {
		return nil
	}
	if err == nil && c.capped {
		// A tailable cursor on an empty collection ends at once.
		_, err = s.db.Collection(c.name).InsertOne(ctx, wakeDoc{})
	}
	return err
}

// isSharded asks the cluster's catalog. For a user who may not read that, it goes by hasIndex.
func (s *store) isSharded(ctx context.Context, name string, hasIndex bool) (bool, error) {
	catalog := s.db.Client().Database("config", databaseOptions()).Collection("collections")
	n, err := catalog.CountDocuments(ctx, bson.M{"_id": s.db.Name() + "." + name, "unsplittable": bson.M{"$ne": true}})
	if hasCode(err, codeUnauthorized) {
		return hasIndex, nil
	}
	return n > 0, err
}

func (s *store) shard(ctx context.Context, c collectionSpec) error {
	key := bson.D{{Key: c.shardKey, Value: "hashed"}}
	shard := func() error {
		return s.admin().RunCommand(ctx, command("shardCollection", s.db.Name()+"."+c.name, bson.M{"key": key})).Err()
	}
	err := shard()
	if hasCode(err, codeUnauthorized) {
		return fmt.Errorf("%w: %w", errCannotShard, err)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	// The server makes the shard key's index only for an empty collection.
	if _, indexErr := s.db.Collection(c.name).Indexes().CreateOne(ctx, mongo.IndexModel{Keys: key}); indexErr != nil {
		return errors.Join(err, indexErr)
	}
	return shard()
}

// dataActions are the privileges that every feature needs on each collection.
var dataActions = []string{"find", "insert", "update", "remove", "listIndexes"}

// Migrate restores missing indexes, and shards the collections of a store that has become a cluster.
func (s *store) Migrate(ctx context.Context, req driver.MigrateRequest) (driver.MigrateResult, error) {
	ctx = withoutSession(ctx)
	applied, err := s.applySchema(ctx)
	if err != nil || req.Grant == "" {
		return driver.MigrateResult{Applied: applied}, err
	}
	var privileges []bson.M
	for _, c := range schema {
		privileges = append(privileges, bson.M{"resource": bson.M{"db": s.db.Name(), "collection": c.name}, "actions": dataActions})
	}
	err = s.db.RunCommand(ctx, command("grantPrivilegesToRole", req.Grant, bson.M{"privileges": privileges, "writeConcern": durableField})).Err()
	if hasCode(err, codeRoleNotFound) {
		err = fmt.Errorf("%w: the database has no role %q: make it with db.createRole: %w", driver.ErrInvalid, req.Grant, err)
	}
	return driver.MigrateResult{Applied: applied}, err
}
