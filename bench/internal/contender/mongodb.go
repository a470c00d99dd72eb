package contender

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"github.com/oneq-go/queue/bench/internal/workload"
	_ "github.com/oneq-go/queue/drivers/mongodb" // mongodb:
	"github.com/oneq-go/queue/internal/testing/testserver/mongocluster"
)

var mongoServer = &server{kind: "mongodb"}

// MongoDB leaves every client its default pool of 100 connections. A smaller pool would
// hold back a peer whose 64 callers each wait for a majority.
var MongoDB = Store{Name: "mongodb", server: mongoServer, url: func(db string) string { return db }}

func scratchMongo(ctx context.Context, cleanup *workload.Cleanup) (url string, err error) {
	db, err := mongocluster.Scratch(ctx)
	if err != nil {
		return "", err
	}
	cleanup.Add(db.Close)
	return db.URL, nil
}

// connectMongo returns the database of a URL, with the write concern that oneq uses.
func connectMongo(ctx context.Context, url string, cleanup *workload.Cleanup) (*mongo.Database, error) {
	parsed, err := connstring.Parse(url)
	if err != nil {
		return nil, err
	}
	client, err := mongo.Connect(options.Client().ApplyURI(url).SetWriteConcern(writeconcern.Majority()))
	if err != nil {
		return nil, err
	}
	cleanup.Add(func() error { return client.Disconnect(context.WithoutCancel(ctx)) })
	return client.Database(parsed.Database), nil
}

// mongoCommand runs a command without arguments on the database of a URL.
func mongoCommand[Reply any](ctx context.Context, url, name string) (reply Reply, err error) {
	var cleanup workload.Cleanup
	db, err := connectMongo(ctx, url, &cleanup)
	if err == nil {
		err = db.RunCommand(ctx, bson.M{name: 1}).Decode(&reply)
	}
	return reply, errors.Join(err, cleanup.Close())
}

func mongoVersion(ctx context.Context, url string) (string, error) {
	build, err := mongoCommand[struct{ Version string }](ctx, url, "buildInfo")
	if err != nil {
		return "", err
	}
	hello, err := mongoCommand[struct{ Hosts []string }](ctx, url, "hello")
	if len(hello.Hosts) == 0 {
		return "MongoDB " + build.Version + " through mongos", err
	}
	return fmt.Sprintf("MongoDB %s, replica set of %d", build.Version, len(hello.Hosts)), err
}

func mongoDiskUse(ctx context.Context, url string) (int64, error) {
	stats, err := mongoCommand[struct {
		Bytes float64 `bson:"totalSize"`
	}](ctx, url, "dbStats")
	return int64(stats.Bytes), err
}

// mongoCollection is a collection of messages, with no index but that of _id.
type mongoCollection struct{ messages *mongo.Collection }

type mongoMessage struct {
	ID      bson.ObjectID `bson:"_id"`
	Visible time.Time     `bson:"visible"`
	Body    []byte        `bson:"body"`
}

func openMongoCollection(ctx context.Context, cleanup *workload.Cleanup) (mongoCollection, error) {
	url, err := scratchMongo(ctx, cleanup)
	if err != nil {
		return mongoCollection{}, err
	}
	db, err := connectMongo(ctx, url, cleanup)
	if err != nil {
		return mongoCollection{}, err
	}
	return mongoCollection{db.Collection(queueName)}, db.CreateCollection(ctx, queueName)
}

var mongoCeiling = Contender{Name: "insertMany", Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	return openMongoCollection(ctx, cleanup)
}}

func (c mongoCollection) Send(ctx context.Context, bodies [][]byte) error {
	messages := make([]mongoMessage, len(bodies))
	for i, body := range bodies {
		messages[i] = mongoMessage{bson.NewObjectID(), time.Now(), body}
	}
	_, err := c.messages.InsertMany(ctx, messages) // for one message, the same command as InsertOne
	return err
}

func (c mongoCollection) List(ctx context.Context, got func([]byte)) error {
	cursor, err := c.messages.Find(ctx, bson.D{})
	if err != nil {
		return err
	}
	for cursor.Next(ctx) {
		_, body := cursor.Current.Lookup("body").Binary()
		got(body)
	}
	return errors.Join(cursor.Err(), cursor.Close(ctx))
}

// FindAndModify is the usual queue on MongoDB: findAndModify leases the message that has
// been due longest, and a delete acknowledges it. One index serves the filter and the sort.
var FindAndModify = Contender{Name: "findAndModify", Open: func(ctx context.Context, cleanup *workload.Cleanup) (workload.Queue, error) {
	c, err := openMongoCollection(ctx, cleanup)
	if err != nil {
		return nil, err
	}
	_, err = c.messages.Indexes().CreateOne(ctx, mongo.IndexModel{Keys: byVisibility})
	return findAndModify{c}, err
}}

var byVisibility = bson.D{{Key: "visible", Value: 1}}

type findAndModify struct{ mongoCollection }

// Take takes one message whatever the limit, since findAndModify changes one document.
func (q findAndModify) Take(ctx context.Context, _ int, got func([]byte)) (int, error) {
	var m mongoMessage
	now := time.Now()
	due, lease := bson.M{"visible": bson.M{"$lte": now}}, bson.M{"$set": bson.M{"visible": now.Add(30 * time.Second)}}
	err := q.messages.FindOneAndUpdate(ctx, due, lease, options.FindOneAndUpdate().SetSort(byVisibility)).Decode(&m)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	got(m.Body)
	_, err = q.messages.DeleteOne(ctx, bson.M{"_id": m.ID})
	return 1, err
}
