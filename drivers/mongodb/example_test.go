package mongodb_test

import (
	"context"
	"log"
	"os"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/drivers/mongodb"
)

// An order and the message about it are stored together, or not at all.
func ExampleTx() {
	ctx := context.Background()
	client, err := mongo.Connect(options.Client().ApplyURI(os.Getenv("MONGODB_URL")))
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = client.Disconnect(ctx) }()
	db := client.Database("shop")
	d, err := mongodb.New(ctx, db, mongodb.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	c := queue.New(d)
	defer c.Close()
	q, err := c.Create(ctx, "shipping")
	if err != nil {
		log.Print(err)
		return
	}

	session, err := client.StartSession()
	if err != nil {
		log.Print(err)
		return
	}
	defer session.EndSession(ctx)
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
		if _, err := db.Collection("orders").InsertOne(ctx, bson.M{"_id": 17}); err != nil {
			return nil, err
		}
		return q.With(mongodb.Tx(session)).Send(ctx, queue.Outgoing{Body: []byte(`{"order":17}`)})
	})
	if err != nil {
		log.Print(err)
	}
}
